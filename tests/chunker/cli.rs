//! `tower-reply chunk`, as a process.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Output, Stdio},
};

use crate::setup::Setup;

const REPLY: &str = include_str!("../../benches/data/reply-100kb.md");

fn spawn(args: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tower-reply"));
    command.arg("chunk").args(args);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn run(args: &[&str], input: &[u8]) -> Output {
    let mut child = spawn(args);
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        // The program may fail before it has read everything.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    })
}

fn messages(args: &[&str], input: &str) -> Vec<String> {
    let output = run(&[args, &["--json"]].concat(), input.as_bytes());
    assert!(output.status.success(), "{output:?}");
    let text = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["text"].take();
    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    lines
        .map(|line| text(line).as_str().unwrap().to_owned())
        .collect()
}

fn complaint(args: &[&str], input: &[u8]) -> String {
    let output = run(args, input);
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn it_numbers_the_messages() {
    let output = run(&["--mode", "newline"], b"One.\n\nTwo.\n");
    assert_eq!(
        output.stdout,
        "── message 1 ──\nOne.\n── message 2 ──\nTwo.\n".as_bytes()
    );
}

#[test]
fn it_renders_for_a_channel() {
    for (channel, expected) in [
        ("telegram", "<b>a</b> &lt; b"),
        ("discord", "**a** < b"),
        ("slack", "*a* &lt; b"),
        ("whatsapp", "*a* < b"),
        ("line", "a < b"),
        ("sms", "a < b"),
    ] {
        assert_eq!(messages(&["--channel", channel], "**a** < b"), [expected]);
    }
}

#[test]
fn it_cuts_a_file_as_the_library_does() {
    // Characters of three bytes straddle the blocks in which the file is read.
    let text = format!("{REPLY}{}", "字。".repeat(30_000));
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    let path = file.path().to_str().unwrap();
    for (args, setup) in [
        (&[path][..], Setup::whole(4096)),
        (
            &[path, "--min", "800", "--limit", "1200", "--token-size", "4"],
            Setup::streaming(800, 1200),
        ),
    ] {
        let pieces = setup.cut(&text);
        assert!(
            messages(args, "")
                .iter()
                .eq(pieces.iter().map(|piece| piece.text()))
        );
    }
}

#[test]
fn blank_input_makes_no_message() {
    assert!(messages(&[], " \n\n").is_empty());
}

#[test]
fn it_keeps_back_what_a_bot_would_unless_raw() {
    let reply = "<think>private</think>\n\nUse `<think>` <thi";
    for args in [&[][..], &["--token-size", "1"]] {
        assert_eq!(messages(args, reply), ["Use `<think>` <thi"]);
        assert!(messages(args, "NO_REPLY\n").is_empty());
        assert_eq!(messages(args, "NO"), ["NO"]);
    }
    assert_eq!(messages(&["--raw"], reply), [reply]);
}

#[test]
fn a_byte_order_mark_is_not_text() {
    assert_eq!(
        messages(&["-", "--channel", "line"], "\u{FEFF}# Title"),
        ["Title"]
    );
}

#[test]
fn errors_name_their_cause() {
    for (args, input, cause) in [
        (
            &[][..],
            &b"abc\xFFdef"[..],
            "standard input is not valid UTF-8, at byte 3",
        ),
        (
            &[],
            b"ab\xE5\xAD",
            "standard input is not valid UTF-8, at byte 2",
        ),
        (&["no-such-file.md"], b"", "cannot read no-such-file.md"),
        (&["--limit", "1"], b"text", "a limit of 1 is too small"),
        (&["--channel", "irc"], b"text", "possible values: telegram"),
        (&["--token-size", "0"], b"text", "--token-size"),
    ] {
        let complaint = complaint(args, input);
        assert!(complaint.contains(cause), "{complaint}");
    }
}

#[test]
fn it_prints_before_the_input_ends_and_stops_quietly_when_nobody_reads() {
    let mut child = spawn(&["--mode", "newline", "--json"]);
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"One.\n\n").unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(first.unwrap().unwrap(), r#"{"text":"One."}"#);

    stdin.write_all(b"Two.\n\n").unwrap();
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}
