//! Runs the code blocks of a page in order, in a folder of its own.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use super::page::{Block, Page};
use crate::outside::Outside;
use crate::{Result, examples, shell};

#[derive(Default)]
pub struct Counts {
    pub checked: usize,
    pub skipped: usize,
}

/// Stops at the first block that fails, since later blocks may need its files.
pub fn examples(page: &Page, environment: &Path) -> Result<Counts> {
    let folder = Outside::new(&page.name.replace('/', "-"))?;
    let mut copy = folder.command("cp");
    copy.arg("-R").arg(shell::root().join("examples")).arg(".");
    shell::ask(&mut copy).ok_or("cannot copy the examples")?;
    let first = [shell::target()?.join("release"), environment.join("bin")];
    let rest = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(first.into_iter().chain(env::split_paths(&rest)))?;
    let terminal = Terminal { folder, path };

    let (mut counts, mut blocks) = (Counts::default(), &page.blocks[..]);
    while let [block, later @ ..] = blocks {
        let output = later.first().filter(|next| next.mark == "output");
        blocks = &later[usize::from(output.is_some())..];
        let place = format!("{}:{}", page.name, block.line);
        if let Some(reason) = block.mark.strip_prefix("skip=") {
            eprintln!("{place}: skipped: {reason}");
            counts.skipped += 1;
        } else if block.language != "text" || !block.mark.is_empty() || output.is_some() {
            let shown = output.map_or("", |output| &output.text);
            (terminal.check(block, shown, blocks)).map_err(|error| format!("{place}: {error}"))?;
            counts.checked += 1;
        }
    }
    Ok(counts)
}

struct Terminal {
    folder: Outside,
    path: OsString,
}

impl Terminal {
    fn check(&self, block: &Block, shown: &str, later: &[Block]) -> Result {
        let Block { text, mark, .. } = block;
        if let Some(file) = mark.strip_prefix("from=") {
            return match missing(text, &fs::read_to_string(shell::root().join(file))?) {
                Some(piece) => Err(format!("{file} does not have `{piece}`").into()),
                None => Ok(()),
            };
        }
        if let Some(file) = mark.strip_prefix("file=") {
            let is_run = |block: &&Block| block.mark.is_empty() && block.language != "text";
            if !(later.iter().filter(is_run)).any(|block| block.text.contains(file)) {
                return Err(format!("no later example uses {file}").into());
            }
            return Ok(fs::write(self.folder.path(file), text)?);
        }
        let stem = format!("line_{}", block.line);
        let save = |extension| {
            let path = self.folder.path(&stem).with_extension(extension);
            fs::write(&path, text).map(|()| path)
        };
        match (block.language.as_str(), mark.as_str()) {
            ("sh", "") => self.run(text, shown),
            ("console", "") if text.starts_with("$ ") => {
                text[2..].split("\n$ ").try_for_each(|part| {
                    let (command, shown) = part.split_once('\n').unwrap_or((part, ""));
                    self.run(command, shown)
                })
            }
            ("python", "") => {
                save("py")?;
                self.run(&format!("python3 -u {stem}.py"), shown)
            }
            ("mlir", "") => {
                save("mlir")?;
                self.run(&format!("polyacc-opt {stem}.mlir"), shown)
            }
            ("rust", "") => {
                examples::rustc(&self.folder, &save("rs")?, "polyacc", &[])?;
                self.run(&format!("./{stem}"), shown)
            }
            _ => Err("this block is not run, and is not marked with a reason".into()),
        }
    }

    /// The script must print what is `shown`, and must fail exactly if that is an error.
    fn run(&self, script: &str, shown: &str) -> Result {
        let mut bash = self.folder.command("bash");
        bash.args(["-e", "-o", "pipefail", "-c"])
            .arg(format!("exec 2>&1\n{script}"))
            .env("PATH", &self.path)
            // The pages show what a machine with no calibration prints.
            .env("POLYACC_CALIBRATION", "none")
            .env("POLYACC_CACHE_DIR", self.folder.path("cache"));
        let output = bash.output()?;
        let (script, printed) = (script.trim(), String::from_utf8_lossy(&output.stdout));
        if output.status.success() == shown.to_lowercase().contains("error:") {
            return Err(format!("`{script}` ended with {}:\n{printed}", output.status).into());
        }
        match missing(shown, &printed) {
            Some(piece) => Err(format!("`{script}` does not print `{piece}`:\n{printed}").into()),
            None => Ok(()),
        }
    }
}

/// The first piece of `excerpt` that `whole` lacks. Its lines must come in order, and `...` stands
/// for any text.
fn missing<'a>(excerpt: &'a str, mut whole: &str) -> Option<&'a str> {
    let pieces = excerpt.lines().flat_map(|line| line.split("..."));
    for piece in pieces.map(str::trim) {
        match whole.split_once(piece) {
            Some((_, rest)) => whole = rest,
            None => return Some(piece),
        }
    }
    None
}

#[test]
fn a_wrong_example_fails() {
    let passes = |markdown: &str| {
        let mut page = Page::parse(markdown);
        page.name = "test".into();
        examples(&page, Path::new("environment")).is_ok()
    };
    assert!(passes("```console\n$ echo a b c\na ... c\n```"));
    assert!(passes("```console\n$ echo error: x; false\nerror: x\n```"));
    assert!(passes("```c file=a.c\nx\n```\n```sh\ngrep x a.c\n```"));
    assert!(passes("```sh skip=fails\nfalse\n```"));
    for wrong in [
        "```console\n$ echo a b c\nc ... a\n```",
        "```console\n$ echo error: x\nerror: x\n```",
        "```sh\necho a\n```\n```text output\nb\n```",
        "```sh\nfalse\ntrue\n```",
        "```c\nint x;\n```",
        "```c file=a.c\nint x;\n```",
        "```text from=LICENSE\nno such words\n```",
        "```text output\nof nothing\n```",
    ] {
        assert!(!passes(wrong), "{wrong}");
    }
}
