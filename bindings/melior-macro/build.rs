//! Provides melior-macro's sources, without `dialect!`, which alone needs TableGen.

use polyacc_build::{Result, Sources};

fn main() -> Result {
    let sources = Sources::copy("melior-macro")?;
    for item in [
        "mod dialect;",
        "use dialect::",
        "#[proc_macro]\npub fn dialect(",
    ] {
        sources.replace("src/lib.rs", item, &format!("#[cfg(any())]\n{item}"))?;
    }
    Ok(())
}
