//! Markdown to each platform's dialect.
