//! The JSON report of what ran.

use std::fmt::{self, Write};
use std::path::Path;
use std::{fs, io};

use polyacc_launcher::Counters;

/// All launches of the kernels with one name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KernelReport {
    /// The name of the `.entry`.
    pub name: String,
    /// How often it ran.
    pub launches: u64,
    /// The grid of its largest launch.
    pub max_blocks: u64,
    /// Grid times block of its largest launch.
    pub max_threads: u64,
    /// Summed over the launches that passed their checks.
    pub counters: Counters,
}

/// What a process has done on the emulated card. It displays as JSON.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Bytes copied from the host to the device.
    pub bytes_to_device: u64,
    /// Bytes copied from the device to the host.
    pub bytes_to_host: u64,
    /// In the order of their first launches.
    pub kernels: Vec<KernelReport>,
    /// The text of each failed check.
    pub errors: Vec<String>,
}

impl Report {
    pub(crate) fn add_launch(&mut self, name: &str, blocks: u64, block: u32, counters: &Counters) {
        let known = self.kernels.iter().position(|kernel| kernel.name == name);
        let index = known.unwrap_or_else(|| {
            self.kernels.push(KernelReport {
                name: name.into(),
                ..Default::default()
            });
            self.kernels.len() - 1
        });
        let kernel = &mut self.kernels[index];
        kernel.launches += 1;
        kernel.max_blocks = kernel.max_blocks.max(blocks);
        kernel.max_threads = kernel.max_threads.max(blocks.saturating_mul(block.into()));
        kernel.counters.add_sequential(counters);
    }

    /// Replaces the file in one step, so that a reader never finds half a report.
    pub(crate) fn save(&self, path: &Path) -> io::Result<()> {
        // Renaming would replace a link or a device such as /dev/stdout.
        if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
            return fs::write(path, self.to_string());
        }
        let mut partial = path.as_os_str().to_owned();
        partial.push(format!(".{}.partial", std::process::id()));
        fs::write(&partial, self.to_string())
            .and_then(|()| fs::rename(&partial, path))
            .inspect_err(|_| _ = fs::remove_file(&partial))
    }
}

struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(f, "\\{character}")?,
                ..' ' => write!(f, "\\u{:04x}", u32::from(character))?,
                _ => f.write_char(character)?,
            }
        }
        f.write_char('"')
    }
}

fn json_list(items: impl Iterator<Item = String>) -> String {
    let lines: Vec<_> = items.map(|item| format!("\n    {item}")).collect();
    match lines.is_empty() {
        true => "[]".into(),
        false => format!("[{}\n  ]", lines.join(",")),
    }
}

impl KernelReport {
    fn to_json(&self) -> String {
        let fields = [
            ("launches", self.launches),
            ("max_blocks", self.max_blocks),
            ("max_threads", self.max_threads),
            ("instructions", self.counters.instructions),
            ("span", self.counters.span),
            ("flops", self.counters.flops),
            ("mma_flops", self.counters.mma_flops),
            ("global_sectors", self.counters.global_sectors),
            ("shared_requests", self.counters.shared_requests),
            ("shared_wavefronts", self.counters.shared_wavefronts),
        ];
        let fields = fields.map(|(name, value)| format!("\"{name}\": {value}"));
        format!(
            "{{ \"name\": {}, {} }}",
            Quoted(&self.name),
            fields.join(", ")
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels = json_list(self.kernels.iter().map(KernelReport::to_json));
        let errors = json_list(self.errors.iter().map(|text| Quoted(text).to_string()));
        writeln!(f, "{{\n  \"schema\": 1,\n  \"device\": \"emulator\",")?;
        writeln!(f, "  \"bytes_to_device\": {},", self.bytes_to_device)?;
        writeln!(f, "  \"bytes_to_host\": {},", self.bytes_to_host)?;
        writeln!(f, "  \"host_fallbacks\": [],")?;
        writeln!(f, "  \"kernels\": {kernels},\n  \"errors\": {errors}\n}}")
    }
}
