//! Parts the command line into polyacc's options and the compiler's.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

const PREFIX: &[u8] = b"--polyacc-";
/// The compiler reports a response file that names itself.
const MAX_NESTING: usize = 16;

#[derive(Default)]
pub struct Arguments {
    /// As `polyacc compile` spells them.
    pub own: Vec<OsString>,
    pub passed: Vec<OsString>,
    /// The same, with the words of each response file in its place.
    words: Vec<OsString>,
}

impl Arguments {
    pub fn part(arguments: impl Iterator<Item = OsString>) -> Self {
        let mut parted = Self::default();
        for argument in arguments {
            let mut words = Vec::new();
            expand(argument.clone(), &mut words, &mut { MAX_NESTING });
            let (own, others): (Vec<_>, Vec<_>) = words
                .into_iter()
                .partition(|word| word.as_bytes().starts_with(PREFIX));
            parted.passed.extend(if own.is_empty() {
                vec![argument]
            } else {
                others.clone()
            });
            parted.own.extend(own.iter().map(|word| {
                OsString::from_vec([b"--", &word.as_bytes()[PREFIX.len()..]].concat())
            }));
            parted.words.extend(others);
        }
        parted
    }

    pub fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    pub fn asks_for_debug_information(&self) -> bool {
        let last = self
            .words
            .iter()
            .rfind(|word| word.as_bytes().starts_with(b"-g"));
        last.is_some_and(|word| word != "-g0")
    }

    /// Whether the code is for another kind of machine than the runtime is.
    pub fn is_foreign(&self) -> bool {
        let joined = self
            .words
            .iter()
            .filter_map(|word| word.as_bytes().strip_prefix(b"--target="));
        let apart = self
            .words
            .windows(2)
            .filter(|pair| pair[0] == "-target")
            .map(|pair| pair[1].as_bytes());
        let is_ours = |triple: &[u8]| {
            triple.starts_with(std::env::consts::ARCH.as_bytes()) && triple.ends_with(b"linux-gnu")
        };
        !joined.chain(apart).all(is_ours)
            || ["-m16", "-m32", "-mx32"].iter().any(|flag| self.has(flag))
    }
}

fn expand(argument: OsString, words: &mut Vec<OsString>, files_left: &mut usize) {
    let path = argument
        .as_bytes()
        .strip_prefix(b"@")
        .map(OsStr::from_bytes);
    // A pipe could not be read again.
    let path =
        path.filter(|path| *files_left > 0 && fs::metadata(path).is_ok_and(|file| file.is_file()));
    let text = path.and_then(|path| fs::read(path).ok());
    match text.and_then(|text| shlex::bytes::split(&without_returns(text))) {
        Some(inside) => {
            *files_left -= 1;
            inside
                .into_iter()
                .for_each(|word| expand(OsString::from_vec(word), words, files_left));
        }
        None => words.push(argument),
    }
}

/// To the compiler, but not to a shell, a carriage return is a space.
fn without_returns(mut text: Vec<u8>) -> Vec<u8> {
    text.retain(|&byte| byte != b'\r');
    text
}
