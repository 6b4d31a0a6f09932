use futures::future::BoxFuture;

use super::ApprovalLayer;
use crate::{
    message::{Address, Error},
    state::Erase,
};

impl Erase for ApprovalLayer {
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.store.erase(chat))
    }
}
