//! Reads a `Message`. It is read as plain JSON, so that one odd field does not lose the rest.

mod content;
mod entities;
mod files;
mod json;
mod markdown;
mod people;
mod quotes;
mod read;
mod rich;
mod shared;

pub(super) use self::{
    content::Content,
    people::sender_of,
    quotes::{forward_of, replied_message, reply_of},
    read::{read, service_kind},
};
