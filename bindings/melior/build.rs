//! Provides melior's sources.

use polyacc_build::{Result, Sources};

fn main() -> Result {
    let sources = Sources::copy("melior")?;
    // An included file can have no inner attribute.
    sources.replace("src/lib.rs", "#![doc = include_str!(\"../README.md\")]", "")?;
    sources.replace("src/lib.rs", "pub use melior_macro::dialect;", "")
}
