use super::style::Style;

/// No markup at all.
#[derive(Debug)]
pub(super) struct Plain {
    gsm: bool,
}

impl Plain {
    pub(super) const UNICODE: Self = Self { gsm: false };
    /// Adds no character that would make an SMS need UCS-2.
    pub(super) const GSM: Self = Self { gsm: true };
}

impl Style for Plain {
    fn has_code_blocks(&self) -> bool {
        false
    }

    fn bullet(&self) -> &'static str {
        if self.gsm { "- " } else { "• " }
    }

    fn rule(&self) -> &'static str {
        "---"
    }
}
