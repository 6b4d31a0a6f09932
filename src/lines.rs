//! Everything that the bot says in its own words, and the table that rewords it.
//!
//! ```
//! use tower_reply::lines::{self, Lines};
//!
//! let thai = Lines::new().with("welcome", "สวัสดีค่ะ");
//! thai.check(&lines::built_in())?;
//! # Ok::<_, tower_reply::BoxError>(())
//! ```
//!
//! Give the table to `DefaultStack::with_lines`, or to `DeliverLayer::with_lines` in a stack that you
//! build by hand. [`declare_lines!`] makes lines of your own.

#[doc(no_inline)]
pub use crate::message::{Line, Lines, declare_lines};

/// Every line of the features that are turned on.
pub fn built_in() -> Vec<Line> {
    [
        crate::message::common_lines::LINES,
        #[cfg(feature = "deliver")]
        crate::deliver::lines::LINES,
        #[cfg(feature = "queue")]
        crate::queue::lines::LINES,
        #[cfg(feature = "session")]
        crate::session::lines::LINES,
        #[cfg(feature = "download")]
        crate::download::lines::LINES,
        #[cfg(feature = "media")]
        crate::media::lines::LINES,
        #[cfg(feature = "transport")]
        crate::llm::lines::LINES,
        #[cfg(feature = "command")]
        crate::command::lines::LINES,
        #[cfg(feature = "tools")]
        crate::tools::lines::LINES,
        #[cfg(feature = "budget")]
        crate::budget::lines::LINES,
        #[cfg(feature = "handoff")]
        crate::handoff::lines::LINES,
        #[cfg(feature = "chunk")]
        crate::chunk::lines::LINES,
        #[cfg(feature = "channel")]
        crate::channel::lines::LINES,
        #[cfg(feature = "whatsapp")]
        crate::channel::whatsapp::lines::LINES,
    ]
    .concat()
}

#[cfg(all(doctest, feature = "gateway", feature = "testing"))]
#[doc = include_str!("../docs/lines.md")]
struct Manual;
