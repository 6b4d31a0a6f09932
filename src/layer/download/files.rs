//! Replaces a message's references to files with the files.

use bytes::Bytes;
use futures::future::join_all;
use tokio::time::timeout;

use super::{
    DownloadBudget, DownloadConfig, Downloader, LOG, TooLarge,
    budget::Reservation,
    downloader::DEADLINE,
    notice::{Omission, Reason},
};
use crate::{
    message::{Attachment, Inbound, MediaKind, MediaSource},
    turn::{FetchedFiles, FilePlan, FileReaderLink, Turn},
};

#[derive(Clone, Debug)]
pub(super) struct Files {
    pub(super) downloader: Downloader,
    pub(super) config: DownloadConfig,
    pub(super) budget: DownloadBudget,
    pub(super) link: FileReaderLink,
}

/// The download of one file.
struct Job<'a> {
    file: &'a mut Attachment,
    reference: String,
    /// The most bytes that the file may have.
    limit: usize,
    /// The bytes that are reserved for it. Few images come near a reader's limit, and an album
    /// that reserved so much would keep every other waiting.
    room: usize,
    result: Option<Result<Bytes, Reason>>,
}

impl Job<'_> {
    /// What it holds, or may come to hold.
    fn size(&self) -> usize {
        match &self.result {
            None => self.room,
            Some(result) => result.as_ref().map_or(0, Bytes::len),
        }
    }

    /// Starts it over with all the room that it may have, if it has run out of room.
    fn enlarge(&mut self) -> bool {
        let has_outgrown = self.room < self.limit && self.result == Some(Err(Reason::TooLarge));
        if has_outgrown {
            (self.room, self.result) = (self.limit, None);
        }
        has_outgrown
    }
}

fn size(jobs: &[Job<'_>]) -> usize {
    jobs.iter().map(Job::size).fold(0, usize::saturating_add)
}

fn stated_size(file: &Attachment) -> Option<usize> {
    Some(file.stated_size()?.try_into().unwrap_or(usize::MAX))
}

impl Files {
    /// Downloads the files once there is room, and lists those that are left out.
    pub(super) async fn fill_all(&self, message: &mut Inbound) -> (Vec<Omission>, Reservation) {
        let turn = message.turn().clone();
        let (mut jobs, not_fetched) = self.plan(message.attachments_mut(), &turn);
        let mut reservation = self.budget.reserve(size(&jobs), &turn).await;
        self.run(&mut jobs, &turn).await;
        if jobs.iter_mut().map(Job::enlarge).filter(|it| *it).count() > 0 {
            // Messages that waited for more room while they held some could wait for each other.
            if !reservation.try_grow_to(size(&jobs)) {
                for job in &mut jobs {
                    job.result.take_if(|result| result.is_ok());
                }
                reservation = self.budget.reserve(size(&jobs), &turn).await;
            }
            self.run(&mut jobs, &turn).await;
        }
        reservation.shrink_to(size(&jobs));

        let (mut fetched, mut omitted) = (FetchedFiles::default(), Vec::new());
        for job in jobs {
            let kind = job.file.kind();
            match job.result.unwrap_or(Err(Reason::NotDownloaded)) {
                Ok(data) => {
                    fill(job.file, data.clone());
                    fetched.add(job.reference, data);
                }
                Err(reason) => {
                    tracing::warn!(target: LOG, %kind, ?reason, "the model is not shown a file");
                    omitted.push(Omission(kind, reason));
                }
            }
        }
        if self.link.reader().is_some() {
            message.extensions_mut().insert(fetched);
        }
        omitted.extend(not_fetched);
        omitted.retain(|_| self.config.notices);
        (omitted, reservation)
    }

    fn plan<'a>(&self, files: &'a mut [Attachment], turn: &Turn) -> (Vec<Job<'a>>, Vec<Omission>) {
        let (mut jobs, mut omitted) = (Vec::new(), Vec::new());
        let (mut images, mut others) = (0, 0);
        let usual = self.config.max_image_bytes;
        for file in files {
            let Some(reference) = reference(file).map(str::to_owned) else {
                continue;
            };
            let (kind, is_image) = (file.kind(), file.kind() == MediaKind::Image);
            let plan = self.link.reader().map(|reader| reader.plan(file, turn));
            let limit = match plan.unwrap_or(FilePlan::Unreadable) {
                FilePlan::Fetch(limit) if is_image => Some(limit.max(usual)),
                FilePlan::Fetch(limit) => Some(limit),
                FilePlan::Pass => None,
                FilePlan::Unreadable if is_image => Some(usual),
                FilePlan::Unreadable => {
                    omitted.push(Omission(kind, Reason::Unreadable));
                    continue;
                }
            };
            // A file that an earlier run has read counts too, so that each run takes the same ones.
            let (count, most) = match is_image {
                true => (&mut images, self.config.max_images),
                false => (&mut others, self.config.max_files),
            };
            *count += 1;
            let Some(limit) = limit else { continue };
            let room = match stated_size(file) {
                _ if *count > most => {
                    omitted.push(Omission(kind, Reason::TooMany(most)));
                    continue;
                }
                Some(size) if size > limit && file.smaller_sizes().is_empty() => {
                    omitted.push(Omission(kind, Reason::TooLarge));
                    continue;
                }
                Some(size) => size.max(usual).min(limit),
                None if is_image => usual,
                None => limit,
            };
            jobs.push(Job {
                file,
                reference,
                limit,
                room,
                result: None,
            });
        }
        (jobs, omitted)
    }

    async fn run(&self, jobs: &mut [Job<'_>], turn: &Turn) {
        let open = jobs.iter_mut().filter(|job| job.result.is_none());
        let downloads: Vec<_> = open.map(|job| self.run_one(job, turn)).collect();
        join_all(downloads).await;
    }

    async fn run_one(&self, job: &mut Job<'_>, turn: &Turn) {
        if let Some(reader) = self.link.reader()
            && let Some(data) = reader.stored(&job.reference, turn).await
        {
            job.result = Some(Ok(data));
            return;
        }
        let result = timeout(DEADLINE, self.fetch_a_size(job)).await;
        job.result = Some(result.unwrap_or(Err(Reason::NotDownloaded)));
    }

    /// The largest size that fits and is readable. The error is that of the file as it was sent.
    async fn fetch_a_size(&self, job: &Job<'_>) -> Result<Bytes, Reason> {
        let as_sent = match stated_size(job.file) {
            Some(size) if size > job.limit => Err(Reason::TooLarge),
            _ => self.fetch(&job.reference, job).await,
        };
        match as_sent {
            Err(Reason::TooLarge) if job.room < job.limit => return as_sent,
            Ok(_) | Err(Reason::NotDownloaded) => return as_sent,
            Err(_) => {}
        }
        for reference in job.file.smaller_sizes() {
            match self.fetch(reference, job).await {
                Ok(data) => return Ok(data),
                Err(Reason::NotDownloaded) => break,
                Err(_) => {}
            }
        }
        as_sent
    }

    async fn fetch(&self, reference: &str, job: &Job<'_>) -> Result<Bytes, Reason> {
        let is_image = job.file.kind() == MediaKind::Image;
        let download = self.downloader.fetch_with_retries(reference, job.room);
        match download.await {
            Ok(data) if is_image && Attachment::image_type(&data).is_none() => {
                Err(Reason::UnknownFormat)
            }
            Ok(data) => Ok(data),
            Err(error) if error.find::<TooLarge>().is_some() => Err(Reason::TooLarge),
            Err(error) => {
                let error = format_args!("{error:#}");
                tracing::warn!(target: LOG, error, "a file was not downloaded");
                Err(Reason::NotDownloaded)
            }
        }
    }
}

fn fill(file: &mut Attachment, data: Bytes) {
    let image_type = Attachment::image_type(&data).filter(|_| file.kind() == MediaKind::Image);
    let filled = file.clone().with_source(MediaSource::Bytes(data));
    *file = match image_type {
        Some(media_type) => filled.with_media_type(media_type).with_smaller_sizes([]),
        None => filled,
    };
}

/// The platform's reference to a file that has to be downloaded. A sticker needs no download, and
/// neither does a file that came with its text.
pub(super) fn reference(file: &Attachment) -> Option<&str> {
    let is_needed = file.kind() != MediaKind::Sticker && file.text().is_none();
    match file.source() {
        MediaSource::Platform(reference) if is_needed => Some(reference),
        _ => None,
    }
}
