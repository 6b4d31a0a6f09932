//! Cuts Markdown into chat-sized pieces.
