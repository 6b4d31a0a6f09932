//! Lists the stored chats, exports one, and erases one.

mod erasers;

pub(super) use self::erasers::Erasers;
