//! Text that only looks like markup, and the HTML and references that are read.

use tower_reply::markup::{Format, escape};

use crate::maths::{assert_as_written, assert_shown};

#[test]
fn paths_and_patterns_keep_their_backslashes() {
    assert_as_written(&[
        r"Open C:\Users\ann\.ssh\config",
        r"Open C:\Program Files\.cache or D:\_old",
        r"See \\server\share\_docs\*.txt and .\bin\#1",
        r"Match ^\d+\.\d+\[\w\]\*$ or \. or f\(x\)",
        r"Match \((.*)\) or \[([^\]]+)\] or \(\d{3}\)",
        r"found = match('^(a)\((b)\)$', '$c$')",
        "Go to C:\\temp\\\nand run",
        r#"See \\nas, \\?\C:\a, C:\\temp, "\\n" or \\ alone"#,
        r"In %APPDATA%\_x, .\_build, ..\..\_a, ~\*, dir\*.txt or src\__init__.py",
        r"In C:\Program Files (x86)\_old",
        r"Match ^\[.+\]$ or \*\*(.+?)\*\* or \$[0-9]+",
        r"¯\_(ツ)_/¯",
        "curl -s \\\n  -o out",
    ]);
}

#[test]
fn a_path_in_bold_may_end_with_a_backslash() {
    assert_eq!(
        Format::telegram().render(r"In **C:\dir\** it is"),
        r"In <b>C:\dir\</b> it is"
    );
}

#[test]
fn dashes_below_several_lines_are_a_rule() {
    let shown = Format::telegram().render("SELECT a\n  FROM b\n---");
    assert_eq!(shown.replace("\n\n", "\n"), "SELECT a\n  FROM b\n———");
    assert_eq!(Format::telegram().render("Title\n---"), "<b>Title</b>");
}

#[test]
fn escapes_are_still_read() {
    assert_shown(&[
        (r"\*a\* b\_c \_\_\_ 5\% \# \<br>", r"*a* b_c ___ 5% # <br>"),
        ("1\\. a\n2\\) b\n\\- c\\\nd", "1. a\n2) b\n- c\nd"),
        (r"total = 5 \* \$3", "total = 5 * $3"),
        ("R&amp;D", "R&D"),
    ]);
}

#[test]
fn names_and_patterns_keep_their_marks() {
    assert_as_written(&[
        "Define __init__ and __repr__, then call obj.__foo__ or __bar__().",
        "Pass *args, **kwargs on as f(*args, **kwargs).",
        "Set ***A, *B, *C:** first",
        "Use COUNT(*) or SUM(*), and '*' or '*'.",
        "Ignore *.py,*.js and **/*.ts or src/**/a and lib/**/b",
        "Try .*foo.* or /* a */ b /* c */",
        "So a * b * c, a[0]*b[1]*c, snake_case_name and {a}_{b}_{c}",
        "About 3%~5%, or (~6) and ~7~",
        "Define __copy__, __tablename__ or __APPLE__",
        "Use vector<std::string> at <host:port> or <user@host>",
        "Take char **argv; int* a, int* b",
        "So 体积=长*宽*高, and ширина*высота*2",
        "Date: __/__/____",
        "LIKE '%_a_%'",
        "So >_< and -_- and ^_^",
        "See https://e.org/*a*/b",
        "=IF(A1=\"*a*\", 1, 0)",
        "Use <br> to break, and <sup> and </sup> for powers",
        "Not ~~10~~ but 5",
        "Call handlers[name](event) with m[i][j]",
    ]);
}

#[test]
fn emphasis_is_still_read() {
    assert_eq!(
        Format::telegram()
            .render("__Note__ (*a*) \"*b*\" **.env** **/users** *...c* ~~d~~ ***e***"),
        "<b>Note</b> (<i>a</i>) \"<i>b</i>\" <b>.env</b> <b>/users</b> <i>...c</i> <s>d</s> <i><b>e</b></i>"
    );
}

#[test]
fn unfenced_code_is_as_written() {
    assert_as_written(&[
        "if __name__ == \"__main__\":\n    main()",
        "class A:\n    def a(self):\n        pass\n\n    def b(self):\n        pass",
        "# Read it\n# twice\nrows = read(\"a\\\\b\\\"\", _x_)\n-----",
        "/**\n * Adds.\n */\nint f(int *a, int* b) {\n\treturn 1;\n}",
        "<p>\n  <b>&nbsp;</b>\n</p>\n<br>\n<p>a<br>&amp;</p>",
        ">>> print(1)\n1",
        "# Say it\nprint \"a\";\n\n# Name them\nmy ($a, $b);",
        "\\\na",
        "# Install it\npip install a",
        "total = a\n  + b\n  + c",
        "page = `\n  <p>\n`;",
        "  \"a\": \"b\\\"c\",",
    ]);
    let code = "if __name__ == \"__main__\":\n    main()";
    assert_eq!(Format::telegram().render(code), code);
    assert_shown(&[("let a = `b ${c}`;", "let a = `b ${c}`;")]);
}

#[test]
fn indentation_counts_from_the_container() {
    assert_shown(&[
        ("• a\n  – b\n\n  c", "• a\n  – b\n\n  c"),
        ("1. a\n   b\n     c\nd", "1. a\n   b\n     c\nd"),
        ("> a\n>   b\n> c", "> a\n>   b\n> c"),
        (" Hello", "Hello"),
        ("Run:\n\n    ls", "Run:\n\nls"),
    ]);
    assert_eq!(Format::whatsapp().render("**a\n  b**"), "*a*\n*b*");
}

#[test]
fn escaped_code_renders_as_itself() {
    for text in [
        r#"print("a*b\\", $c, $d)"#,
        r"C:*.txt",
        r"C:\a\.b",
        "a = &amp; _b_",
        r"\\nas \ dir*.txt %A%_ ^[a]",
        "f() {\n  *a* `b`\n}",
        "a: *b*\nc:\n- [d]",
    ] {
        assert_eq!(Format::plain().render(&escape(text)), text);
    }
}

#[test]
fn breaks_and_scripts_are_rendered() {
    assert_shown(&[
        ("a<br>b <BR /> c<br>\nd<br><br>e<br>", "a\nb\nc\nd\n\ne"),
        ("a\n\n<br>\n\nb", "a\n\nb"),
        (
            "H<sub>2</sub>O, x<sup>n+1</sup>, A<sup>®</sup>",
            "H₂O, xⁿ⁺¹, A®",
        ),
        (
            "K<sub>f</sub> e<sup>iπ</sup> a<sup>[1]</sup>",
            "K_f e^(iπ) a[1]",
        ),
        ("x<sup>*a* + b</sup>", "x^(a + b)"),
        (
            "`<br>`, the <br> tag, <sub>a <b>c</b>",
            "<br>, the <br> tag, <sub>a <b>c</b>",
        ),
    ]);
    let table = Format::plain().render("| a | b |\n|-|-|\n| desk<br>bath | c |");
    assert!(
        table.contains("desk") && !table.contains("deskbath") && !table.contains("<br>"),
        "{table}"
    );
}

#[test]
fn references_are_readable_in_any_message() {
    assert_shown(&[
        (
            "See [docs][1].\n\n[1]: https://e.com",
            "See docs [1].\n\n[1] https://e.com",
        ),
        ("See [the **docs**][2].", "See the docs [2]."),
        (
            "[Docs][d] [d][]\n\n[D]: <https://e.com>",
            "Docs [d] [d]\n\n[D] https://e.com",
        ),
        (
            "So[^1] and[^n].\n\n[^n]: A note.",
            "So[1] and[n].\n\n[n] A note.",
        ),
    ]);
    assert_as_written(&["As in [1][2], a[i][0], [a-z][0-9], [^0-9] and [Name]: Ann"]);
}

#[test]
fn markers_nested_too_deep_are_text() {
    assert_shown(&[(&format!("{}a", ">".repeat(34)), "> >>a")]);
    assert_shown(&[(&"- ".repeat(40), "---")]);
}

#[test]
fn an_unfenced_listing_is_as_written() {
    let listings = [
        "services:\n  web:\n    ports:\n      - \"80:80\"\n  # Data\n  db:\n    - A=*x*",
        "---\n- name: A\n  tasks:\n    - name: B\n\n- name: C\n  hosts: all",
        "steps:\n- uses: a\n- run: |\n    make *all*",
        "fruits:\n  - a\n  - b",
        "Resources:\n  Bucket:\n    Tags:\n    - Key: a",
        "#!/bin/sh\n\n# Loop\nfor f in a; do\n  echo `date`\ndone",
        "SELECT *\nFROM a\nWHERE b = '_c_'\n  AND `d e` = 1;",
        "FROM python:3\n# Install\nRUN pip install *a*",
        "{\n  \"a\": \"b\\\"c\"\n}",
        "(define (f *x*)\n  (* *x* 2))",
        "@@ -1 +1 @@\n- old\n- older",
        "\\documentclass{a}\n\\begin{document}\n5\\% $x^2$ \\\\\n``a'' ``b''\n\\end{document}",
        "$$\na = \\pi \\\\\n\nb = 2 \\% \\! x\n$$",
        "|-- a\n|   `-- b\n`-- c",
    ];
    assert_as_written(&listings);
    for listing in listings {
        let shown = Format::plain().render(&format!("{listing}\n\n# Notes\n\n- It is *so*."));
        assert_eq!(shown, format!("{listing}\n\nNotes\n\n• It is so."));
    }
}

#[test]
fn a_list_that_resembles_code_is_a_list() {
    assert_shown(&[
        ("where:\n- x: *a*\n- y: b", "where:\n• x: a\n• y: b"),
        ("Steps:\n  - a: b", "Steps:\n  • a: b"),
        ("- name: a\n- age: b", "• name: a\n• age: b"),
        ("```\nf() {\n```\n  - *a*", "f() {\n  • a"),
        ("+ a\n+ b", "• a\n• b"),
    ]);
}

#[test]
fn a_sign_is_no_marker() {
    assert_as_written(&[
        "+ fast\n+ cheap\n- ugly",
        "  123\n+ 456\n-----\n  579",
        "  12\n* 34\n----",
        "* * * * * /bin/backup",
        "*\n**\n***",
        "# of items: 5",
    ]);
    assert_eq!(Format::telegram().render(">= 5\n>50%"), "&gt;= 5\n&gt;50%");
}

#[test]
fn all_parts_of_a_listing_look_alike() {
    let page = "<html>\n  <script>\n    a();\n\n    b();\n\n      c();\n  </script>\n</html>";
    assert_eq!(Format::whatsapp().render(page), page);
}

#[test]
fn prose_that_starts_like_code_is_prose() {
    assert_shown(&[
        (
            "# Title\nx = 5 is the answer",
            "Title\n\nx = 5 is the answer",
        ),
        ("f(x) = 2x where *x* is real", "f(x) = 2x where x is real"),
        ("git is *really* useful", "git is really useful"),
        ("Note(s) about _this_ (ok)", "Note(s) about this (ok)"),
    ]);
    assert_as_written(&["# Set\nx = *a* # the answer", "# Test\nx = a is None"]);
}

#[test]
fn bold_needs_no_space_after_its_colon() {
    assert_eq!(
        Format::telegram().render("**Step 1:**Do it:**now**"),
        "<b>Step 1:</b>Do it:<b>now</b>"
    );
}

#[test]
fn only_discord_needs_escapes_in_an_address_without_a_scheme() {
    assert_as_written(&["www.e.org/_a_/b"]);
    assert_eq!(
        Format::discord().render("www.e.org/_a_/b https://e.org/?a[]=_b_c"),
        r"www.e.org/\_a\_/b https://e.org/?a[]=_b_c"
    );
}

#[test]
fn an_indented_list_with_bold_text_is_no_code() {
    assert_shown(&[
        (
            "A\n\n    * b **c**\n        * $x^2$\n\nD",
            "A\n\n• b c\n  • x²\n\nD",
        ),
        ("A\n\n    - \"**/*.ts\"", "A\n\n- \"**/*.ts\""),
        ("```\nZ\n\nA\n\n    * **c**\n```", "Z\n\nA\n\n    * **c**"),
    ]);
}
