//! Writing lines behind the markers of the quotations and list items that they are in.

/// Deeper containers add no indentation, which would otherwise outgrow the text.
const MAX_INDENTED_DEPTH: usize = 8;

#[derive(Default)]
pub(super) struct Lines {
    pub(super) out: String,
    containers: Vec<Container>,
    /// How many of the containers have written their first line.
    begun: usize,
    /// What those write before each further line.
    margin: String,
    /// What separates the next line from the last.
    gap: Gap,
    /// Whether the last block stands outside its containers.
    at_margin: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Gap {
    /// Nothing has been written yet.
    #[default]
    None,
    Line,
    Paragraph,
}

/// A quotation or a list item, as what it writes around its lines.
#[derive(Default)]
pub(super) struct Container {
    first_line: String,
    other_lines: String,
    end: &'static str,
    is_item: bool,
}

impl Container {
    /// A quotation between `tags`, or else with a `> ` on each line.
    pub(super) fn quote(tags: Option<[&'static str; 2]>) -> Self {
        let [first_line, other_lines, end] = match tags {
            Some([open, close]) => [open, "", close],
            None => ["> ", "> ", ""],
        };
        Self {
            first_line: first_line.into(),
            other_lines: other_lines.into(),
            end,
            is_item: false,
        }
    }
}

impl Lines {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self {
            out: String::with_capacity(bytes),
            ..Self::default()
        }
    }

    pub(super) fn depth(&self) -> usize {
        self.containers.len()
    }

    /// Whether the innermost container has no line yet.
    pub(super) fn is_opening(&self) -> bool {
        self.begun < self.containers.len()
    }

    pub(super) fn open(&mut self, container: Container) {
        self.containers.push(container);
    }

    pub(super) fn open_item(&mut self, marker: String) {
        let indented = self.depth() < MAX_INDENTED_DEPTH;
        self.open(Container {
            other_lines: " ".repeat(if indented { marker.chars().count() } else { 0 }),
            first_line: marker,
            end: "",
            is_item: true,
        });
    }

    pub(super) fn close(&mut self) {
        // An empty item still shows its number.
        if self.is_opening() && self.containers.last().is_some_and(|last| last.is_item) {
            self.bare_markers();
        }
        let has_begun = !self.is_opening();
        if let Some(container) = self.containers.pop().filter(|_| has_begun) {
            self.begun -= 1;
            self.margin
                .truncate(self.margin.len() - container.other_lines.len());
            self.out.push_str(container.end);
        }
    }

    /// Leaves a blank line before whatever comes next.
    pub(super) fn leave_gap(&mut self) {
        if self.gap != Gap::None {
            self.gap = Gap::Paragraph;
        }
    }

    pub(super) fn write(&mut self, text: &str) {
        self.write_by(usize::MAX, text);
    }

    /// Writes `text` with at most `column` bytes of its margin.
    pub(super) fn write_by(&mut self, column: usize, text: &str) {
        for line in text.split('\n') {
            self.start_line(column);
            self.out.push_str(line);
        }
    }

    /// Writes a block with no indentation and no `> `, which would become part of it.
    pub(super) fn write_at_margin(&mut self, block: &str) {
        if self.containers[self.begun..].iter().any(|it| it.is_item) {
            self.bare_markers();
        }
        self.end_line(false);
        self.begin(|container| !container.end.is_empty());
        self.out.push_str(block);
        self.at_margin = true;
    }

    fn start_line(&mut self, column: usize) {
        let quoted = !std::mem::take(&mut self.at_margin);
        self.end_line(quoted);
        self.out
            .push_str(self.margin.get(..column).unwrap_or(&self.margin));
        self.begin(|_| true);
    }

    /// Begins the new containers, and writes the markers of those that are `shown`.
    fn begin(&mut self, shown: impl Fn(&Container) -> bool) {
        for container in &self.containers[self.begun..] {
            if shown(container) {
                self.out.push_str(&container.first_line);
            }
            self.margin.push_str(&container.other_lines);
        }
        self.begun = self.containers.len();
    }

    /// Ends the last line, and leaves a blank one if that is due, with or without its `> `.
    fn end_line(&mut self, quoted: bool) {
        let gap = std::mem::replace(&mut self.gap, Gap::Line);
        if gap == Gap::None {
            return;
        }
        self.out.push('\n');
        if gap == Gap::Paragraph {
            // Discord shows a `>` that no space follows.
            if quoted && self.margin.contains('>') {
                self.out.push_str(&self.margin);
            }
            self.out.push('\n');
        }
    }

    /// Writes a line with only the markers of its containers.
    fn bare_markers(&mut self) {
        self.start_line(usize::MAX);
        self.out.truncate(self.out.trim_end_matches(' ').len());
    }
}
