//! Follows `docs/first-stack.md` in an empty folder. Its listings also run as doctests, but those
//! have this crate's dev-dependencies, and not the ones that the page adds.

use std::{fs, path::Path, process::Command};

use crate::markdown::{read, root};

#[test]
#[ignore = "runs cargo, which fetches and builds the page's dependencies"]
fn the_pages_commands_make_a_project_in_which_each_listing_runs() {
    let (page, folder) = (read("docs/first-stack.md"), tempfile::tempdir().unwrap());
    let blocks = |language: &str| {
        let blocks = page.split("```").skip(1).step_by(2);
        Vec::from_iter(blocks.filter_map(|block| block.strip_prefix(language)))
    };
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("first-stack");
    let run = |script: &str| {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(&folder)
            .env("CARGO_TARGET_DIR", &target);
        let output = shell.output().unwrap();
        assert!(
            output.status.success(),
            "{script}\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    };

    let checkout = format!("'{}'", root().display());
    run(&blocks("sh\n")
        .concat()
        .replace("PATH/TO/CHECKOUT", &checkout));
    let printed = blocks("rust\n").into_iter().map(|listing| {
        fs::write(folder.path().join("concierge/src/main.rs"), listing).unwrap();
        run("cd concierge && cargo run")
    });
    assert_eq!(
        Vec::from_iter(printed),
        ["Three requests, one call.\n", "We have two rooms.\n", ""]
    );
}
