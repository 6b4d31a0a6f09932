use std::sync::Arc;

use futures::future::BoxFuture;
use tower::{Layer, Service};

use super::{
    Media, MediaConfig, decoders::Decoders, document::Documents, reader::Reader, saved::SavedFiles,
    transcriber::Transcriber,
};
use crate::{
    message::{Address, Attachment, BoxError, Error, LlmService},
    state::{Erase, MemoryRecords, RecordStore},
    turn::FileReader,
    util::config::InvalidValue,
};

const MAX_IMAGE_BYTES: usize = 3_500_000;

/// Turns the files of a message into what a model can read.
///
/// It goes between [`DownloadLayer`](crate::DownloadLayer), which then fetches what this layer can
/// read, and [`SessionLayer`](crate::SessionLayer). It also reads a file that is in memory already.
/// Commands and directives are above it, so nothing in a file or a recording can be one.
///
/// | A file | Gets |
/// | --- | --- |
/// | A recording | Its transcript as its [text](Attachment::text), if there is a transcriber |
/// | Text, code or CSV | Its text: UTF-8, or UTF-16 with a byte order mark |
/// | A PDF | Its text, with the feature `pdf`. It keeps its bytes, for a model that takes PDFs |
/// | An image | Scaled down and turned the right way up, with the feature `image` |
///
/// If a file is broken or past a [limit](MediaConfig), a [note](super::lines) before the reply
/// tells the sender, a line in the message tells the model, and the turn goes on. A file that has
/// been read keeps its bytes only if they are to go to the model.
///
/// Under an inbox each file is fetched and transcribed once, through retries and crashes: see
/// [`with_store`](Self::with_store). Clones share their decoders and their store.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_reply::BoxError> {
/// use tower::{ServiceBuilder, ServiceExt, service_fn};
/// use tower_reply::message::{Attachment, MediaKind, MediaSource};
/// use tower_reply::{Address, BoxError, Inbound, MediaLayer, Reply};
///
/// let listen = service_fn(async |_: Attachment| Ok::<_, BoxError>("Is room 12 free?".to_owned()));
/// let bot = ServiceBuilder::new()
///     .layer(MediaLayer::default().with_transcriber(listen))
///     .service_fn(async |message: Inbound| {
///         assert_eq!(message.attachments()[0].text(), Some("Is room 12 free?"));
///         Ok::<_, BoxError>(Reply::text("It is."))
///     });
///
/// let voice = Attachment::new(MediaKind::Audio, MediaSource::Bytes("OggS".into()));
/// let message = Inbound::new(Address::new("pager", "7"), "ann", "");
/// let _reply = bot.oneshot(message.with_attachment(voice)).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MediaLayer(Reader);

/// By the default [`MediaConfig`], and with no transcriber.
impl Default for MediaLayer {
    fn default() -> Self {
        Self::new(MediaConfig::default())
    }
}

impl MediaConfig {
    /// The layer with these settings, and no transcriber.
    pub fn layer(&self) -> Result<MediaLayer, InvalidValue> {
        self.check().map(|()| MediaLayer::new(self.clone()))
    }
}

impl MediaLayer {
    fn new(config: MediaConfig) -> Self {
        let memory = MemoryRecords::new(usize::MAX, config.max_stored_bytes);
        Self(Reader {
            transcriber: None,
            saved: SavedFiles::new(memory, config.max_stored_bytes),
            documents: Documents {
                decoders: Decoders::new(config.max_decoders),
                max_image_bytes: MAX_IMAGE_BYTES,
                config,
            },
        })
    }

    /// Transcribes with a service that takes a recording in memory, and gives its words.
    ///
    /// An inbox waits out an error that is a [transient](crate::message::LlmError::is_transient)
    /// `LlmError`, as it does a model's outage. After any other, the sender is told.
    pub fn with_transcriber<T>(mut self, service: T) -> Self
    where
        T: Service<Attachment, Response = String, Error: Into<BoxError>, Future: Send>,
        T: Clone + Send + Sync + 'static,
    {
        self.0.transcriber = Some(Transcriber::of_service(service));
        self
    }

    /// Transcribes with a model such as `llm::Transcription`, in whatever failover, retry and limit
    /// you put around it. Its errors count as those of [`with_transcriber`](Self::with_transcriber).
    ///
    /// The prompt's one part is the recording, as a [`Part::File`](crate::message::Part::File). It has
    /// the message's address, sender, trust and extensions, and a child of its turn.
    pub fn with_transcription_model(mut self, model: impl LlmService) -> Self {
        self.0.transcriber = Some(Transcriber::of_model(model));
        self
    }

    /// Keeps the photos, PDFs and waiting recordings of an inbox's unfinished turns in `store`, and
    /// not in memory, so that they outlive a crash. Each is removed when its turn ends, or else after a day.
    ///
    /// Transcripts and text need no store: they are [checkpoints](crate::Turn::save_checkpoint).
    pub fn with_store(mut self, store: impl RecordStore) -> Self {
        self.0.saved.store = Arc::new(store);
        self
    }

    /// Scales an image down until it has no more than this many bytes: 3.5 MB by default.
    pub fn with_max_image_bytes(mut self, bytes: usize) -> Self {
        self.0.documents.max_image_bytes = bytes;
        self
    }

    /// What it can read, for [`DownloadLayer::with_reader`](crate::DownloadLayer::with_reader).
    pub fn reader(&self) -> Arc<dyn FileReader> {
        Arc::new(self.0.clone())
    }
}

impl Erase for MediaLayer {
    fn erase<'a>(&'a self, chat: &'a Address) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.0.saved.erase(chat))
    }
}

impl<S> Layer<S> for MediaLayer {
    type Service = Media<S>;

    fn layer(&self, inner: S) -> Self::Service {
        let reader = Arc::new(self.0.clone());
        Media { inner, reader }
    }
}
