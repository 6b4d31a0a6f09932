//! How a layer that downloads files works with one below it that reads them.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::future::BoxFuture;

use super::Turn;
use crate::{
    message::{Attachment, Inbound, MediaSource},
    util::debug_fields,
};

/// Tells [`DownloadLayer`](crate::DownloadLayer) which files a layer below it can read, so that
/// no other is fetched. `MediaLayer` is one.
///
/// A reader makes itself known with [`FileReaderLink::announce`].
pub trait FileReader: Send + Sync + 'static {
    /// What is to be done with a file that is still a reference.
    fn plan(&self, file: &Attachment, turn: &Turn) -> FilePlan;

    /// The bytes that an earlier run of the turn has stored for `reference`. They take the place
    /// of its download.
    fn stored(&self, _reference: &str, _turn: &Turn) -> BoxFuture<'static, Option<Bytes>> {
        Box::pin(async { None })
    }
}

/// What a [`FileReader`] wants done with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FilePlan {
    /// Fetch it, if it has no more than this many bytes.
    Fetch(usize),
    /// Pass it on, and tell nobody. The reader has its content already, or will say what is wrong.
    Pass,
    /// The reader has no use for it.
    Unreadable,
}

/// The way from a layer that downloads to the [`FileReader`] below it. Clones share it.
#[derive(Clone, Default)]
pub struct FileReaderLink(Arc<OnceLock<Arc<dyn FileReader>>>);

tokio::task_local! {
    /// The link whose [`FileReaderLink::discover`] is on the call stack.
    static DISCOVERING: FileReaderLink;
}

impl FileReaderLink {
    /// A link to `reader`, for a stack in which `poll_ready` does not reach it.
    pub fn to(reader: Arc<dyn FileReader>) -> Self {
        Self(Arc::new(reader.into()))
    }

    /// Runs the inner service's `poll_ready`, and notes the first reader that announces itself.
    pub fn discover<T>(&self, poll_ready: impl FnOnce() -> T) -> T {
        match self.reader() {
            Some(_) => poll_ready(),
            None => DISCOVERING.sync_scope(self.clone(), poll_ready),
        }
    }

    /// Makes `reader` known to the layer above. Call it in `poll_ready`.
    pub fn announce(reader: &Arc<impl FileReader>) {
        _ = DISCOVERING.try_with(|link| _ = link.0.get_or_init(|| reader.clone()));
    }

    /// The reader, if there is one.
    pub fn reader(&self) -> Option<&dyn FileReader> {
        self.0.get().map(|reader| &**reader)
    }
}

debug_fields!(FileReaderLink);

/// In the extensions of a message on its way to a [`FileReader`]: the references that its files
/// had before they were fetched. A reference names the same file in each run of a turn.
#[derive(Clone, Default)]
pub struct FetchedFiles(Vec<(String, Bytes)>);

impl FetchedFiles {
    /// Notes that `data` was fetched for `reference`.
    pub fn add(&mut self, reference: String, data: Bytes) {
        self.0.push((reference, data));
    }

    /// Takes this out of `message`, and gives the reference that each of its attachments has or had.
    pub fn take_references(message: &mut Inbound) -> Vec<Option<String>> {
        let Self(mut fetched) = message.extensions_mut().remove().unwrap_or_default();
        // Matched by address, since a layer in between may have added or removed attachments.
        let reference = |file: &Attachment| match file.source() {
            MediaSource::Platform(reference) => Some(reference.clone()),
            MediaSource::Bytes(data) => {
                let is_same = |(_, it): &(_, Bytes)| std::ptr::eq(&it[..], &data[..]);
                let position = fetched.iter().position(is_same)?;
                Some(fetched.remove(position).0)
            }
            MediaSource::Url(_) => None,
        };
        message.attachments().iter().map(reference).collect()
    }
}

debug_fields!(FetchedFiles);
