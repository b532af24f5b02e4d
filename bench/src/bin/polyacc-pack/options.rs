//! The command line.

use std::path::PathBuf;

use clap::{ArgAction, Parser};
use polyacc::{Arch, Options, TileSize};

use crate::Result;

/// Packs a bundle. `cargo xtask bundle` gives it the first two folders.
#[derive(Parser)]
#[command(name = "polyacc-pack", args_override_self = true)]
pub struct Settings {
    /// Where the bundle goes
    pub out: PathBuf,
    /// The project's own nests
    pub own: PathBuf,
    /// Add its .mlir files, such as the PolyBench kernels
    #[arg(value_name = "FOLDER")]
    pub added: Vec<PathBuf>,
    /// Pack this checkout of NPBench and the Python package, in place of the nests
    #[arg(
        long,
        value_name = "FOLDER",
        requires = "package",
        conflicts_with = "added"
    )]
    pub npbench: Option<PathBuf>,
    /// The installed package as a .tar.xz, which `cargo xtask bundle` makes
    #[arg(long, hide = true)]
    pub package: Option<PathBuf>,
    /// The cards to compile for
    #[arg(long, value_name = "sm_NN,...", value_delimiter = ',', action = ArgAction::Set)]
    #[arg(default_value = "sm_80,sm_90")]
    arch: Vec<Arch>,
    /// The variants of each contraction, or `none`
    #[arg(long, value_name = "ROWSxCOLUMNS,...", value_parser = tiles)]
    #[arg(default_value = "128x128,128x64,64x128,64x64,32x32")]
    pub tiles: Tiles,
}

/// One value to clap, which would take a `Vec` for several.
type Tiles = Vec<TileSize>;

fn tiles(text: &str) -> Result<Tiles> {
    let mut tiles = Vec::new();
    for name in text.split(',').filter(|_| text != "none") {
        let tile = name.parse()?;
        if tiles.contains(&tile) {
            return Err(format!("the tile {name} is named twice").into());
        }
        tiles.push(tile);
    }
    Ok(tiles)
}

impl Settings {
    pub fn compiler(&self) -> Options {
        let mut options = Options::default();
        options.min_compute = 0;
        options.archs.clone_from(&self.arch);
        options
    }
}
