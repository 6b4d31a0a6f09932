//! Reads voice notes, documents and photos for the model: see [`MediaLayer`].

mod config;
mod decoders;
mod document;
mod file_type;
mod layer;
pub mod lines;
mod notices;
#[cfg(feature = "pdf")]
mod pdf;
#[cfg(feature = "image")]
mod photo;
mod reader;
mod reading;
mod saved;
mod service;
mod transcriber;

pub use self::{
    config::MediaConfig,
    layer::MediaLayer,
    service::{Media, MediaFuture},
};

const LOG: &str = "tower_reply::media";
