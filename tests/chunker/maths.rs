//! Formulas, and dollars and brackets that are none.

use tower_reply::markup::{Format, escape};

/// Checks each input's rendering as plain text.
#[track_caller]
pub fn assert_shown(cases: &[(&str, &str)]) {
    let shown = cases
        .iter()
        .map(|&(markdown, expected)| (markdown, Format::plain().render(markdown), expected));
    let wrong: Vec<_> = shown
        .filter(|(_, shown, expected)| shown != expected)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[track_caller]
pub fn assert_as_written(texts: &[&str]) {
    assert_shown(&texts.iter().map(|&text| (text, text)).collect::<Vec<_>>());
}

#[track_caller]
fn assert_converts(cases: &[(&str, &str)]) {
    let formulas: Vec<_> = cases
        .iter()
        .map(|(latex, _)| format!("\\({latex}\\)"))
        .collect();
    let cases = formulas
        .iter()
        .zip(cases)
        .map(|(formula, case)| (formula.as_str(), case.1));
    assert_shown(&cases.collect::<Vec<_>>());
}

#[test]
fn each_delimiter_is_read() {
    assert_shown(&[
        (
            r"Ice $\rightarrow$ water at \(T \ge 0\).",
            "Ice → water at T ≥ 0.",
        ),
        (r"$$a^2$$ and \[b_1\] and $ n + 1 $", "a² and b₁ and n + 1"),
        (
            "\\[\nOwns(ann, car)\n\\] \\[ Dog(x) \\]",
            "Owns(ann, car) Dog(x)",
        ),
        ("$$\nx\n=\ny\n$$", "x = y"),
        ("\\[\r\na\r\n- b\r\n+ c\r\n\\]", "a - b + c"),
        (
            "\\begin{align*}\na &= 1 \\\\\nb &= 2\n\\end{align*}",
            "a = 1\nb = 2",
        ),
        (
            r"H$_2$O, 5$\times$3, $\mu$m, the $n$th, $6$배",
            "H₂O, 5×3, μm, the nth, 6배",
        ),
        (
            r"$P(A | B)$ in $[0, 1)$, $n log n$, $2x$",
            "P(A | B) in [0, 1), n log n, 2x",
        ),
        (r"$a \times b $ and \[n!\]", "a × b and n!"),
        ("v<sub>f</sub>t", "v_f t"),
        (r"25$\ ^\circ$C", "25°C"),
        (r"3$\frac{1}{2}$ cups", "3 1/2 cups"),
        (r"It costs $5, so $x = 5$.", "It costs $5, so x = 5."),
    ]);
}

#[test]
fn formulas_are_found_in_every_container() {
    assert_shown(&[
        (
            "1. So:\n   \\[\n   a\n   - b\n   \\]\n2. $c^2$",
            "1. So:\n   a - b\n2. c²",
        ),
        ("> $$\n> a\n> > b\n> $$", "> a > b"),
        ("## On $\\pi$", "On π"),
    ]);
    let telegram = Format::telegram();
    assert_eq!(
        telegram.render(r"**\(a*b\)**を *$x_1$*"),
        "<b>a∗b</b>を <i>x₁</i>"
    );
    let table = telegram.render("| a | b |\n|-|-|\n| $|x|$ | $5 |\n| $6 | 7$ |");
    assert!(table.contains("|x| | $5\n$6  | 7$"), "{table}");
}

#[test]
fn code_and_addresses_hold_no_formula() {
    assert_shown(&[
        (r"`$x^2$` and $x^2$", "$x^2$ and x²"),
        (
            "- a\n  ```\n  $$\n    x^2\n  $$\n  ```",
            "• a\n$$\n  x^2\n$$",
        ),
        ("    \\(x\\)", r"\(x\)"),
        (r"[a](https://e.com/_\(b\))", "a (https://e.com/_(b))"),
        ("https://e.com/$a$/b", "https://e.com/$a$/b"),
    ]);
}

#[test]
fn common_latex_becomes_unicode() {
    assert_converts(&[
        (r"0.5\,n", "0.5 n"),
        (r"S = \{1,2\}", "S = {1,2}"),
        (r"\bar{x}_{i} + \bar{y}_{j}", "x\u{304}ᵢ + y\u{304}ⱼ"),
        (r"2\times 10^{-3} \text{ m/s}^2", "2 × 10⁻³ m/s²"),
        (r"\Delta t \approx 45^\circ", "Δt ≈ 45°"),
        (
            r"\forall x \in \mathbb{R}, \mathbf{v} \not= \mathcal{L}",
            "∀x ∈ ℝ, 𝐯 ≠ ℒ",
        ),
        (
            r"2\sin\theta + \log_2 n + \cos(x)",
            "2 sin θ + log₂ n + cos(x)",
        ),
        (r"\sum_{i=1}^{n} i", "∑ᵢ₌₁ⁿ i"),
        (r"\lim_{x \to 0} f'(x)", "lim_(x→0) f′(x)"),
        (r"a \equiv 1 \pmod{4}", "a ≡ 1 (mod 4)"),
        (r"\boxed{1{,}000\%}", "1,000%"),
        (
            r"\boldsymbol{\mu} \bm\Sigma \bm\phi = \mathbf{0}",
            "𝛍 𝚺 𝛟 = 𝟎",
        ),
        (r"\mathbf{10} + \mathbf{2\frac{1}{2}}", "10 + 2 1/2"),
        (r"25^\circ C, a \& b, x_b'", "25°C, a & b, x_b′"),
        (
            r"A \xrightarrow{k_1} B \nleq 5\,{\rm kg}",
            "A —(k₁)→ B ≰ 5 kg",
        ),
        (r"\underline{ab}", "a\u{332}b\u{332}"),
        (r"\begin{matrix} 1 \\ 2 \end{matrix}", "[1; 2]"),
        (
            r"\begin{pmatrix} 1 & 2 \\ 3 & 4 \\ \end{pmatrix}",
            "[1, 2; 3, 4]",
        ),
        (
            r"\begin{cases} 1, & x > 0 \\ 0 & \text{else} \end{cases}",
            "{1, x > 0; 0, else}",
        ),
    ]);
}

#[test]
fn grouping_is_kept() {
    assert_converts(&[
        (r"\frac{a+b}{c}", "(a+b)/c"),
        (r"\frac{a}{bc} + \frac{a}{dn}", "a/(bc) + a/(dn)"),
        (r"\frac{\partial L}{\partial \theta}", "∂L/∂θ"),
        (r"{x^2}^3", "(x²)³"),
        (r"\frac{(a)+(b)}{(c)(d)}", "((a)+(b))/((c)(d))"),
        (r"\frac12 x", "(1/2) x"),
        (r"a/\frac{b}{c}", "a/(b/c)"),
        (r"\frac{a}{b}^2", "(a/b)²"),
        (r"\frac{\frac{a}{b}}{\frac{c}{d}}", "(a/b)/(c/d)"),
        (r"\frac{a}{b}|x|", "(a/b)|x|"),
        (r"\left( \frac{dy}{dx} \right)^2", "(dy/dx)²"),
        (r"\frac{\text{net cost}}{n!}", "(net cost)/n!"),
        (r"2\frac{1}{2}", "2 1/2"),
        (r"3 \times 2\frac{1}{2}", "3 × (2 1/2)"),
        (r"\sin\frac{x}{2}", "sin (x/2)"),
        (
            r"\frac{-b \pm \sqrt{b^2 - 4ac}}{2a}",
            "(-b ± √(b² - 4ac))/(2a)",
        ),
        (
            r"\sqrt{2}x + \sqrt{2x} + 2\sqrt[n]{x}",
            "(√2)x + √(2x) + 2(ⁿ√x)",
        ),
        (
            r"{a+b}^2 + \mathbf{a+b}^2 + 2\boxed{a+b}",
            "(a+b)² + (𝐚+𝐛)² + 2(a+b)",
        ),
        (r"\left| \frac{a}{b} \right|", "|a/b|"),
        (r"e^{i\pi} + e^{x^2} + n^{2.5}", "e^(iπ) + e^(x²) + n^(2.5)"),
        (
            r"a/{b+c} + \sin{x+y} + \exp{-x}",
            "a/(b+c) + sin(x+y) + exp(-x)",
        ),
        (r"\frac{(a|b) + (c|d)}{2}", "((a|b) + (c|d))/2"),
        (r"P(A|B) = \frac{1}{2}|x|", "P(A|B) = (1/2)|x|"),
        (r"\overline{A}\overline{B}", "A\u{305} B\u{305}"),
        (r"2{}^{14}C + \lvert a\rvert", "2 ¹⁴C + |a|"),
        (r"\frac{1}{\mathrm{2a}}", "1/(2a)"),
        (r"5 - \boxed{x+1}", "5 - (x+1)"),
        (r"\boxed{x+1} \cdot 2 = \boxed{2x+2}", "(x+1) · 2 = 2x+2"),
        (r"1/\mathrm{mol\,K} + 1/\mathrm{kg}", "1/(mol K) + 1/kg"),
        (r"a \bmod \frac{b}{c}", "a mod (b/c)"),
        (r"\vec{AB} = \overrightarrow{v}", "(AB)\u{20D7} = v\u{20D7}"),
        (
            r"\begin{aligned} x &= 1 & y &= 2 \end{aligned}",
            "x = 1   y = 2",
        ),
        (r"v_fy + \binom{n}{k}", "v_f y + C(n, k)"),
    ]);
}

#[test]
fn anything_else_is_its_source_as_code() {
    let deep = format!(r"\({}x{}\)", "{".repeat(40), "}".repeat(40));
    for formula in [
        r"$\alpha + \underbrace{a*b*c}_{n}$",
        r"\(\hat{AB}\)",
        r"$\mathrm{a+b}^2$",
        r"$\xrightarrow[a]{b}$",
        r"\(\frac{a}\)",
        r"\(x^{2\)",
        r"$2^10$",
        r"$x^(n+1)$",
        r"$10^-3$",
        r"$x^0.5$",
        r"$FILE_NAME$",
        &deep,
    ] {
        assert_eq!(Format::plain().render(formula), formula);
        assert_eq!(
            Format::telegram().render(formula),
            format!("<code>{formula}</code>")
        );
    }
    let block = "\\[\n\\overset{a}{b}\n=\nc\n\\]";
    let shown = Format::telegram().render(&format!("So\n{block}\nholds."));
    assert_eq!(
        shown.replace("\n\n", "\n"),
        format!("So\n<pre>{block}</pre>\nholds.")
    );
}

#[test]
fn a_formula_does_not_read_as_markup() {
    for format in [Format::slack(), Format::whatsapp()] {
        assert_eq!(format.render("$a*b*c$"), "a∗b∗c");
        assert_eq!(format.render(r"$(a)_b + (c)_{d,e}$"), "`(a)_b + (c)_(d,e)`");
    }
    assert_eq!(Format::whatsapp().render(r"\(> 0\)"), "`> 0`");
    assert_eq!(Format::telegram().render("$a<b$"), "a&lt;b");
}

#[test]
fn prices_and_variables_stay() {
    assert_as_written(&[
        "It costs $5 to $10.",
        "$5-$10, $5/$6, or $5 or 6$",
        "5$ or 6$, 5 $ or 6 $, $ 5 + $ 6",
        "US$5 and AU$ or NZ$",
        "Cost ($) and price ($)",
        "价格是$5，而不是6$。",
        "Cheap ($), fair ($$), dear ($$$), or $$ and up to $$",
        "echo $HOME and $PATH",
        "echo $a$b ${c}${d} $(e)$(f) $g/$h \"$i\"$j $$ $? $@",
        "$this->a = $_GET[$b] . $c;",
        "=SUM($A$1:$B$2, $C:$C, D$1:D$9)",
        "df$a + df$b",
        "Pay $50 + tax, or 45$ cash.",
        "It costs $5 or more and then x = 6$ ok",
    ]);
    assert_shown(&[(r"\$x\$ is \$5", "$x$ is $5")]);
}

#[test]
fn escaped_brackets_are_brackets() {
    assert_shown(&[(
        r"\[1\] \[Your name\] \[file\_name\]",
        "[1] [Your name] [file_name]",
    )]);
}

#[test]
fn an_unclosed_formula_is_text() {
    assert_as_written(&[
        "\\(a + \\frac{b}{c}\n\nd\\)",
        "$$ a\n\nb $$",
        "\\[\na\n\nb\n\\]",
    ]);
}

#[test]
fn escaped_text_holds_no_formula() {
    for text in [
        "$x$ $$y$$",
        "[a=b] [ c ]",
        "[\nx^2\n]",
        r"\(a\) \[b^2\] \begin{align}c\end{align}",
    ] {
        assert_eq!(Format::plain().render(&escape(text)), text);
    }
}

#[test]
fn openers_without_end_stay_as_they_are() {
    for opener in ["$", "$1 ", "\\(", "\\({", "<sub>", "\\begin{align}"] {
        let text = opener.repeat(30_000 / opener.len()) + "a";
        assert!(Format::plain().render(&text) == text, "{opener}");
    }
}

#[test]
fn markdown_passes_through() {
    let text = r"$\pi$ and \(x^2\)<br>";
    assert_eq!(Format::markdown().render(text), text);
}
