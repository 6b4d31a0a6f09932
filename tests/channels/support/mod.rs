mod bot;
pub mod chat;
pub mod fields;
mod http;
mod socket;
pub mod spec;

pub use self::{
    bot::{Recorder, deliver, unwilling_bots},
    http::{FakeHttp, Recorded, Reply},
    socket::{Peer, Sockets},
};
