//! Names of headers and of JSON fields: checked at once if they are literals, else parsed first.

use http::HeaderName;

use super::JsonPointer;

/// A [`JsonPointer`] or a [`HeaderName`], or a string literal that spells one.
///
/// A malformed literal is a bug, and panics when the layer is built. A string from a config is not
/// taken as it is: parse it first, and so get an error.
///
/// ```
/// # fn main() -> Result<(), tower_reply::BoxError> {
/// use tower_reply::{DedupeLayer, web::JsonPointer};
///
/// let configured = String::from("/message/id");
/// let dedupe = DedupeLayer::default().for_json(configured.parse::<JsonPointer>()?);
/// # Ok(()) }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a `{T}` nor a string literal",
    note = "a string that is known only at run time may be malformed: pass `text.parse::<{T}>()?`"
)]
pub trait OrLiteral<T> {
    /// The value. It panics for a malformed literal.
    #[track_caller]
    fn into_value(self) -> T;
}

macro_rules! or_literal {
    ($type:ty, $complaint:expr) => {
        impl OrLiteral<$type> for $type {
            fn into_value(self) -> $type {
                self
            }
        }

        impl OrLiteral<$type> for &'static str {
            fn into_value(self) -> $type {
                match self.parse() {
                    Ok(value) => value,
                    Err(error) => panic!("{}", $complaint(self, error)),
                }
            }
        }
    };
}

or_literal!(JsonPointer, |_, error| error);
or_literal!(HeaderName, |name, _| format!(
    "`{name}` is not a header name"
));
