//! Finds the two parts of the CUDA toolkit that compiling needs: ptxas and libdevice.

use std::env;
use std::ffi::OsString;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

const PTXAS: &str = "bin/ptxas";

/// NVIDIA's layout, then Debian's, whose toolkit is rooted at `/usr`.
const LIBDEVICE: [&str; 2] = [
    "nvvm/libdevice/libdevice.10.bc",
    "lib/cuda/nvvm/libdevice/libdevice.10.bc",
];

/// A CUDA toolkit that has everything polyacc needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Toolkit {
    /// The folder in which both parts were found.
    pub root: PathBuf,
    /// The PTX assembler.
    pub ptxas: PathBuf,
    /// NVIDIA's math library, as LLVM bitcode.
    pub libdevice: PathBuf,
}

/// No searched folder holds both ptxas and libdevice.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissingTool {
    /// What the most complete folder lacks: `ptxas`, `libdevice` or both.
    pub missing: Vec<&'static str>,
    /// The folders that were searched, in order.
    pub searched: Vec<PathBuf>,
}

impl Toolkit {
    /// Finds the toolkit.
    ///
    /// `explicit`, or else `POLYACC_CUDA_HOME`, names the only folder to search. Without either,
    /// the first complete one wins among `CUDA_HOME`, `CUDA_PATH`, the toolkit of each `ptxas` on
    /// `PATH`, `/usr/local/cuda` and [`Toolkit::cached_root`].
    pub fn find(explicit: Option<&Path>) -> Result<Self, MissingTool> {
        Self::first_complete(candidates(explicit, |name| env::var_os(name)))
    }

    /// Where NVIDIA's wheels put the toolkit when `cargo xtask` installs them.
    pub fn cached_root() -> Option<PathBuf> {
        cached_root(&|name| env::var_os(name))
    }

    /// The release of its ptxas, such as `13.4.92`.
    pub fn ptxas_version(&self) -> io::Result<String> {
        let output = Command::new(&self.ptxas).arg("--version").output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let version = text.lines().find_map(|line| line.split_once(", V"));
        let (_, version) = version.ok_or(io::Error::other("`ptxas --version` names none"))?;
        Ok(version.to_owned())
    }

    /// The folder that holds `nvvm`, which is what upstream's passes call the toolkit.
    pub(crate) fn libdevice_root(&self) -> &Path {
        self.libdevice.ancestors().nth(3).unwrap_or(&self.root)
    }

    fn first_complete(roots: Vec<PathBuf>) -> Result<Self, MissingTool> {
        let mut partial = None;
        for root in &roots {
            let find = |relative: &str| Some(root.join(relative)).filter(|path| path.is_file());
            match (find(PTXAS), LIBDEVICE.into_iter().find_map(find)) {
                (Some(ptxas), Some(libdevice)) => {
                    return Ok(Self {
                        root: root.clone(),
                        ptxas,
                        libdevice,
                    });
                }
                (Some(_), None) => partial = partial.or(Some("libdevice")),
                (None, Some(_)) => partial = partial.or(Some("ptxas")),
                (None, None) => {}
            }
        }
        Err(MissingTool {
            missing: partial.map_or(vec!["ptxas", "libdevice"], |tool| vec![tool]),
            searched: roots,
        })
    }
}

fn path_in(environment: &impl Fn(&str) -> Option<OsString>, name: &str) -> Option<PathBuf> {
    environment(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

fn cached_root(environment: &impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let cache = path_in(environment, "XDG_CACHE_HOME")
        .or_else(|| Some(path_in(environment, "HOME")?.join(".cache")))?;
    Some(cache.join("polyacc/cuda/nvidia/cu13"))
}

fn candidates(
    explicit: Option<&Path>,
    environment: impl Fn(&str) -> Option<OsString>,
) -> Vec<PathBuf> {
    let variable = |name| path_in(&environment, name);
    if let Some(only) = explicit
        .map(Path::to_owned)
        .or_else(|| variable("POLYACC_CUDA_HOME"))
    {
        return vec![only];
    }
    let path = environment("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).filter_map(|folder| {
        let ptxas = folder.join("ptxas").canonicalize().ok()?;
        Some(ptxas.parent()?.parent()?.to_owned())
    });
    let mut roots = Vec::new();
    for root in ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(variable)
        .chain(on_path)
        .chain([PathBuf::from("/usr/local/cuda")])
        .chain(cached_root(&environment))
    {
        if !roots.contains(&root) {
            roots.push(root);
        }
    }
    roots
}

impl fmt::Display for MissingTool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let searched: Vec<_> = self
            .searched
            .iter()
            .map(|root| root.display().to_string())
            .collect();
        write!(
            formatter,
            "cannot find {} (searched {}); set POLYACC_CUDA_HOME to a CUDA toolkit, or install \
             NVIDIA's wheels, which need no GPU: pip install --target ~/.cache/polyacc/cuda \
             nvidia-cuda-nvcc==13.4.92 nvidia-nvvm==13.4.92",
            self.missing.join(" or "),
            searched.join(", "),
        )
    }
}

impl std::error::Error for MissingTool {}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    fn roots(explicit: Option<&str>, variables: &[(&str, &str)]) -> Vec<PathBuf> {
        candidates(explicit.map(Path::new), |name| {
            let (_, value) = variables.iter().find(|(key, _)| *key == name)?;
            Some(value.into())
        })
    }

    #[test]
    fn a_named_toolkit_is_the_only_one_searched() {
        let variables = [("POLYACC_CUDA_HOME", "/named"), ("CUDA_HOME", "/other")];
        assert_eq!(roots(Some("/option"), &variables), [Path::new("/option")]);
        assert_eq!(roots(None, &variables), [Path::new("/named")]);
    }

    #[test]
    fn the_users_toolkit_comes_before_the_cached_one() {
        let variables = [("CUDA_HOME", "/a"), ("CUDA_PATH", "/a"), ("HOME", "/home")];
        let expected = [
            "/a",
            "/usr/local/cuda",
            "/home/.cache/polyacc/cuda/nvidia/cu13",
        ];
        assert_eq!(roots(None, &variables), expected.map(PathBuf::from));
    }

    #[test]
    fn the_missing_part_is_named() {
        let root = env::temp_dir().join(format!("polyacc-toolkit-{}", std::process::id()));
        let find = || Toolkit::first_complete(vec![root.clone()]);
        let install = |relative| {
            let path = root.join(relative);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "").unwrap();
        };
        assert_eq!(find().unwrap_err().missing, ["ptxas", "libdevice"]);
        install(PTXAS);
        assert_eq!(find().unwrap_err().missing, ["libdevice"]);
        install(LIBDEVICE[0]);
        assert_eq!(find().unwrap().ptxas, root.join(PTXAS));
        fs::remove_dir_all(&root).unwrap();
    }
}
