//! Compiles each mistake in the docs of `stack`, and looks in the errors for the words that it promises.
//!
//! Those are this crate's own words and names, so they do not change with the compiler.

use std::{env, fs, path::Path, process::Command};

use serde_json::Value;

const MANUAL: &str = include_str!("../../src/stack/mistakes.md");
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each block that must not compile, with what the paragraph before it quotes.
fn mistakes() -> Vec<(&'static str, String)> {
    let parts: Vec<_> = MANUAL.split("\n\n```rust,compile_fail\n").collect();
    let mistake = |pair: &[&'static str]| {
        let paragraph = pair[0].rsplit("\n\n").next().unwrap();
        let code = pair[1].split("```").next().unwrap().lines();
        let code: Vec<_> = code.map(|line| line.trim_start_matches("# ")).collect();
        (paragraph.split('"').nth(1).unwrap(), code.join("\n"))
    };
    parts.windows(2).map(mistake).collect()
}

#[test]
#[ignore = "runs cargo, which checks the dependencies anew"]
fn each_error_names_its_cause() {
    let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mistakes");
    let _absent = fs::remove_dir_all(project.join("src"));
    fs::create_dir_all(project.join("src/bin")).unwrap();
    let manifest = format!(
        "package = {{ name = 'mistakes', edition = '2024' }}
        [workspace]
        [dependencies]
        axum = {{ version = '*', default-features = false }}
        tower = '*'
        tower-reply.path = '{ROOT}'"
    );
    fs::write(project.join("Cargo.toml"), manifest).unwrap();
    fs::copy(
        Path::new(ROOT).join("Cargo.lock"),
        project.join("Cargo.lock"),
    )
    .unwrap();
    let mistakes = mistakes();
    assert_eq!(mistakes.len(), MANUAL.matches("compile_fail").count());
    for (number, (_, code)) in mistakes.iter().enumerate() {
        let path = project.join(format!("src/bin/case{number}.rs"));
        fs::write(path, format!("fn main() {{\n{code}\n}}")).unwrap();
    }

    let output = Command::new(env::var_os("CARGO").unwrap_or(env!("CARGO").into()))
        .args([
            "check",
            "--offline",
            "--keep-going",
            "--message-format=json",
        ])
        .args(["--target-dir", "target"])
        .current_dir(&project)
        .output()
        .unwrap();
    let messages: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect();
    for (number, (promised, code)) in mistakes.iter().enumerate() {
        let errors: String = messages
            .iter()
            .filter(|each| each["target"]["name"] == format!("case{number}"))
            .filter(|each| each["message"]["level"] == "error")
            .map(|each| words(&each["message"]))
            .collect();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(
            errors.contains(&promised.replace('`', "")),
            "{code}\n{errors}\n{log}"
        );
    }
}

/// An error and its notes, without the lines of source that it shows.
fn words(error: &Value) -> String {
    let notes = error["children"].as_array().unwrap().iter().map(words);
    error["message"].as_str().unwrap().replace('`', "") + "\n" + &notes.collect::<String>()
}
