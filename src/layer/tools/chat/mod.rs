//! Tools by which the model acts in the chat that it is answering.

mod arguments;
mod file;
mod send;
mod source;
mod tool;

pub use self::{source::ChatTools, tool::ChatTool};
