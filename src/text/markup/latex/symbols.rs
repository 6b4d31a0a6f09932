//! What LaTeX's names stand for in Unicode.

use std::{collections::HashMap, sync::LazyLock};

use super::atom::Class;

pub(super) const UNDERLINE: char = '\u{332}';
pub(super) const ARROW: char = '\u{20D7}';

/// Names, each with its symbol after a colon. A name alone stands for itself.
const SYMBOLS: [(Class, &str); 8] = [
    (
        Class::Operand,
        "alpha:α beta:β gamma:γ delta:δ epsilon:ε varepsilon:ε zeta:ζ eta:η theta:θ vartheta:ϑ \
         iota:ι kappa:κ lambda:λ mu:μ nu:ν xi:ξ pi:π varpi:ϖ rho:ρ varrho:ϱ sigma:σ varsigma:ς \
         tau:τ upsilon:υ phi:ϕ varphi:φ chi:χ psi:ψ omega:ω Gamma:Γ Delta:Δ Theta:Θ Lambda:Λ Xi:Ξ \
         Pi:Π Sigma:Σ Upsilon:Υ Phi:Φ Psi:Ψ Omega:Ω infty:∞ partial:∂ nabla:∇ hbar:ℏ ell:ℓ Re:ℜ \
         Im:ℑ aleph:ℵ emptyset:∅ varnothing:∅ forall:∀ exists:∃ nexists:∄ neg:¬ lnot:¬ angle:∠ \
         triangle:△ square:□ Box:□ blacksquare:■ Diamond:◇ checkmark:✓ top:⊤ bot:⊥ prime:′ \
         dagger:† degree:° euro:€ pounds:£ %:% $:$ #:# &:& _:_",
    ),
    (
        Class::Infix,
        "times:× cdot:· div:÷ pm:± mp:∓ ast:∗ star:⋆ circ:∘ bullet:• oplus:⊕ ominus:⊖ otimes:⊗ \
         odot:⊙ cup:∪ cap:∩ sqcup:⊔ setminus:∖ backslash:∖ land:∧ wedge:∧ lor:∨ vee:∨ le:≤ leq:≤ \
         leqslant:≤ ge:≥ geq:≥ geqslant:≥ lt:< gt:> ne:≠ neq:≠ ll:≪ gg:≫ lesssim:≲ gtrsim:≳ \
         approx:≈ sim:∼ simeq:≃ cong:≅ equiv:≡ propto:∝ triangleq:≜ coloneqq:≔ prec:≺ succ:≻ \
         preceq:⪯ succeq:⪰ in:∈ notin:∉ ni:∋ subset:⊂ subseteq:⊆ subsetneq:⊊ supset:⊃ supseteq:⊇ \
         mid:∣ nmid:∤ parallel:∥ perp:⊥ vdash:⊢ models:⊨ to:→ rightarrow:→ longrightarrow:→ gets:← \
         leftarrow:← longleftarrow:← leftrightarrow:↔ longleftrightarrow:↔ Rightarrow:⇒ \
         Longrightarrow:⇒ implies:⇒ Leftarrow:⇐ impliedby:⇐ Leftrightarrow:⇔ Longleftrightarrow:⇔ \
         iff:⇔ mapsto:↦ longmapsto:↦ hookrightarrow:↪ rightleftharpoons:⇌ uparrow:↑ downarrow:↓ \
         Longleftarrow:⇐ nleq:≰ ngeq:≱ nless:≮ ngtr:≯ nsubseteq:⊈ therefore:∴ \
         because:∵ mod bmod:mod",
    ),
    (
        Class::Sign,
        "ldots:… dots:… dotsc:… cdots:⋯ dotsb:⋯ vdots:⋮ ddots:⋱ colon::",
    ),
    (
        Class::Function,
        "sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh coth log ln lg exp lim limsup \
         liminf max min sup inf arg argmax argmin det dim ker deg gcd lcm hom Pr",
    ),
    (
        Class::Large,
        "sum:∑ prod:∏ int:∫ iint:∬ iiint:∭ oint:∮ bigcup:⋃ bigcap:⋂ bigoplus:⨁ bigotimes:⨂ \
         bigvee:⋁ bigwedge:⋀",
    ),
    (
        Class::Open,
        "{:{ lbrace:{ lbrack:[ langle:⟨ lfloor:⌊ lceil:⌈ lvert:| lVert:‖",
    ),
    (
        Class::Close,
        "}:} rbrace:} rbrack:] rangle:⟩ rfloor:⌋ rceil:⌉ rvert:| rVert:‖",
    ),
    (Class::Bar, "vert:| Vert:‖ |:‖"),
];

/// The characters that have a raised or a lowered form, and those forms.
const RAISED: [&str; 2] = [
    "0123456789+-−=()abcdefghijklmnoprstuvwxyzT⊤",
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᵀᵀ",
];
const LOWERED: [&str; 2] = [
    "0123456789+-−=()aehijklmnoprstuvx",
    "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ",
];

pub(super) fn symbol(name: &str) -> Option<(Class, &'static str)> {
    static BY_NAME: LazyLock<HashMap<&str, (Class, &str)>> = LazyLock::new(|| {
        let entries = SYMBOLS.iter().flat_map(|&(class, entries)| {
            entries.split(' ').map(move |entry| {
                let (name, symbol) = entry.split_once(':').unwrap_or((entry, entry));
                (name, (class, symbol))
            })
        });
        entries.collect()
    });
    BY_NAME.get(name).copied()
}

/// The combining character for an accent.
pub(super) fn accent(name: &str) -> Option<char> {
    Some(match name {
        "hat" | "widehat" => '\u{302}',
        "tilde" | "widetilde" => '\u{303}',
        "bar" => '\u{304}',
        "overline" => '\u{305}',
        "dot" => '\u{307}',
        "ddot" => '\u{308}',
        "underline" => UNDERLINE,
        "vec" | "overrightarrow" => ARROW,
        _ => return None,
    })
}

/// The symbol that `\not` makes of `symbol`.
pub(super) fn negated(symbol: &str) -> Option<char> {
    let mut pairs = "=∈≡⊂⊆∣∃<>≤≥≈∼⇒".chars().zip("≠∉≢⊄⊈∤∄≮≯≰≱≉≁⇏".chars());
    let (_, negated) = pairs.find(|(plain, _)| symbol.chars().eq([*plain]))?;
    Some(negated)
}

/// `text` as a superscript if `mark` is `^`, and otherwise as a subscript.
///
/// Where Unicode lacks a character, the mark is written out, as in `e^(iπ)`.
pub(in crate::text::markup) fn script(mark: char, text: &str) -> String {
    let [plain, shifted] = if mark == '^' { RAISED } else { LOWERED };
    let shift = |c| match c {
        '′' | '°' | '†' | '‡' | '®' | '™' | '©' if mark == '^' => Some(c),
        _ => Some(
            plain
                .chars()
                .zip(shifted.chars())
                .find(|pair| pair.0 == c)?
                .1,
        ),
    };
    match text.chars().map(shift).collect() {
        Some(shifted) => shifted,
        None if text.chars().nth(1).is_none() => format!("{mark}{text}"),
        None => format!("{mark}({text})"),
    }
}

/// An alphabet in which a letter means something else than it does in plain type.
#[derive(Clone, Copy)]
pub(super) enum Alphabet {
    Bold,
    Blackboard,
    Calligraphic,
    Fraktur,
}

impl Alphabet {
    pub(super) fn letter(self, c: char) -> char {
        // Unicode had some of the letters before it had the alphabets, which have gaps for them.
        let (first, older, forms) = match self {
            Self::Bold => (
                '𝐀',
                "∇∂ϑϕϱϖ",
                "\u{1D6C1}\u{1D6DB}\u{1D6DD}\u{1D6DF}\u{1D6E0}\u{1D6E1}",
            ),
            Self::Blackboard => ('𝔸', "CHNPQRZ1", "ℂℍℕℙℚℝℤ𝟙"),
            Self::Calligraphic => ('𝒜', "BEFHILMRego", "ℬℰℱℋℐℒℳℛℯℊℴ"),
            Self::Fraktur => ('𝔄', "CHIRZ", "ℭℌℑℜℨ"),
        };
        let is_bold = matches!(self, Self::Bold);
        let (first, index) = match (older.chars().position(|it| it == c), c) {
            (Some(at), _) => return forms.chars().nth(at).unwrap_or(c),
            (_, 'A'..='Z') => (first, u32::from(c) - u32::from('A')),
            (_, 'a'..='z') => (first, u32::from(c) - u32::from('a') + 26),
            (_, 'Α'..='Ω') if is_bold => ('\u{1D6A8}', u32::from(c) - u32::from('Α')),
            (_, 'α'..='ω') if is_bold => ('\u{1D6C2}', u32::from(c) - u32::from('α')),
            _ => return c,
        };
        char::from_u32(u32::from(first) + index).unwrap_or(c)
    }
}
