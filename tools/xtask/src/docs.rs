//! `cargo xtask docs`: checks the manual's links, and runs its examples.
//!
//! `docs/internals/testing.md` says how a page marks its blocks.

mod page;
mod run;

use std::path::{Path, PathBuf};
use std::thread;

use self::page::Page;
use crate::{Result, setup, shell, tasks};

/// The workspace has been built, and `environment` is a Python environment that has the wheel.
/// If there are `filters`, only the pages whose paths contain one of them are checked.
pub fn check(environment: &Path, filters: &[&str]) -> Result {
    setup::rust_linters()?;
    setup::flang()?;
    let mut paths = tasks::files(&shell::root().join("docs"), "md")?;
    paths.extend(["README.md", "CHANGELOG.md"].map(|name| shell::root().join(name)));
    let mut pages = paths.iter().map(Page::read).collect::<Result<Vec<_>>>()?;
    pages.retain(|page| filters.is_empty() || filters.iter().any(|part| page.name.contains(part)));
    if pages.is_empty() {
        return Err("no page has such a name".into());
    }

    let mut failures = Vec::from_iter(pages.iter().flat_map(broken_links));
    let (mut checked, mut skipped) = (0, 0);
    thread::scope(|scope| {
        let runs = pages.iter().map(|page| {
            scope.spawn(|| run::examples(page, environment).map_err(|error| error.to_string()))
        });
        for run in Vec::from_iter(runs) {
            match run.join().expect("a failing example is an error") {
                Ok(counts) => {
                    checked += counts.checked;
                    skipped += counts.skipped;
                }
                Err(failure) => failures.push(failure),
            }
        }
    });
    if !failures.is_empty() {
        return Err(format!("the manual is wrong:\n\n{}", failures.join("\n\n")).into());
    }
    eprintln!("The manual: {checked} blocks passed, and {skipped} were skipped.");
    Ok(())
}

fn broken_links(page: &Page) -> impl Iterator<Item = String> {
    let is_local = |link: &&(usize, String)| !link.1.contains("://");
    let local = page.links.iter().filter(is_local);
    local
        .filter(|(_, target)| !leads_somewhere(page, target))
        .map(|(line, target)| format!("{}:{line}: there is no `{target}`", page.name))
}

fn leads_somewhere(page: &Page, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let path: PathBuf = match file {
        "" => page.path.clone(),
        _ => page.path.with_file_name("").join(file),
    };
    match anchor {
        "" => path.exists(),
        _ => Page::read(&path).is_ok_and(|page| page.anchors.iter().any(|known| known == anchor)),
    }
}
