//! Downloads the files of a message: see [`DownloadLayer`].

mod budget;
mod config;
mod downloader;
mod files;
mod layer;
pub mod lines;
mod lookup;
mod notice;
mod service;

pub use self::{
    budget::DownloadBudget,
    config::DownloadConfig,
    downloader::{Downloader, TooLarge},
    layer::DownloadLayer,
    service::{Download, DownloadFuture},
};

const LOG: &str = "tower_reply::download";
