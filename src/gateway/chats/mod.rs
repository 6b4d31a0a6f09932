//! Lists, exports and erases chats.
