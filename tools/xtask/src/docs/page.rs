//! The code blocks, links and headings of a Markdown page.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::{Result, shell};

#[derive(Default)]
pub struct Page {
    pub path: PathBuf,
    /// The path from the repository's root.
    pub name: String,
    pub blocks: Vec<Block>,
    /// Each link's line and target.
    pub links: Vec<(usize, String)>,
    pub anchors: Vec<String>,
}

pub struct Block {
    pub line: usize,
    pub language: String,
    /// What follows the language on the opening fence.
    pub mark: String,
    pub text: String,
}

impl Page {
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self {
            path: path.to_owned(),
            name: path.strip_prefix(shell::root())?.display().to_string(),
            ..Self::parse(&fs::read_to_string(path)?)
        })
    }

    pub fn parse(markdown: &str) -> Self {
        let (mut page, mut text) = (Self::default(), String::new());
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || markdown[..range.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line(), dest_url.into_string()));
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let fence = match &kind {
                        CodeBlockKind::Fenced(fence) => fence,
                        CodeBlockKind::Indented => "",
                    };
                    let (language, mark) = fence.split_once(' ').unwrap_or((fence, ""));
                    page.blocks.push(Block {
                        line: line(),
                        language: language.into(),
                        mark: mark.into(),
                        text: String::new(),
                    });
                    text.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    let block = page.blocks.last_mut().expect("the block has started");
                    block.text = text.clone();
                }
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                _ => {}
            }
        }
        page
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let is_dropped = |c: char| !c.is_alphanumeric() && !"_- ".contains(c);
    let kept = heading.to_lowercase().replace(is_dropped, "");
    kept.replace(' ', "-")
}

#[test]
fn a_page_has_its_anchors_links_and_blocks() {
    let page =
        Page::parse("# C, C++ and `A_b`\n\n[x](a.md#b)\n\n```sh skip=too slow\n# [y](z)\n```");
    assert_eq!(page.anchors, ["c-c-and-a_b"]);
    assert_eq!(page.links, [(3, "a.md#b".into())]);
    let [block] = &page.blocks[..] else {
        panic!("there is one block");
    };
    assert_eq!(
        (block.line, &*block.language, &*block.mark, &*block.text),
        (5, "sh", "skip=too slow", "# [y](z)\n")
    );
}
