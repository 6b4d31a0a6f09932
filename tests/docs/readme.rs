//! The README's first screen is true.

use crate::markdown::read;

fn block(page: &str, with: &str) -> String {
    let mut blocks = page.split("```").skip(1).step_by(2);
    blocks.find(|block| block.contains(with)).unwrap().into()
}

/// The layers of the stack in the line with `marker`, and then its service.
fn stack(code: &str, marker: &str) -> Vec<String> {
    let line = code.lines().find(|line| line.contains(marker)).unwrap();
    let name = |call: &str| match call.split_once('(').unwrap() {
        ("service", rest) => rest.trim_end_matches([')', ';']).to_owned(),
        (method, _) if method.ends_with("retry") => "retry".into(),
        (method, _) => method.into(),
    };
    line.split('.').skip(1).map(name).collect()
}

#[test]
fn the_diagram_shows_the_layers_of_its_code() {
    let page = read("README.md");
    let (code, diagram) = (block(&page, "fn bot("), block(&page, "─▶").to_lowercase());
    let [_, top, branch] = diagram.lines().collect::<Vec<_>>()[..] else {
        panic!("the diagram does not have two lines");
    };
    let drawn =
        |line: &str| Vec::from_iter(line.split("─▶ ").skip(1).map(|it| it.trim().to_owned()));

    let mut bot = stack(&code, "BoxBot::new");
    assert_eq!(bot.pop().unwrap(), "llm");
    assert_eq!(drawn(top), [bot, stack(&code, "let llm")].concat());
    assert_eq!(drawn(branch), stack(&code, "let sink"));

    let column = |line: &str, of| line.split(of).next().unwrap().chars().count();
    let deliver = column(top, "deliver");
    assert!((deliver..deliver + "deliver".len()).contains(&column(branch, "└")));
}

#[test]
fn ci_runs_the_readmes_test_command() {
    let commands = block(&read("README.md"), "cargo test");
    let test = commands
        .lines()
        .find(|it| it.starts_with("cargo test"))
        .unwrap();
    assert!(read(".ci/run").lines().any(|line| line == test));
}
