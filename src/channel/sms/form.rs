use std::{borrow::Cow, collections::BTreeSet};

/// Twilio sends a few dozen. The fields are sorted before the signature is known to be good.
const MOST_FIELDS: usize = 1_000;

/// A request's distinct fields, in the order that Twilio signs them.
pub(super) struct Form<'a>(BTreeSet<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Form<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Self {
        Self(form_urlencoded::parse(body).take(MOST_FIELDS).collect())
    }

    /// The fields as Twilio signs them.
    pub(super) fn signed_text(&self) -> String {
        let parts = self.0.iter().flat_map(|(name, value)| [&**name, value]);
        parts.collect()
    }

    /// A field that is not empty.
    pub(super) fn get(&self, wanted: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(name, _)| name == wanted)?;
        Some(&**value).filter(|value| !value.is_empty())
    }
}
