//! Decides what is done with each file of a message, and does it.

use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;

use super::{
    LOG,
    document::Documents,
    file_type::FileType,
    notices::Problem,
    reading::{Reading, with_kind},
    saved::{Saved, SavedFiles},
    transcriber::Transcriber,
};
use crate::{
    message::{Attachment, Error, Inbound, MediaKind, MediaSource},
    turn::{FetchedFiles, FilePlan, FileReader, Turn},
    util::debug_fields,
};

#[derive(Clone)]
pub(super) struct Reader {
    pub(super) documents: Documents,
    pub(super) transcriber: Option<Transcriber>,
    pub(super) saved: SavedFiles,
}

debug_fields!(Reader, documents.config);

impl FileReader for Reader {
    fn plan(&self, file: &Attachment, turn: &Turn) -> FilePlan {
        let (Some(label), MediaSource::Platform(reference)) = (FileType::of(file), file.source())
        else {
            return FilePlan::Unreadable;
        };
        let is_settled = match Saved::find(reference, turn) {
            Some(saved) => saved.size.is_none(),
            None => self.refusal(file, label, turn).is_some(),
        };
        match label {
            _ if is_settled => FilePlan::Pass,
            // With nothing to scale it, an image may be no larger than it may be without this layer.
            FileType::Image if !cfg!(feature = "image") => FilePlan::Unreadable,
            _ => FilePlan::Fetch(self.max_bytes(label)),
        }
    }

    fn stored(&self, reference: &str, turn: &Turn) -> BoxFuture<'static, Option<Bytes>> {
        let load = Saved::find(reference, turn).map(|saved| self.saved.load(&saved));
        Box::pin(async { load?.await })
    }
}

impl Reader {
    /// Replaces each file by what was read of it. Gives the problems, by the files' positions.
    pub(super) async fn read_all(
        &self,
        message: &mut Inbound,
    ) -> Result<Vec<(usize, Problem)>, Error> {
        let references = FetchedFiles::take_references(message);
        let mut order: Vec<_> = references.into_iter().enumerate().collect();
        // What the sender says comes first, so that no long document leaves it without room.
        let label = |index: usize| FileType::of(&message.attachments()[index]);
        order.sort_by_key(|(index, _)| label(*index) != Some(FileType::Recording));
        let (mut room, mut problems) = (self.documents.config.max_text_bytes, Vec::new());
        for (index, reference) in order {
            let Some(reading) = self.read(message, index, reference, room).await? else {
                continue;
            };
            room = room.saturating_sub(reading.text.as_ref().map_or(0, String::len));
            let file = &mut message.attachments_mut()[index];
            for problem in reading.problem.into_iter().chain(reading.loss) {
                tracing::info!(target: LOG, kind = %file.kind(), ?problem, "a file was not read whole");
                problems.push((index, problem));
            }
            *file = reading.into_attachment(file);
        }
        problems.sort_by_key(|(index, _)| *index);
        Ok(problems)
    }

    /// `None` leaves the file as it is.
    async fn read(
        &self,
        message: &Inbound,
        index: usize,
        reference: Option<String>,
        room: usize,
    ) -> Result<Option<Reading>, Error> {
        let (file, turn) = (&message.attachments()[index], message.turn());
        let data = match file.source() {
            _ if file.text().is_some() => return Ok(None),
            MediaSource::Url(_) => return Ok(None),
            MediaSource::Bytes(data) => Some(data.clone()),
            MediaSource::Platform(_) => None,
        };
        let Some(label) = FileType::of(file) else {
            // The layer that fetches has told of a reference.
            let is_untold = data.is_some() && file.kind() == MediaKind::File;
            return Ok(is_untold.then(|| Problem::NotText.into()));
        };
        let (size, is_fetched) = (data.as_ref().map(Bytes::len), reference.is_some());
        let name = reference.unwrap_or_else(|| format!("{index} {size:?}"));
        let saved = Saved::find(&name, turn);
        let is_stored = saved.is_some();
        if let Some(saved) = saved {
            self.saved.adopt(&saved, turn);
            // Of any other size, the bytes are a photo as it was before it was scaled.
            let is_same = saved.size.is_none() || size.is_none() || saved.size == size;
            if is_same && !saved.is_unread {
                let data = data.filter(|_| saved.size.is_some());
                return Ok(Some(saved.into_reading(data, room)));
            }
        }
        if let Some(problem) = self.refusal(file, label, turn) {
            return Ok(Some(problem.into()));
        }
        let reading = match (data, &self.transcriber) {
            (None, _) => return Ok(None),
            (Some(data), _) if data.len() > self.max_bytes(label) => Problem::TooLarge.into(),
            (Some(data), Some(transcriber)) if label == FileType::Recording => {
                let recording = with_kind(file, MediaKind::Audio);
                let read = transcriber.read(recording, message, room).await;
                if read.is_err() && is_fetched && !is_stored {
                    self.saved.save_unread(&name, &data, message).await?;
                }
                read?
            }
            (Some(data), _) => self.documents.read(data, label, room).await,
        };
        self.saved
            .save(&name, &reading, is_fetched, message)
            .await?;
        Ok(Some(reading))
    }

    /// What rules a file out before it is fetched.
    fn refusal(&self, file: &Attachment, label: FileType, turn: &Turn) -> Option<Problem> {
        let longest = Duration::from_millis(self.documents.config.max_recording_ms);
        match label {
            FileType::Image | FileType::Document => None,
            _ if self.transcriber.is_none() => Some(Problem::CannotListen),
            _ if file.duration() > Some(longest) => Some(Problem::TooLong),
            // The answer is written already, so a transcript is not worth its price.
            _ => turn.is_resumed().then_some(Problem::NotTranscribed),
        }
    }

    fn max_bytes(&self, label: FileType) -> usize {
        match label {
            FileType::Recording => self.documents.config.max_recording_bytes,
            FileType::Image | FileType::Document => self.documents.config.max_file_bytes,
        }
    }
}
