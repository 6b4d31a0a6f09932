//! `MediaLayer` below `DownloadLayer`.

mod documents;
mod once;
mod photos;
mod recordings;

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::StreamExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_reply::{
    DownloadLayer, Error, Inbound, MediaLayer, Reply,
    download::{
        Downloader, TooLarge,
        lines::{FILE_KIND, TOO_MANY_FILES},
    },
    media::{MediaConfig, lines},
    message::{
        Attachment, Event, Line, MediaKind, MediaSource,
        common_lines::{FILE_TOO_LARGE, IMAGE_FORMAT},
    },
};

use crate::{
    lines::{all_in_thai, thai},
    support::direct,
};

/// Holds files by reference, and lists the fetches.
#[derive(Clone, Default)]
struct Platform {
    files: Arc<Mutex<Vec<(String, Bytes)>>>,
    fetched: Arc<Mutex<Vec<String>>>,
}

impl Platform {
    fn upload(&self, kind: MediaKind, name: &str, data: impl Into<Bytes>) -> Attachment {
        self.files.lock().unwrap().push((name.into(), data.into()));
        Attachment::new(kind, MediaSource::Platform(name.into())).with_name(name)
    }

    fn fetched(&self) -> Vec<String> {
        self.fetched.lock().unwrap().clone()
    }

    fn layer(&self) -> DownloadLayer {
        let platform = self.clone();
        DownloadLayer::new(Downloader::new(move |name: String, cap| {
            let files = platform.files.lock().unwrap();
            let data = files.iter().find(|file| file.0 == name).unwrap().1.clone();
            platform.fetched.lock().unwrap().push(name);
            std::future::ready((data.len() <= cap).then_some(data).ok_or(TooLarge(cap)))
        }))
    }

    async fn send(&self, media: MediaLayer, files: impl IntoIterator<Item = Attachment>) -> Seen {
        let message = files.into_iter().fold(direct(""), Inbound::with_attachment);
        message.turn().insert(all_in_thai());
        let (seen, messages) = std::sync::mpsc::channel();
        let handler = service_fn(move |message: Inbound| {
            seen.send(message).unwrap();
            async { Ok::<_, Error>(Reply::empty()) }
        });
        let service = self.layer().layer(media.layer(handler));
        let notes = service.oneshot(message).await.unwrap().map(|it| match it {
            Ok(Event::Note(note)) => note,
            other => panic!("{other:?}"),
        });
        let (notes, message) = (notes.collect().await, messages.try_recv().unwrap());
        Seen {
            text: message.text().to_owned(),
            files: message.attachments().to_vec(),
            notes,
        }
    }
}

/// What reached the inner service, and what the sender was told.
#[derive(Debug)]
struct Seen {
    text: String,
    files: Vec<Attachment>,
    notes: Vec<String>,
}

impl Seen {
    fn data(&self) -> Option<&Bytes> {
        match self.files[0].source() {
            MediaSource::Bytes(data) => Some(data),
            _ => None,
        }
    }

    #[track_caller]
    fn assert_refused(&self, note: &str) {
        assert_eq!(self.notes, [note]);
        assert!(self.text.starts_with("[Not shown to you: "), "{self:?}");
        assert_eq!((self.data(), self.files[0].text()), (None, None));
    }
}

fn media(change: impl FnOnce(&mut MediaConfig)) -> MediaLayer {
    let mut config = MediaConfig::default();
    change(&mut config);
    config.layer().unwrap()
}

/// A line as [`Platform::send`] has it worded.
fn said(line: Line) -> String {
    thai(&line)
}

async fn send_file(media: MediaLayer, name: &str, data: impl Into<Bytes>) -> Seen {
    let platform = Platform::default();
    let file = platform.upload(MediaKind::File, name, data);
    platform.send(media, [file]).await
}
