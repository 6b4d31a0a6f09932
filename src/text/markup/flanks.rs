//! CommonMark's flanking rules: whether a run of `*` or `_` may open or close an emphasis.

use unicode_general_category::get_general_category;

/// Whether `c` is neither whitespace nor what CommonMark calls punctuation.
pub(crate) fn is_in_word(c: char) -> bool {
    match c.is_ascii() {
        true => !c.is_whitespace() && !c.is_ascii_punctuation(),
        false => {
            !c.is_whitespace()
                && !get_general_category(c)
                    .abbreviation()
                    .starts_with(['P', 'S'])
        }
    }
}

/// Whether `**` between these two may both open and close, as it may inside a word.
///
/// CommonMark wants a space after `**注意：**`, which scripts without spaces do not write. Models
/// leave it out after `**Step 1:**` too.
pub(crate) fn runs_on(before: char, after: char) -> bool {
    let has_no_spaces = |c| {
        matches!(c, '\u{E00}'..='\u{E7F}' | '\u{2E80}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7AF}')
            || matches!(c, '\u{F900}'..='\u{FAFF}' | '\u{FF00}'..='\u{FFEF}' | '\u{20000}'..='\u{3FFFF}')
    };
    let is_other_markup = |c| matches!(c, '*' | '_' | '~' | '\\' | '|' | '>');
    let pair = [before, after];
    (before == ':' || pair.into_iter().any(has_no_spaces))
        && is_in_word(before) != is_in_word(after)
        && !pair
            .into_iter()
            .any(|c| c.is_whitespace() || is_other_markup(c))
}
