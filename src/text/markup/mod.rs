//! Markdown, as models write it, rendered for each chat platform.
//!
//! A [`Format`] says how long a platform's messages may be, how it counts, and which markup it
//! reads. Hand it to a [`Chunker`](crate::chunker::Chunker), which cuts and renders a reply.
//!
//! ```
//! use tower_reply::markup::Format;
//!
//! let markdown = "**Done.** 1 < 2";
//! assert_eq!(Format::telegram().render(markdown), "<b>Done.</b> 1 &lt; 2");
//! assert_eq!(Format::whatsapp().render(markdown), "*Done.* 1 < 2");
//! assert_eq!(Format::sms().render(markdown), "Done. 1 < 2");
//! ```
//!
//! Text stays text: HTML other than `<br>`, `<sub>` and `<sup>` is shown as it was written, and no
//! mention takes effect. A formula becomes Unicode, or else is shown as code.
//!
//! For a platform with markup of its own, implement [`Style`].
#![doc = include_str!("rules.md")]

mod discord;
mod events;
mod flanks;
mod format;
mod formula;
mod guards;
mod html;
mod inline;
mod inserts;
mod invisible;
mod latex;
mod layout;
mod length;
mod lines;
mod list;
mod literal;
mod marks;
mod outdent;
mod parse;
mod plain;
mod rows;
mod slack;
mod style;
mod table;
mod telegram;
mod unfenced;
pub(crate) mod url;
mod whatsapp;
mod word_marks;

pub(crate) use self::{
    flanks::{is_in_word, runs_on},
    format::Rendered,
    formula::{Formula, formula_at},
    invisible::is_invisible,
    length::utf16_len,
    literal::Literals,
    parse::replace_lone_crs,
};
pub use self::{
    format::Format,
    html::{Html, html_text},
    style::{Emphasis, Style},
};
pub use crate::util::escape;
