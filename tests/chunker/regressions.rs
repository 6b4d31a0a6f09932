//! Texts that fuzzing and long runs of the property tests once found a fault with.

use tower_reply::{
    chunker::{ChunkMode, ChunkOptions, Chunker, Piece},
    markup::Format,
};

use crate::{
    judge::{check, check_bounds},
    setup::{Channel, Setup, drain},
};

#[test]
fn each_keeps_its_meaning_at_any_limit() {
    for text in [
        // Above a table, a backslash breaks no line.
        "one two three four five\\\n|a|b|\n|-|-|\n|1|2|",
        "one two\nthree four five\\\n|six seven eight|nine ten|\n-|-\n",
        // The rest of a heading is a paragraph, which a list cannot interrupt.
        "> - a\n>   #### one two three four five six seven eight\n>   6. m\n>\n>          n",
        // A link holds no link, but an image may.
        "[[one two three four five six seven](u) eight](v) nine",
        "![[[foo](uri1)](uri2)](uri3) and some more words",
        "[![one two three four five six seven](m.jpg)](/u)",
        // A backslash must not escape an added mark.
        "[one two three four five six\\\nseven eight nine ten](u)",
        // A lazy line is a paragraph only for as long as it looks like one.
        "- one\n````two three four five six seven eight nine `ten",
        ">* one two three four five six\r\n        >1. seven eight nine ten eleven twelve",
        "> one two three four `five six\nseven eight nine\n    12) ten eleven twelve`",
        // So far indented, a line is no header, even where it comes first.
        "one two three four five six seven\n\t|a|\n|-|\n|b|",
        // An indented marker ends a table.
        "|one|two|\n|-|-|\n|three four|five six|\n\t# seven",
        // Half a run of backticks could end a code span.
        "``aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa``````aaaaaaaaaaaaaaa``",
        // An address holds no space, so this is a code span.
        "aaa[a](aaaa(a(aaa`aaaaaaaa aaaaa)a)a)aaa`",
        // Stray backticks must not pair up, before a cut or after it.
        "`🏽\\```\n👍🏽](u)\n*[[**```~~  **``",
        "[[a] one two three four five six seven](`eight`) nine",
        // A line with a pipe must not become a header by coming first.
        "]2) \n*_|==1. ````\n-|-\n)two words_",
        "one two three four five six seven eight nine ten eleven | b\n-|-\n`c|d`",
        "one two three four five six seven eight nine\n[||\n-|-\n--",
        // A backslash at the end of a header or a row breaks no line.
        "== |字。a\\  \n-|-\na\r\n!)\t==](]]\r\n==<a",
        "---| 👍🏽)~~~)![\n-|-\n~ words**\t*\\\n(",
        // A link binds tighter than emphasis, and an address that never ends makes none.
        "*![* o words    End. <12) <  ](u)",
        "[one two three four five six seven]( ](u)",
        // In an autolink a backslash is text.
        "<ab:one\\!two\\!three\\!four\\!five\\!six\\!seven>",
        // A blank line stays, though the line below it has to be cut.
        "```\none two three four five\n\none two three four five six seven\n```",
        // Without its line break, this would be a heading.
        "`word![\n#\\\r\n==1nd. [a<word~~~|-||",
        // Rows without their header must not make a link or a code span across cells.
        "d. ](u)|(u)\\\\\n-|-\n|<ab:|==](|-|>-",
        "` - |aord>~~~>\n-|-\n#[>< `[(\\~~éa`\n]()",
        // Half a pair of brackets would take the address.
        "![one two three four five ![six seven eight nine] ten](u)",
        // Without its tab, this would be a table.
        "[|>\n-|-\t",
        // A lone CR and an added LF are two line endings.
        "```\r\r",
        // An autolink is not cut short by the end of the buffer.
        "[foo<https://example.com/?search=](uri)>",
        "~~~\naaa\n\n~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~",
        // Marks that an earlier piece left open still take their closers.
        "*one two three four five six seven eight nine ten eleven twelve thirteen ~~a* b~~",
        "**one two three four five six seven*-eight nine**a*",
        "****one two three four five six seven\na**b [c*d*e]",
        // The same marks must be shown in the same places.
        "**one two three four five six *seven eight nine ten[**<",
        "a*one two three four five six**<a@b> a*",
        // However long a run is, what follows it decides whether it closes.
        "one two €_€__________________________________________________________________________a",
        // A closer may yet turn out to be in a label.
        "*`one two three four five six seven eight nine ten eleven`[*]()",
        // Tildes that close nothing hide the earlier ones, and one closes after an escaped one.
        "~~one two three four five six seven~) eight~~",
        "~one two three four five\na*six seven eight\\~~nine*ten",
        // A mark after the `>` of a quotation starts its line.
        ">one two three four [a**five six\n>**~seven eight nine ten](u)",
        // A header that ends in a backslash starts a paragraph.
        "one`two three four\n|`five six seven\\\n|-|",
        // A line must not become a table's second by gaining or losing a margin.
        ">one two three four five six seven\n>\n>|a\n|-",
        ">one two three four five six seven\n-  \n  |eight nine ten\n- |",
        "> one two three four five\n>\n> |a\n> \t |-",
        // A lazy line that looks like a header leaves its containers.
        ">one two three four five\n|six seven\n>|-",
        ">one two three four five`\n|`\n>|-",
        "- one two three four five\n|a\n  -|\n\n\tsix",
        // An indented line that starts with backticks may yet be a row.
        "one|a\n-|-\ntwo three four five\n    ```six`",
        // The last pipe of a row is no reason for another piece.
        "one two three|a\n-|-\nfour five six seven|\n\na|a\n-|-",
        // A long run of marks needs the other kind of fence, and so does the blank line below it.
        "```\na ```````````````\n    \n```\n\na",
        // Invisible code makes no piece.
        "~~~one two three four five six\n\u{200B}seven eight nine ten eleven twelve\u{200B}\na",
    ] {
        for limit in 20..64 {
            for choice in [0, 17, 35] {
                check(&Setup::varied(Channel::Markdown, limit, choice), text);
            }
        }
    }
}

#[test]
fn a_cut_among_list_markers_loses_none() {
    for channel in Channel::ALL {
        for text in ["- 12) *", "* > 12)"] {
            check(&Setup::varied(channel, 9, 0), &format!("- > {text}"));
        }
    }
    check(&Setup::whole(7), "|```` ````\n-|\n`\n`");
    for text in [" 1. \t\ta", " 1. \t\t\x0b", "123456789. ```\n           a"] {
        check(&Setup::whole(6), text);
    }
}

#[test]
fn marks_far_apart_do_not_pair_up_in_a_piece() {
    check(
        &Setup::varied(Channel::Telegram, 9, 32),
        "_______a___€aa__€__a",
    );
}

#[test]
fn an_empty_quotation_makes_no_empty_tag() {
    assert_eq!(Channel::Telegram.format().render("a\n>\n\nb"), "a\n\nb");
}

#[test]
fn an_endless_row_fills_its_messages() {
    let too_long_to_repeat = format!("| {} | b |\n|-|-|\n", "a".repeat(900));
    for header in ["| a | b |\n|-|-|\n", &too_long_to_repeat] {
        for cell in ["`a| ", "`a|", "a | "] {
            let text = header.to_owned() + &cell.repeat(2_000);
            let pieces = check_bounds(&Setup::whole(1_000), &text);
            assert!(pieces.len() < 20, "{} pieces of {cell:?}", pieces.len());
        }
    }
}

#[test]
fn invisible_characters_alone_make_no_piece() {
    for channel in Channel::ALL {
        let setup = Setup {
            channel,
            mode: ChunkMode::Newline,
            ..Setup::whole(100)
        };
        assert_eq!(check(&setup, "\u{200B}"), []);
        let pieces = check(&setup, "a\n\n\u{FEFF} \u{2060}\n\nb\n\n\u{200E}\n");
        let texts: Vec<_> = pieces.iter().map(Piece::text).collect();
        assert_eq!(texts, ["a", "b"]);
    }
}

#[test]
fn a_line_break_after_a_wide_space_makes_no_piece() {
    for channel in Channel::ALL {
        let setup = Setup::varied(channel, 20, 0);
        check(&setup, "\u{3000}\\\nword word word word");
    }
}

#[test]
fn entities_for_blanks_make_no_piece() {
    for channel in &Channel::ALL[1..] {
        let setup = Setup {
            channel: *channel,
            mode: ChunkMode::Newline,
            ..Setup::whole(100)
        };
        let pieces = check(&setup, "a\n\n&#x200B;\n\nb\n\n&nbsp; &nbsp;\n");
        let texts: Vec<_> = pieces.iter().map(Piece::text).collect();
        assert_eq!(texts, ["a", "b"]);
        check_bounds(&setup, "# &#8203;\n\n**\u{200B}**\n\n```\n\u{2060}\n```");
    }
}

#[test]
fn what_is_rendered_does_not_grow_with_the_cells_of_a_row() {
    let format = Format::markdown().with_limit(100).with_renderer(|piece| {
        assert!(piece.len() < 1000, "{} bytes were rendered", piece.len());
        piece.to_owned()
    });
    let mut chunker = Chunker::whole(format, &ChunkOptions::default()).unwrap();
    chunker.push(&format!("|a|b|\n|-|-|\n{}", "|x".repeat(5000)));
    chunker.finish();
    let cells = |piece: &Piece| piece.text().matches('x').count();
    assert_eq!(drain(&mut chunker).iter().map(cells).sum::<usize>(), 5000);
}

#[test]
fn a_long_run_of_a_fences_own_mark_fills_its_pieces() {
    for channel in Channel::ALL {
        for (fence, mark) in [("```", "`"), ("~~~", "~")] {
            let run = mark.repeat(1000);
            for line in [format!("{run}x"), format!("x{run}")] {
                let text = format!("{fence}\na\n{line}\nb\n{fence}");
                let pieces = check(&Setup::varied(channel, 160, 0), &text);
                assert!(pieces.len() < 20, "{} on {channel:?}", pieces.len());
            }
        }
    }
}
