mod bot;
mod http;
pub mod spec;

pub use self::{
    bot::{Recorder, deliver},
    http::{FakeHttp, Recorded, Reply},
};
