//! The tutorial's commands work, and print what it shows.

use std::path::Path;

use crate::support::{Folder, POLYACC, project};

/// In a `console` block, `$` starts a command. Each other line must appear in its output, in order,
/// and `...` stands for any text. A block of another language that follows a line ending in
/// `` `NAME`: `` is that file.
#[test]
fn the_tutorial_runs_as_written() {
    let (folder, text) = (
        Folder::new(),
        std::fs::read_to_string(project("docs/tutorial.md")).unwrap(),
    );
    let path = format!(
        "{}:{}",
        Path::new(POLYACC).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let (parts, mut commands) = (Vec::from_iter(text.split("```")), 0);
    for pair in parts.chunks_exact(2) {
        let (language, block) = pair[1].split_once('\n').unwrap();
        if language != "console" {
            let name = pair[0]
                .trim_end()
                .strip_suffix("`:")
                .unwrap()
                .rsplit('`')
                .next()
                .unwrap();
            folder.write(name, block);
            continue;
        }
        for session in format!("\n{block}").split("\n$ ").skip(1) {
            let (command, shown) = session.split_once('\n').unwrap_or((session, ""));
            let status = i32::from(shown.contains("error:"));
            let output = folder
                .command("sh", "-c")
                .arg(format!("exec 2>&1; {command}"))
                .env("PATH", &path)
                .exits(status)
                .stdout;
            let mut rest = &output[..];
            for piece in shown
                .lines()
                .flat_map(|line| line.split("..."))
                .map(str::trim)
            {
                let found = rest.split_once(piece);
                rest = found
                    .unwrap_or_else(|| panic!("`{command}` does not print `{piece}`:\n{output}"))
                    .1;
            }
            commands += 1;
        }
    }
    assert!(commands >= 6);
}
