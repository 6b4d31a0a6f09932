//! Common LaTeX as Unicode that means the same.

mod atom;
mod symbols;

pub(super) use self::symbols::script;
use self::{
    atom::{Atom, Bars, Class, OVERLINE, Space, fraction, is_sum, join, operand},
    symbols::{ARROW, Alphabet, UNDERLINE},
};

/// The most groups and commands within each other.
const MAX_DEPTH: usize = 24;

/// `latex` as lines of text, unless any part of it cannot be written so.
pub(super) fn to_unicode(latex: &str) -> Option<String> {
    let mut reader = Reader {
        rest: latex,
        depth: 0,
    };
    let text = lines(reader.rows()?);
    (reader.rest.is_empty() && !text.is_empty()).then_some(text)
}

fn lines(rows: Vec<Vec<String>>) -> String {
    // Every second `&` parts two equations.
    let line = |cells: &Vec<String>| {
        let equations: Vec<_> = cells.chunks(2).map(|sides| filled(sides, " ")).collect();
        filled(&equations, "   ")
    };
    let lines: Vec<_> = rows.iter().map(line).collect();
    filled(&lines, "\n")
}

/// Joins the `parts` that are not empty.
fn filled(parts: &[String], separator: &str) -> String {
    let parts = parts.iter().filter(|part| !part.is_empty());
    parts
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(separator)
}

struct Reader<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn skip_whitespace(&mut self) -> bool {
        let len = self.rest.len();
        self.rest = self.rest.trim_start();
        self.rest.len() < len
    }

    fn is_at_script(&self) -> bool {
        self.rest.trim_start().starts_with(['^', '_'])
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        self.rest = rest;
        taken
    }

    fn take_char(&mut self) -> Option<&'a str> {
        Some(self.take(self.rest.chars().next()?.len_utf8()))
    }

    /// What stands before the next `end`, which is skipped.
    fn until(&mut self, end: char) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    /// The name of a command, after its backslash.
    fn name(&mut self) -> Option<&'a str> {
        match self
            .rest
            .bytes()
            .take_while(u8::is_ascii_alphabetic)
            .count()
        {
            0 => self.take_char(),
            len => Some(self.take(len)),
        }
    }

    /// Cells parted by `&`, in rows parted by `\\`.
    fn rows(&mut self) -> Option<Vec<Vec<String>>> {
        let (mut rows, mut cells) = (Vec::new(), Vec::new());
        loop {
            cells.push(join(self.atoms()?, false));
            if self.eat("&") {
                continue;
            }
            rows.push(std::mem::take(&mut cells));
            if !self.eat("\\\\") {
                return Some(rows);
            }
            // As in `\\[2pt]`.
            let is_length = |text: &str| text.ends_with(['t', 'm', 'x']) && text.len() > 2;
            if self.eat("[") && !is_length(self.until(']')?) {
                return None;
            }
        }
    }

    /// The atoms up to the end of the group or the cell.
    fn atoms(&mut self) -> Option<Vec<Atom>> {
        let (mut atoms, mut space) = (Vec::<Atom>::new(), Space::None);
        let mut bars = Bars::default();
        loop {
            if self.skip_whitespace() {
                space = space.max(Space::Blank);
            }
            let ends = ["}", "&", "\\\\", "\\end{"];
            if self.rest.is_empty() || ends.iter().any(|end| self.rest.starts_with(end)) {
                // Several lines cannot stand beside anything.
                let is_linear = atoms.len() < 2 || !atoms.iter().any(|a| a.text.contains('\n'));
                return is_linear.then_some(atoms);
            }
            if ["\\,", "\\;", "\\:", "\\ ", "\\\n", "~"]
                .iter()
                .any(|gap| self.eat(gap))
            {
                space = Space::Explicit;
                continue;
            }
            if self.rest.starts_with(['^', '_']) {
                let base = atoms.pop().unwrap_or(Atom::new(Class::Operand, ""));
                atoms.push(self.scripts(base)?);
                space = Space::None;
                continue;
            }
            let is_group = self.rest.starts_with('{');
            let mut next = self.item()?;
            let has_script = self.is_at_script();
            let is_divisor = atoms.last().is_some_and(Atom::is_division) && is_group;
            // The braces of `\sin{a+b}` hold its argument.
            if atoms
                .last()
                .is_some_and(|last| last.class == Class::Function)
                && is_sum(&next)
            {
                next.insert(0, Atom::new(Class::Open, "("));
                next.push(Atom::new(Class::Close, ")"));
            } else if next.len() > 1 && (has_script || is_divisor) {
                next = vec![Atom::new(Class::Operand, operand(next))];
            } else if next.is_empty() && is_group && has_script {
                // The scripts of `{}^{14}C` belong to what follows.
                next.push(Atom::new(Class::Operand, ""));
                space = Space::Explicit;
            }
            for mut atom in next {
                atom.space = atom.space.max(std::mem::replace(&mut space, Space::None));
                if atom.class == Class::Close {
                    atom.space = Space::None;
                }
                bars.classify(&mut atoms, &mut atom);
                atoms.push(atom);
            }
        }
    }

    /// Adds the subscript and the superscript that follow to `base`.
    fn scripts(&mut self, mut base: Atom) -> Option<Atom> {
        if base.has_script || matches!(base.class, Class::Fraction | Class::Root) {
            base.parenthesize();
        }
        base.has_script = true;
        let mut scripts = [None, None];
        while self.is_at_script() {
            self.skip_whitespace();
            let is_raised = self.take(1) == "^";
            if lacks_braces(self.rest) {
                return None;
            }
            let text = join(self.argument()?, true);
            if scripts[usize::from(is_raised)].replace(text).is_some() {
                return None;
            }
        }
        for (mark, text) in ['_', '^'].into_iter().zip(scripts) {
            let Some(text) = text else { continue };
            let text = script(
                mark,
                if text == "∘" && mark == '^' {
                    "°"
                } else {
                    &text
                },
            );
            base.is_open_ended = text.starts_with(mark);
            base.text.push_str(&text);
        }
        Some(base)
    }

    /// A group, a command or one character, on one line.
    fn argument(&mut self) -> Option<Vec<Atom>> {
        self.skip_whitespace();
        let atoms = match self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            true => vec![Atom::new(Class::Operand, self.take(1))],
            false => self.item()?,
        };
        (!atoms.iter().any(|atom| atom.text.contains('\n'))).then_some(atoms)
    }

    /// A group, a command with its arguments, a number or one character.
    fn item(&mut self) -> Option<Vec<Atom>> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let atoms = if self.eat("{") {
            self.atoms().filter(|_| self.eat("}"))?
        } else if self.eat("\\") {
            let name = self.name()?;
            self.command(name)?
        } else {
            vec![self.character()?]
        };
        self.depth -= 1;
        Some(atoms)
    }

    fn character(&mut self) -> Option<Atom> {
        if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            let len = self
                .rest
                .bytes()
                .take_while(|b| b.is_ascii_digit() || *b == b'.')
                .count();
            return Some(Atom::new(Class::Operand, self.take(len)));
        }
        let (class, text) = match self.take_char()? {
            "}" | "&" | "^" | "_" | "$" | "#" | "~" => return None,
            // A star would be read as markup.
            "*" => (Class::Sign, "∗"),
            "'" => (Class::Operand, "′"),
            "|" => (Class::Bar, "|"),
            text @ ("(" | "[") => (Class::Open, text),
            text @ (")" | "]") => (Class::Close, text),
            text @ ("!" | "%" | "°" | "∞") => (Class::Operand, text),
            text if text.starts_with(char::is_alphanumeric) => (Class::Operand, text),
            text => (Class::Sign, text),
        };
        Some(Atom::new(class, text))
    }

    fn command(&mut self, name: &str) -> Option<Vec<Atom>> {
        let (class, text) = match name {
            "displaystyle" | "textstyle" | "limits" | "nolimits" | "nonumber" | "notag" | "!" => {
                return Some(Vec::new());
            }
            "rm" | "it" => {
                self.skip_whitespace();
                return Some(Vec::new());
            }
            "left" | "right" | "middle" | "big" | "Big" | "bigg" | "Bigg" | "bigl" | "Bigl"
            | "biggl" | "Biggl" | "bigr" | "Bigr" | "biggr" | "Biggr" => {
                return self.delimiter(name);
            }
            "boxed" => return self.boxed(),
            "mathbf" | "boldsymbol" | "bm" => return self.letters(Alphabet::Bold),
            "mathbb" => return self.letters(Alphabet::Blackboard),
            "mathcal" | "mathscr" => return self.letters(Alphabet::Calligraphic),
            "mathfrak" => return self.letters(Alphabet::Fraktur),
            "quad" | "qquad" => (Class::Sign, "  ".to_owned()),
            "text" | "textrm" | "textbf" | "textit" | "texttt" | "textsf" | "mbox" => {
                word(self.text()?)
            }
            "mathrm" | "mathit" | "mathsf" | "mathtt" => {
                let atoms = self.argument()?;
                // The script may be meant for the whole sum, or for the last atom of a molecule.
                if is_sum(&atoms) && self.is_at_script() {
                    return None;
                }
                word(join(atoms, false))
            }
            "xrightarrow" if !self.rest.starts_with('[') => {
                (Class::Infix, self.enclosed("—(", ")→")?)
            }
            "operatorname" => {
                self.eat("*");
                (Class::Function, join(self.argument()?, false))
            }
            "frac" | "dfrac" | "tfrac" | "cfrac" => {
                let (above, below) = (self.argument()?, self.argument()?);
                (Class::Fraction, fraction(above, below))
            }
            "sqrt" => self.root()?,
            "binom" | "dbinom" | "tbinom" => {
                let (n, k) = (self.argument()?, self.argument()?);
                (
                    Class::Operand,
                    format!("C({}, {})", join(n, false), join(k, false)),
                )
            }
            "pmod" => (Class::Sign, self.enclosed(" (mod ", ")")?),
            "tag" => (Class::Sign, self.enclosed("   (", ")")?),
            "ket" => (Class::Operand, self.enclosed("|", "⟩")?),
            "bra" => (Class::Operand, self.enclosed("⟨", "|")?),
            "not" => (
                Class::Infix,
                symbols::negated(&join(self.argument()?, true))?.into(),
            ),
            "begin" => self.environment()?,
            _ => match symbols::accent(name) {
                Some(accent) => (Class::Operand, self.accented(accent)?),
                None => self.symbol(name)?,
            },
        };
        Some(vec![Atom::new(class, text)])
    }

    fn symbol(&mut self, name: &str) -> Option<(Class, String)> {
        let (class, symbol) = symbols::symbol(name)?;
        // The space in `\Delta t` only ends the name.
        if let Some(next) = self
            .rest
            .strip_prefix(' ')
            .filter(|_| class == Class::Operand && name.len() > 1)
        {
            let command = next
                .strip_prefix('\\')
                .and_then(|next| next.split(|c: char| !c.is_ascii_alphabetic()).next());
            let is_symbol = matches!(command.and_then(symbols::symbol), Some((Class::Operand, _)));
            if is_symbol || next.starts_with(char::is_alphabetic) {
                self.rest = next;
            }
        }
        if class == Class::Open && name.len() > 1 {
            self.skip_whitespace();
        }
        Some((class, symbol.to_owned()))
    }

    fn enclosed(&mut self, open: &str, close: &str) -> Option<String> {
        Some([open, &join(self.argument()?, false), close].concat())
    }

    /// The bracket after a command that sets its size.
    fn delimiter(&mut self, size: &str) -> Option<Vec<Atom>> {
        self.skip_whitespace();
        if self.eat(".") {
            return Some(Vec::new());
        }
        let mut bracket = self.argument()?.pop()?;
        if size == "left" || size.ends_with('l') {
            bracket.class = Class::Open;
            self.skip_whitespace();
        } else if size == "right" || size.ends_with('r') {
            bracket.class = Class::Close;
        }
        Some(vec![bracket])
    }

    /// A frame only marks the result, but like a fraction it is a group among other operands.
    fn boxed(&mut self) -> Option<Vec<Atom>> {
        let atoms = self.argument()?;
        Some(match atoms.len() {
            0 | 1 => atoms,
            _ => vec![Atom {
                is_sum: is_sum(&atoms),
                ..Atom::new(Class::Fraction, join(atoms, false))
            }],
        })
    }

    fn letters(&mut self, alphabet: Alphabet) -> Option<Vec<Atom>> {
        let mut atoms = self.argument()?;
        // A bold 0 or 1 is a vector. Any other number is bold only to stand out.
        if let (Alphabet::Bold, [only]) = (alphabet, &mut atoms[..]) {
            match only.text.as_str() {
                "0" => only.text = "𝟎".into(),
                "1" => only.text = "𝟏".into(),
                _ => {}
            }
        }
        for atom in &mut atoms {
            atom.text = atom.text.chars().map(|c| alphabet.letter(c)).collect();
        }
        Some(atoms)
    }

    /// The argument of `\text`, in which only escapes are read.
    fn text(&mut self) -> Option<String> {
        self.skip_whitespace();
        self.eat("{").then_some(())?;
        let mut text = String::new();
        loop {
            text.push_str(match self.take_char()? {
                "}" => return Some(text),
                "{" | "$" | "^" => return None,
                "~" | "\n" | "\r" => " ",
                "\\" => match self.name()? {
                    " " | "," | ";" => " ",
                    escaped @ ("%" | "$" | "&" | "#" | "_" | "{" | "}") => escaped,
                    _ => return None,
                },
                other => other,
            });
        }
    }

    fn root(&mut self) -> Option<(Class, String)> {
        let index = if self.eat("[") { self.until(']')? } else { "2" };
        let radicand = join(self.argument()?, false);
        let is_bare = radicand.chars().count() == 1
            || radicand.bytes().all(|b| b.is_ascii_digit() || b == b'.');
        let radicand = if is_bare {
            radicand
        } else {
            format!("({radicand})")
        };
        Some(match index {
            "2" => (Class::Root, format!("√{radicand}")),
            "3" => (Class::Root, format!("∛{radicand}")),
            "4" => (Class::Root, format!("∜{radicand}")),
            // Without the parentheses, the index would read as a power of what precedes it.
            _ => {
                let index = Some(script('^', index)).filter(|index| !index.starts_with('^'))?;
                (Class::Operand, format!("({index}√{radicand})"))
            }
        })
    }

    /// Only a line can span more than one character. An arrow follows them in parentheses.
    fn accented(&mut self, accent: char) -> Option<String> {
        let text = join(self.argument()?, true);
        text.chars().all(char::is_alphanumeric).then_some(())?;
        match (accent, text.chars().count()) {
            (OVERLINE | UNDERLINE, _) | (_, 1) => {
                Some(text.chars().flat_map(|c| [c, accent]).collect())
            }
            (ARROW, 2..) => Some(format!("({text}){accent}")),
            _ => None,
        }
    }

    /// Equations are one a line. A matrix is `[a, b; c, d]`, and cases are written alike.
    fn environment(&mut self) -> Option<(Class, String)> {
        self.eat("{").then_some(())?;
        let name = self.until('}')?;
        let mut rows = self.rows()?;
        (self.eat("\\end{") && self.until('}')? == name).then_some(())?;
        let [open, close] = match name.trim_end_matches('*') {
            "eqnarray" => {
                let lines: Vec<_> = rows.iter().map(|cells| filled(cells, " ")).collect();
                return Some((Class::Phrase, filled(&lines, "\n")));
            }
            "align" | "aligned" | "equation" | "gather" | "gathered" | "multline" | "split" => {
                return Some((Class::Phrase, lines(rows)));
            }
            "matrix" | "pmatrix" | "bmatrix" => ["[", "]"],
            "vmatrix" => ["det[", "]"],
            "cases" => ["{", "}"],
            _ => return None,
        };
        rows.pop_if(|last| last.iter().all(String::is_empty));
        let row = |cells: &Vec<String>| {
            let cells = cells.iter().map(|cell| cell.trim_end_matches([',', ';']));
            cells.collect::<Vec<_>>().join(", ")
        };
        let text = rows.iter().map(row).collect::<Vec<_>>().join("; ");
        (!text.contains('\n')).then(|| (Class::Operand, [open, &text, close].concat()))
    }
}

/// Whether LaTeX would take one character of a `script` that is meant to have more, as in `2^10`,
/// `e^-x`, `x^(n+1)` or `file_name`.
fn lacks_braces(script: &str) -> bool {
    match script.as_bytes() {
        [b'0'..=b'9', b'0'..=b'9', ..]
        | [b'0'..=b'9', b'.', b'0'..=b'9', ..]
        | [b'+' | b'-', b'0'..=b'9' | b'a'..=b'z', ..]
        | [b'(' | b'[', ..] => true,
        [a, b, c, ..] => [a, b, c].into_iter().all(u8::is_ascii_alphabetic),
        _ => false,
    }
}

/// Upright text, which is one operand if it is one word.
fn word(text: String) -> (Class, String) {
    let is_product =
        text.starts_with(|c: char| c.is_ascii_digit()) && text.contains(char::is_alphabetic);
    match text.chars().all(char::is_alphanumeric) && !is_product {
        true => (Class::Operand, text),
        false => (Class::Phrase, text),
    }
}
