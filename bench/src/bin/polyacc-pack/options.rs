//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use polyacc::Options;

use crate::Result;

pub const USAGE: &str = "\
usage: polyacc-pack OUT OWN_NESTS [OPTION]... [FOLDER]...

  FOLDER                    add its .mlir files, such as the PolyBench kernels
  --arch sm_NN,...          the default is sm_80,sm_90
  --tiles ROWSxCOLUMNS,...  the variants of each contraction, or `none`";

const DEFAULT_TILES: &str = "128x128,128x64,64x128,64x64,32x32";

pub struct Settings {
    pub out: PathBuf,
    pub own: PathBuf,
    pub added: Vec<PathBuf>,
    pub compiler: Options,
    /// Each tile, and the options that ask for it.
    pub variants: Vec<(String, Options)>,
}

impl Settings {
    pub fn parse(mut arguments: impl Iterator<Item = OsString>) -> Result<Self> {
        let mut compiler = Options::default();
        compiler.min_compute = 0;
        let (mut paths, mut tiles) = (Vec::new(), DEFAULT_TILES.to_owned());
        while let Some(argument) = arguments.next() {
            let text = argument.to_string_lossy();
            let mut value = || match arguments.next() {
                Some(value) => Ok(value.to_string_lossy().into_owned()),
                None => Err(format!("{text} needs a value")),
            };
            match &*text {
                "--arch" => {
                    compiler.archs = (value()?.split(','))
                        .map(|arch| Ok(arch.parse()?))
                        .collect::<Result<_>>()?;
                }
                "--tiles" => tiles = value()?,
                flag if flag.starts_with('-') => {
                    return Err(format!("unknown option {flag}").into());
                }
                _ => paths.push(PathBuf::from(&argument)),
            }
        }
        let mut variants: Vec<(String, Options)> = Vec::new();
        for tile in tiles.split(',').filter(|_| tiles != "none") {
            if variants.iter().any(|(earlier, _)| earlier == tile) {
                return Err(format!("the tile {tile} is named twice").into());
            }
            let mut options = compiler.clone();
            options.tile = Some(tile.parse()?);
            variants.push((tile.to_owned(), options));
        }
        let [out, own, added @ ..] = &paths[..] else {
            return Err("two folders are needed".into());
        };
        Ok(Self {
            out: out.clone(),
            own: own.clone(),
            added: added.to_vec(),
            compiler,
            variants,
        })
    }
}
