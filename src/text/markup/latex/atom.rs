//! The parts of a formula, and how they are written on one line without losing their grouping.

pub(super) const OVERLINE: char = '\u{305}';

/// How a part binds to its neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Operand,
    /// An operator or punctuation, spaced as it was written.
    Sign,
    /// An operator with a name, which gets a space on each side.
    Infix,
    /// A name such as `sin`.
    Function,
    /// A sum or an integral.
    Large,
    Open,
    Close,
    /// A `|` that is not yet known to open or close.
    Bar,
    Fraction,
    Root,
    /// Several operands in a row, such as words.
    Phrase,
}

#[derive(Debug)]
pub(super) struct Atom {
    pub(super) class: Class,
    pub(super) text: String,
    /// What was written before it.
    pub(super) space: Space,
    pub(super) has_script: bool,
    /// Whether it is a sum that only a frame held together.
    pub(super) is_sum: bool,
    /// Whether it ends in a script with its mark written out, which a letter would seem to extend.
    pub(super) is_open_ended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Space {
    None,
    /// Whitespace, which LaTeX ignores.
    Blank,
    /// A command such as `\,`.
    Explicit,
}

impl Atom {
    pub(super) fn new(class: Class, text: impl Into<String>) -> Self {
        Self {
            class,
            text: text.into(),
            space: Space::None,
            has_script: false,
            is_sum: false,
            is_open_ended: false,
        }
    }

    pub(super) fn parenthesize(&mut self) {
        self.text = format!("({})", self.text);
        self.class = Class::Operand;
        self.is_open_ended = false;
    }

    fn starts_operand(&self) -> bool {
        !matches!(self.class, Class::Sign | Class::Infix | Class::Close)
    }

    fn ends_operand(&self) -> bool {
        use Class::*;
        matches!(self.class, Operand | Close | Fraction | Root | Phrase)
    }

    pub(super) fn is_division(&self) -> bool {
        matches!(self.text.as_str(), "/" | "÷")
    }

    /// Whether it would take only the nearest term of a sum beside it.
    fn is_product(&self) -> bool {
        self.is_division() || ["×", "·", "∗", "mod"].contains(&&*self.text)
    }

    fn is_bar(&self) -> bool {
        self.text.starts_with(['|', '‖'])
    }
}

/// Pairs the bars of a row of atoms, each with one in the same brackets.
#[derive(Default)]
pub(super) struct Bars {
    /// The place of the bar that is open.
    open: Option<usize>,
    /// The same outside each open bracket.
    outer: Vec<Option<usize>>,
}

impl Bars {
    /// Takes note of `atom`, which follows `before`, and says of a bar whether it opens or closes.
    pub(super) fn classify(&mut self, before: &mut [Atom], atom: &mut Atom) {
        match (atom.class, self.open) {
            (Class::Bar, None) => (atom.class, self.open) = (Class::Open, Some(before.len())),
            (Class::Bar, Some(_)) => (atom.class, self.open) = (Class::Close, None),
            (Class::Open, _) => self.outer.push(self.open.take()),
            (Class::Close, Some(bar))
                if atom.text == "⟩"
                    && before[..bar]
                        .last()
                        .is_none_or(|it| it.class != Class::Operand) =>
            {
                self.open = None
            }
            (Class::Close, open) => {
                // The bar of `P(A|B)` has no partner.
                if let Some(bar) = open.filter(|_| !self.outer.is_empty()) {
                    before[bar].class = Class::Sign;
                }
                self.open = self.outer.pop().flatten();
            }
            _ => {}
        }
    }
}

/// Writes `atoms` in a row. `compact` leaves out the spaces that carry no meaning, for a script.
pub(super) fn join(mut atoms: Vec<Atom>, compact: bool) -> String {
    for at in 0..atoms.len() {
        let (before, after) = (atoms[..at].last(), atoms.get(at + 1));
        let is_followed = after.is_some_and(|next| next.starts_operand() || next.is_division());
        let is_preceded = before.is_some_and(|last| {
            last.ends_operand()
                || last.is_division()
                || last.class == Class::Function
                || last.text == "mod"
        });
        let takes_term = |last: &Atom| {
            last.is_product()
                || last.class == Class::Large
                || ["-", "±", "∓"].contains(&&*last.text)
        };
        let would_split = atoms[at].is_sum
            && (before.is_some_and(takes_term) || after.is_some_and(Atom::is_product));
        match atoms[at].class {
            // In `2\frac{1}{2}`, parentheses would turn a mixed number into a product.
            Class::Fraction if is_mixed_number(before, &atoms[at]) => {
                let whole = std::mem::take(&mut atoms[at - 1].text);
                atoms[at].text = format!("{whole} {}", atoms[at].text);
                atoms[at].space = Space::None;
                let mut neighbours = atoms[..at - 1].last().into_iter().chain(atoms.get(at + 1));
                if is_followed || neighbours.any(Atom::is_product) {
                    atoms[at].parenthesize();
                }
            }
            Class::Fraction if is_followed || is_preceded || would_split => {
                atoms[at].parenthesize()
            }
            Class::Phrase
                if before.is_some_and(Atom::is_division)
                    && atoms[at].text.trim().contains([' ', '/', '·']) =>
            {
                atoms[at].text = atoms[at].text.trim().to_owned();
                atoms[at].parenthesize();
            }
            Class::Root if after.is_some_and(Atom::starts_operand) => atoms[at].parenthesize(),
            _ => {}
        }
    }
    let mut out = String::new();
    for (at, atom) in atoms.iter().enumerate() {
        if is_spaced(&atoms[..at], atom, compact)
            && !out.ends_with(' ')
            && !atom.text.starts_with(' ')
        {
            out.push(' ');
        }
        out.push_str(&atom.text);
    }
    out.trim().to_owned()
}

fn is_mixed_number(whole: Option<&Atom>, fraction: &Atom) -> bool {
    let is_integer = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    whole.is_some_and(|whole| is_integer(&whole.text)) && fraction.text.split('/').all(is_integer)
}

fn is_spaced(before: &[Atom], atom: &Atom, compact: bool) -> bool {
    let Some((last, earlier)) = before.split_last() else {
        return false;
    };
    let is_word = |atom: &Atom| atom.text.starts_with(|c: char| c.is_ascii_alphabetic());
    let is_number = |atom: &Atom| atom.text.starts_with(|c: char| c.is_ascii_digit());
    let is_unary = ["±", "∓", "-"].contains(&&*last.text)
        && earlier
            .last()
            .is_none_or(|a| !a.ends_operand() && a.text != "…" && a.text != "⋯");
    match (last.class, atom.class) {
        (Class::Open, _) if !last.is_bar() => false,
        (_, Class::Close) if !atom.is_bar() => false,
        _ if atom.space == Space::Explicit => true,
        // Two lines would run together, and negate the product.
        _ if last.text.ends_with(OVERLINE) && atom.text.contains(OVERLINE) => true,
        _ if is_unary || atom.text == "′" => false,
        _ if last.text.ends_with('°') && ["C", "F"].contains(&&*atom.text) => false,
        (Class::Function, Class::Open) => last.text.ends_with(')'),
        (Class::Function | Class::Large, _) if atom.starts_operand() => true,
        (_, Class::Function | Class::Large) if last.ends_operand() => true,
        (Class::Infix, _) => !compact || is_word(last),
        (_, Class::Infix) => !compact || is_word(atom),
        (_, Class::Open) if last.is_open_ended => atom.space == Space::Blank,
        _ if last.is_open_ended && atom.starts_operand() => true,
        _ => atom.space == Space::Blank && (!compact || (is_number(last) && is_number(atom))),
    }
}

/// A fraction on one line.
pub(super) fn fraction(above: Vec<Atom>, below: Vec<Atom>) -> String {
    let is_derivative = above
        .first()
        .is_some_and(|first| first.text.starts_with('d'))
        && matches!(&below[..], [d, x] if d.text == "d" && x.class == Class::Operand && x.space == Space::None);
    let below = if is_derivative {
        join(below, false)
    } else {
        operand(below)
    };
    format!("{}/{below}", numerator(above))
}

/// `atoms` as what stands above the bar of a fraction: a product needs no parentheses.
fn numerator(atoms: Vec<Atom>) -> String {
    let is_factor = |(at, atom): (usize, &Atom)| match atom.class {
        Class::Operand | Class::Open => at == 0 || atom.space == Space::None,
        _ => at == 0 && atom.text == "-",
    };
    let is_product =
        outermost(&atoms).is_some_and(|parts| parts.into_iter().enumerate().all(is_factor));
    grouped(atoms, is_product)
}

/// `atoms` as one operand, which a `/` may precede or a script follow.
pub(super) fn operand(atoms: Vec<Atom>) -> String {
    let is_single = match outermost(&atoms).as_deref() {
        Some([only]) => matches!(only.class, Class::Operand | Class::Open | Class::Root),
        Some([first, second]) if second.class == Class::Operand => {
            second.space == Space::None
                && (["∂", "Δ"].contains(&&*first.text)
                    || (second.text == "!" && first.class != Class::Sign))
        }
        _ => false,
    };
    grouped(atoms, is_single)
}

/// Whether `atoms` have a plus or a minus outside all brackets.
pub(super) fn is_sum(atoms: &[Atom]) -> bool {
    let is_sign = |atom: &&Atom| ["+", "-", "±", "∓"].contains(&&*atom.text);
    atoms.len() > 1 && outermost(atoms).is_some_and(|outer| outer.iter().any(is_sign))
}

fn grouped(atoms: Vec<Atom>, is_single: bool) -> String {
    let text = join(atoms, false);
    if is_single { text } else { format!("({text})") }
}

/// The atoms outside all brackets, where an opening bracket stands for its pair.
fn outermost(atoms: &[Atom]) -> Option<Vec<&Atom>> {
    let (mut outer, mut depth) = (Vec::new(), 0_usize);
    for atom in atoms {
        outer.extend((depth == 0).then_some(atom));
        match atom.class {
            Class::Open => depth += 1,
            Class::Close => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    (depth == 0).then_some(outer)
}
