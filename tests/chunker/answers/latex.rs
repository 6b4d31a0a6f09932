//! The Unicode forms that mean the same as a formula: its operands, operators and grouping.

use super::pattern::{LOWERED, Pattern, RAISED, all, any, maybe, one_of, text};

/// Each entry is a command, followed by the characters that may stand for it.
const OPERANDS: &str = "alphaα betaβ gammaγ deltaδ epsilonεϵ varepsilonε zetaζ etaη thetaθ kappaκ \
    lambdaλ muμ nuν xiξ piπ rhoρ sigmaσ tauτ phiφϕ varphiφ chiχ psiψ omegaω GammaΓ DeltaΔ ThetaΘ \
    LambdaΛ PiΠ SigmaΣ PhiΦ PsiΨ OmegaΩ infty∞ partial∂ nabla∇ hbarℏħ ellℓ emptyset∅ square□◻ \
    dots…⋯ ldots… cdots⋯… prime′ angle∠ triangle△";
const OPERATORS: &str = "times× cdot·⋅ div÷ pm± mp∓ approx≈ le≤ leq≤ ge≥ geq≥ ne≠ neq≠ equiv≡ sim∼~ \
    propto∝ ll≪ gg≫ in∈ notin∉ subset⊂ subseteq⊆ cup∪ cap∩ setminus∖ to→ rightarrow→ leftarrow← \
    Rightarrow⇒ implies⇒⟹ iff⇔⟺ Leftrightarrow⇔ leftrightarrow↔ rightleftharpoons⇌ mapsto↦ forall∀ \
    exists∃ land∧ wedge∧ lor∨ vee∨ neg¬ mid|∣ circ∘ oplus⊕ otimes⊗ perp⊥ sum∑Σ prod∏Π int∫ \
    langle⟨ rangle⟩ lfloor⌊ rfloor⌋ lceil⌈ rceil⌉ Longleftarrow⇐⟸ nleq≰ ngeq≱ nless≮ ngtr≯ \
    nsubseteq⊈";
const ACCENTS: &str = "dot\u{307} ddot\u{308} hat\u{302} tilde\u{303} bar\u{304}\u{305} \
    overline\u{304}\u{305} vec\u{20D7} overrightarrow\u{20D7}";
const FUNCTIONS: &str =
    "sin cos tan cot sec arcsin arccos arctan ln log exp min max lim det gcd mod bmod";

fn forms<'a>(table: &'a str, name: &str) -> Option<&'a str> {
    let mut forms = table.split(' ').filter_map(|it| it.strip_prefix(name));
    forms.find(|it| !it.starts_with(|c: char| c.is_ascii_alphabetic()))
}

fn look_up(table: &str, name: &str) -> Option<Pattern> {
    Some(any(forms(table, name)?.chars().map(text)))
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Operand,
    Number,
    /// A function's name or the `d` of a derivative, which makes one operand with the next.
    Prefix,
    Times,
    /// `/` or `÷`.
    Over,
    Operator,
    Open,
    Close,
    Fraction,
    /// A sum in a frame.
    Boxed,
    Minus,
    /// Several words or units.
    Words,
}

type Term = (Role, Pattern);

/// `None` if the formula has a command that is not known here. Only its source will do then.
pub fn unicode(latex: &str) -> Option<Pattern> {
    Some(join(&terms(&mut { latex })?))
}

/// A fraction needs parentheses wherever a neighbour could be read as part of it.
fn join(terms: &[Term]) -> Pattern {
    use Role::*;
    all(terms.iter().enumerate().map(|(at, (role, pattern))| {
        let before = at.checked_sub(1).map(|at| terms[at].0);
        match (role, before, terms.get(at + 1).map(|it| it.0)) {
            (Fraction | Boxed, Some(Over | Prefix), _)
            | (Words, Some(Over), _)
            | (Boxed, Some(Minus | Times | Number | Operand | Close), _)
            | (Boxed, _, Some(Times | Over | Operand | Number | Open))
            | (Fraction, _, Some(Operand | Number | Prefix | Open | Fraction)) => {
                enclosed(pattern.clone())
            }
            (Fraction, Some(Number), _) => {
                any([enclosed(pattern.clone()), all([text(" "), pattern.clone()])])
            }
            (Fraction | Boxed, ..) => grouped(pattern.clone(), true),
            _ => pattern.clone(),
        }
    }))
}

fn enclosed(pattern: Pattern) -> Pattern {
    all([text("("), pattern, text(")")])
}

fn grouped(pattern: Pattern, may_be_bare: bool) -> Pattern {
    let bare = may_be_bare.then(|| pattern.clone());
    any(bare.into_iter().chain([enclosed(pattern)]))
}

/// The roles outside brackets, where a pair of brackets with its content is `Open`.
fn outline(terms: &[Term]) -> Vec<Role> {
    let mut depth = 0;
    let roles = terms.iter().map(|it| it.0).filter(|&role| {
        let is_outside = depth == 0;
        depth += i32::from(role == Role::Open) - i32::from(role == Role::Close);
        is_outside
    });
    roles.collect()
}

fn has_operator(roles: &[Role]) -> bool {
    roles
        .iter()
        .any(|it| matches!(it, Role::Operator | Role::Minus | Role::Boxed))
}

/// What follows `/`, `^`, `_` or `√`: one operand, or else a group in parentheses.
fn operand(terms: &[Term]) -> Pattern {
    use Role::*;
    let is_one = matches!(
        outline(terms)[..],
        [Operand | Number | Prefix | Open]
            | [Prefix, Operand | Number | Prefix | Open]
            | [Operand, Open]
    );
    grouped(join(terms), is_one)
}

/// A superscript or a subscript, in small characters or after its mark.
pub fn script(mark: char, content: &str) -> Option<Pattern> {
    let terms = terms(&mut { content })?;
    let small = if mark == '^' { &RAISED } else { &LOWERED };
    // `x_ij` and `e^-x` are read as one script, but `e^2x` is not.
    let is_word = content.chars().all(char::is_alphabetic)
        || mark == '_' && content.chars().all(char::is_alphanumeric);
    Some(match content {
        r"\circ" => text("°"),
        r"\prime" | "*" => all([maybe(text(mark)), join(&terms)]),
        _ => any([
            Pattern::Script(small, Box::new(join(&terms))),
            all([text(mark), enclosed(join(&terms))]),
            all([
                text(mark),
                if is_word && mark == '_' {
                    join(&terms)
                } else {
                    operand(&terms)
                },
                Pattern::Edge,
            ]),
        ]),
    })
}

/// Takes a group in braces, a command or a character.
fn argument<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start();
    let mut depth = 0;
    let len = match text.chars().next()? {
        '{' => {
            1 + text.find(|c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                depth == 0
            })?
        }
        '\\' => match text[1..]
            .bytes()
            .take_while(u8::is_ascii_alphabetic)
            .count()
        {
            0 => 1 + text[1..].chars().next()?.len_utf8(),
            letters => 1 + letters,
        },
        c => c.len_utf8(),
    };
    *rest = &text[len..];
    Some(if text.starts_with('{') {
        &text[1..len - 1]
    } else {
        &text[..len]
    })
}

fn group(rest: &mut &str) -> Option<Vec<Term>> {
    terms(&mut argument(rest)?)
}

fn terms(rest: &mut &str) -> Option<Vec<Term>> {
    let mut terms: Vec<Term> = Vec::new();
    let mut in_bars = false;
    loop {
        *rest = rest.trim_start();
        if rest.is_empty() {
            return Some(terms);
        }
        if rest.starts_with('{') {
            let inner = group(rest)?;
            // A sum needs parentheses as a function's argument, and more needs them as a divisor.
            let is_sum = has_operator(&outline(&inner));
            match terms.last().map(|it| it.0) {
                Some(Role::Prefix) if is_sum => terms.push((Role::Operand, enclosed(join(&inner)))),
                Some(Role::Over) => terms.push((Role::Operand, operand(&inner))),
                _ => terms.extend(inner),
            }
            continue;
        }
        let digits = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = rest[..rest.len() - digits.len()].trim_end_matches('.');
        if !number.is_empty() {
            *rest = &rest[number.len()..];
            terms.push((Role::Number, text(number)));
            continue;
        }
        let token = argument(rest)?;
        let suffix = match token {
            // The model meant more than one character, and only the source shows how much.
            "^" | "_" if matches!(rest.as_bytes(), [b'(' | b'[', ..] | [b'-', b'0'..=b'9' | b'a'..=b'z', ..] | [b'0'..=b'9', b'.', b'0'..=b'9', ..]) =>
            {
                return None;
            }
            "^" | "_" => Some(script(token.chars().next()?, argument(rest)?)?),
            "'" => Some(one_of(&["'", "′"])),
            "!" | r"\%" => Some(text(token.trim_start_matches('\\'))),
            _ => None,
        };
        let term = match (suffix, token) {
            (Some(suffix), _) => match terms.pop() {
                Some((Role::Fraction | Role::Boxed, base)) => {
                    (Role::Operand, all([enclosed(base), suffix]))
                }
                Some((role, base)) => (role, all([base, suffix])),
                None => (Role::Operand, suffix),
            },
            (
                _,
                "&" | "~" | r"\," | r"\;" | r"\:" | r"\!" | r"\ " | r"\displaystyle" | r"\limits"
                | r"\rm" | r"\it",
            ) => continue,
            (
                _,
                r"\left" | r"\right" | r"\big" | r"\Big" | r"\bigl" | r"\bigr" | r"\Bigl"
                | r"\Bigr",
            ) => {
                *rest = rest.strip_prefix('.').unwrap_or(rest);
                continue;
            }
            (_, r"\boxed") => {
                let inner = group(rest)?;
                if !has_operator(&outline(&inner)) {
                    terms.extend(inner);
                    continue;
                }
                (Role::Boxed, join(&inner))
            }
            (_, r"\\" | r"\quad" | r"\qquad") => (Role::Operator, text(" ")),
            (_, "|") => {
                // A bar's partner is in the same brackets.
                let mut depth = 0;
                let mut inside = rest.chars().take_while(|&c| {
                    depth += i32::from(c == '(') - i32::from(c == ')');
                    depth >= 0
                });
                let has_partner = inside.any(|c| c == '|');
                let role = match in_bars {
                    true => Role::Close,
                    false if has_partner => Role::Open,
                    false if rest.contains(')') => Role::Operator,
                    false => Role::Close,
                };
                in_bars = role == Role::Open;
                (role, text("|"))
            }
            (_, "(" | "[" | r"\{") => (Role::Open, text(token.trim_start_matches('\\'))),
            (_, ")" | "]" | r"\}") => (Role::Close, text(token.trim_start_matches('\\'))),
            (_, r"\$" | r"\#" | r"\&" | r"\_") => (Role::Prefix, text(&token[1..])),
            (_, "-") => (Role::Minus, one_of(&["-", "−"])),
            (_, "*") => (Role::Times, one_of(&["*", "∗"])),
            (_, "/") => (Role::Over, text("/")),
            (_, "+" | "=" | "<" | ">" | "," | ";" | ":" | ".") => (Role::Operator, text(token)),
            (_, "d") => (Role::Prefix, text("d")),
            _ => match token.strip_prefix('\\') {
                Some(name) => command(name, rest)?,
                None => (Role::Operand, text(token)),
            },
        };
        terms.push(term);
    }
}

fn command(name: &str, rest: &mut &str) -> Option<Term> {
    use Role::*;
    Some(match name {
        "frac" | "dfrac" | "tfrac" => {
            let (above, below) = (group(rest)?, group(rest)?);
            let is_product = !has_operator(outline(&above).get(1..)?);
            (
                Fraction,
                all([
                    grouped(join(&above), is_product),
                    text("/"),
                    operand(&below),
                ]),
            )
        }
        "sqrt" => {
            let root = all([text("√"), operand(&group(rest)?)]);
            (
                Operand,
                any([all([root.clone(), Pattern::Edge]), enclosed(root)]),
            )
        }
        "binom" => (
            Operand,
            all([
                text("C("),
                join(&group(rest)?),
                text(","),
                join(&group(rest)?),
                text(")"),
            ]),
        ),
        "pmod" => (Operator, enclosed(all([text("mod "), join(&group(rest)?)]))),
        "ket" => (Operand, all([text("|"), join(&group(rest)?), text("⟩")])),
        "bra" => (Operand, all([text("⟨"), join(&group(rest)?), text("|")])),
        "mathrm" | "operatorname" | "mathit" => {
            let units = argument(rest)?
                .trim_start_matches([' ', '~'])
                .trim_start_matches(r"\,");
            let is_one = !units.contains([' ', '/', '~', ',']) && !units.contains(r"\cdot");
            (if is_one { Operand } else { Words }, unicode(units)?)
        }
        "xrightarrow" => (
            Operator,
            all([text("—"), enclosed(join(&group(rest)?)), text("→")]),
        ),
        "underline" => {
            let letters = argument(rest)?.chars();
            (Operand, all(letters.map(|c| text(format!("{c}\u{332}")))))
        }
        "text" | "textbf" | "textit" => {
            let words = argument(rest)?.replace('\\', "");
            // Words that stand apart, as a unit does, are no factor of a fraction before them.
            let role = match words.trim().contains([' ', '/']) {
                true => Words,
                false if words.contains(' ') => Times,
                false => Operand,
            };
            (role, text(words.trim()))
        }
        "mathbb" | "mathcal" | "mathbf" | "boldsymbol" | "bm" => {
            let letters = argument(rest)?;
            if let Some(greek) = letters.strip_prefix('\\') {
                let forms = forms(OPERANDS, greek)?.chars();
                return Some((Operand, any(forms.filter_map(|c| letter(name, c, true)))));
            }
            let is_vector = matches!(letters, "0" | "1");
            let letters = letters.chars().map(|c| letter(name, c, is_vector));
            (Operand, all(letters.collect::<Option<Vec<_>>>()?))
        }
        "begin" => {
            let kind = argument(rest)?;
            let body;
            (body, *rest) = rest.split_once(&format!("\\end{{{kind}}}"))?;
            let body = body.trim().trim_end_matches(r"\\");
            let table = || unicode(&body.replace(r"\\", ";").replace('&', ","));
            match kind.trim_end_matches('*') {
                "align" | "aligned" | "equation" | "gather" => (Operator, unicode(body)?),
                "matrix" | "pmatrix" | "bmatrix" => (
                    Operand,
                    all([one_of(&["[", "("]), table()?, one_of(&["]", ")"])]),
                ),
                "cases" => (Operand, all([text("{"), table()?, maybe(text("}"))])),
                _ => return None,
            }
        }
        "times" | "cdot" => (Times, look_up(OPERATORS, name)?),
        "div" => (Over, text("÷")),
        "partial" | "Delta" => (Prefix, look_up(OPERANDS, name)?),
        _ if FUNCTIONS.split(' ').any(|it| it == name) => {
            (Prefix, text(name.trim_start_matches('b')))
        }
        _ => match (look_up(ACCENTS, name), look_up(OPERANDS, name)) {
            (Some(accent), _) => (Operand, all([operand(&group(rest)?), accent])),
            (_, Some(symbol)) => (Operand, symbol),
            _ => (Operator, look_up(OPERATORS, name)?),
        },
    })
}

/// A letter in one of Unicode's mathematical alphabets. A digit is bold only in a vector.
fn letter(font: &str, c: char, is_vector: bool) -> Option<Pattern> {
    let (capital_a, exceptions) = match font {
        "mathbb" => (0x1D538, "Cℂ Hℍ Nℕ Pℙ Qℚ Rℝ Zℤ"),
        "mathcal" => (0x1D49C, "Bℬ Eℰ Fℱ Hℋ Iℐ Lℒ Mℳ Rℛ"),
        _ => (0x1D400, "ϕ𝛟 ∇𝛁"),
    };
    let is_bold = capital_a == 0x1D400;
    let styled = char::from_u32(match c {
        'A'..='Z' => capital_a + (c as u32 - 'A' as u32),
        'a'..='z' => capital_a + 26 + (c as u32 - 'a' as u32),
        'Α'..='Ω' if is_bold => 0x1D6A8 + (c as u32 - 'Α' as u32),
        'α'..='ω' if is_bold => 0x1D6C2 + (c as u32 - 'α' as u32),
        '0'..='9' if is_bold && is_vector => 0x1D7CE + (c as u32 - '0' as u32),
        _ => c as u32,
    })?;
    Some(look_up(exceptions, &c.to_string()).unwrap_or(text(styled)))
}
