//! Requests that find keys by the indexes, which version 1 did not keep.

use redis::{FromRedisValue, ToRedisArgs};

use super::{RedisStore, WORK};
use crate::{
    message::{BoxError, Error},
    store::StoreFuture,
};

impl RedisStore {
    /// Makes a request once the indexes are whole, and gives what `finish` makes of its answer.
    pub(super) fn request_indexed<T: FromRedisValue + Send + 'static, U>(
        &self,
        name: &'static str,
        arguments: impl ToRedisArgs + Send + Sync + 'static,
        finish: impl FnOnce(T) -> U + Send + 'static,
    ) -> StoreFuture<U> {
        let store = self.clone();
        let request = async move {
            store.index().await?;
            store.request(&WORK, name, &arguments).await
        };
        // In a task of its own, the scan of a large database outlasts the caller's deadline.
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => {
                let task = runtime.spawn(request);
                StoreFuture::new(async { Ok::<_, BoxError>(finish(task.await??)) })
            }
            Err(_) => StoreFuture::new(async { request.await.map(finish) }),
        }
    }

    /// Scans the database: once, or each time while version 1 may still write to it.
    async fn index(&self) -> Result<(), Error> {
        let state = self.request::<(bool, bool)>(&WORK, "index_state", &None::<u8>);
        let (mut is_whole, is_final) = state.await?;
        let mut cursor = 0_u64;
        while !is_whole {
            cursor = self.request(&WORK, "index", &(cursor, is_final)).await?;
            is_whole = cursor == 0;
        }
        Ok(())
    }
}
