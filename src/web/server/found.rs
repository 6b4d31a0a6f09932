use std::ops::Deref;

use crate::message::Directive;

/// The directives of a request, in the order of its text.
///
/// [`HttpDirectiveLayer`](crate::directive::HttpDirectiveLayer) puts one in the extensions of every
/// request, so extracting it cannot fail.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FoundDirectives(pub Vec<Directive>);

impl Deref for FoundDirectives {
    type Target = [Directive];

    fn deref(&self) -> &[Directive] {
        &self.0
    }
}
