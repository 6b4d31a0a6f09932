use super::{draft::Draft, ruler::Ruler, settings::Settings, syntax::Kind};

/// How many times a draft is studied in vain before the studies are spaced out.
const FREE_STUDIES: usize = 12;

/// What is known about the piece in the making.
#[derive(Clone, Debug)]
pub(super) struct Progress {
    pub(super) min: Ruler,
    /// The most text that the piece could cover.
    pub(super) window: Ruler,
    /// Whether the window allows for markup that a repair would drop.
    allows_for_repair: bool,
    /// Where the piece would have ended, had it not come out too long.
    pub(super) too_long: Option<usize>,
    /// The lines before this one have no break to take early.
    pub(super) examined: usize,
    /// The next stop, unless a line or a sentence ends sooner.
    pub(super) due: usize,
    futile_studies: usize,
    next_study: usize,
}

impl Progress {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            min: Ruler::new(settings.min.unwrap_or(0)),
            window: Ruler::new(settings.max_source.min(settings.limit + settings.limit / 8)),
            allows_for_repair: false,
            too_long: None,
            examined: 0,
            due: settings.limit + 1,
            futile_studies: 0,
            next_study: 0,
        }
    }

    /// Studying spans reads the whole draft, so doing it at every stop would take quadratic time.
    pub(super) fn may_study(&self, seen: usize) -> bool {
        self.futile_studies < FREE_STUDIES || seen >= self.next_study
    }

    pub(super) fn studied_in_vain(&mut self, seen: usize) {
        self.futile_studies += 1;
        self.next_study = seen + seen / 8 + 1;
    }

    /// Widens the window if `covered`, the text in it, may come out shorter than it is.
    pub(super) fn widen(&mut self, covered: &str, draft: &Draft, settings: &Settings) -> bool {
        if !self.allows_for_repair
            && let Some(first) = draft.lines.first()
        {
            self.allows_for_repair = true;
            // Indentation can be dropped, and the two ends of a fence shortened.
            let start = if first.kind == Kind::FenceOpen {
                first.end
            } else {
                first.body
            };
            let spare = start + first.fence().map_or(0, |fence| 2 * first.body + fence.len);
            if spare > settings.limit / 8 {
                self.window.extend(spare);
                return true;
            }
        }
        let units = self.window.units();
        if units >= settings.max_source {
            return false;
        }
        // The last word may be the address of a link, which would count until it is closed.
        let words = covered
            .rsplit_once([' ', '\n'])
            .map_or(covered, |(words, _)| words);
        let fits = settings.format.rendered_length(words, settings.markdown) <= settings.limit;
        if fits {
            self.window
                .extend((units / 8 + 1).min(settings.max_source - units));
        }
        fits
    }
}
