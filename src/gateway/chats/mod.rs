//! Lists the stored chats, exports one, and erases one.

mod erase;
mod erasers;
mod export;
mod in_memory;
mod list;
mod names;
mod stores;

pub use self::{
    erase::Erased,
    export::{ChatExport, ExportedCall, ExportedFile, ExportedMessage, ExportedSession},
    list::{ChatPage, ChatSummary},
};
pub(super) use self::{erasers::Erasers, in_memory::MemoryChats};
