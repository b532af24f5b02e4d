//! Hands cases to workers, and turns what happens to those into outcomes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::{env, fmt, fs};

use polyacc_lowering::Arch;
use tempfile::TempDir;

use crate::Result;
use crate::case::Case;
use crate::message::{Kind, Message, Phase};

/// A worker keeps every attribute and module that it has seen, so it is replaced now and then.
const CASES_OF_A_WORKER: usize = 200;
const SIGPROF: i32 = 27;

#[derive(Default)]
pub struct Outcome {
    pub finding: Option<Finding>,
    pub strategies: BTreeSet<String>,
    /// What the compiler and the runtime said.
    pub remarks: Vec<String>,
    pub microseconds: BTreeMap<Phase, u64>,
}

#[derive(Clone)]
pub struct Finding {
    pub kind: Kind,
    pub text: String,
}

impl Finding {
    /// What stays the same from one program with this fault to the next.
    pub fn signature(&self) -> (Kind, String) {
        let text = if self.kind == Kind::Mismatch {
            ""
        } else {
            &self.text
        };
        let words = text.split_whitespace().filter(|word| {
            word.chars()
                .all(|c| c.is_alphabetic() || ":,'`._".contains(c))
        });
        (self.kind, Vec::from_iter(words.take(14)).join(" "))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = format!("{:?}", self.kind).to_lowercase();
        write!(f, "{kind}: {:.600}", self.text.replace('\n', " "))
    }
}

/// The emulator plays one card in a process, so there is a worker for each architecture and memory.
#[derive(Default)]
pub struct Supervisor {
    workers: BTreeMap<(Arch, Option<u64>), Worker>,
}

impl Supervisor {
    pub fn judge(&mut self, case: &Case) -> Result<Outcome> {
        let card = (case.settings.arch, case.settings.memory_mib);
        let worker = match self.workers.entry(card) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Worker::start(card)?),
        };
        let outcome = worker.judge(case)?;
        if worker.cases_left == 0 {
            self.workers.remove(&card);
        }
        Ok(outcome)
    }
}

struct Worker {
    process: Child,
    /// Its stdout and its stderr.
    output: BufReader<PipeReader>,
    folder: TempDir,
    cases_left: usize,
}

impl Worker {
    fn start((arch, memory_mib): (Arch, Option<u64>)) -> Result<Self> {
        let (folder, (reader, writer)) = (TempDir::with_prefix("polyacc-fuzz-")?, io::pipe()?);
        // Unlike the program's path, this still leads here after a rebuild.
        let process = Command::new("/proc/self/exe")
            .args(env::args_os().skip(1))
            .arg("--worker")
            .arg(folder.path())
            .env("TMPDIR", folder.path())
            .env("POLYACC_EMULATOR_ARCH", arch.to_string())
            .env(
                "POLYACC_REQUIRE_GPU",
                if memory_mib.is_some() { "0" } else { "1" },
            )
            .envs(memory_mib.map(|mib| ("POLYACC_EMULATOR_MEMORY_MIB", mib.to_string())))
            // Memory from the pool would hold the last call's data instead of poison.
            .env("POLYACC_POOL_MIB", "0")
            .env("OMP_NUM_THREADS", "3")
            // Idle threads would spin, and use up the time of a phase.
            .env("OMP_WAIT_POLICY", "passive")
            .env_remove("POLYACC_DRIVER")
            .env_remove("RUST_BACKTRACE")
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        Ok(Self {
            process,
            output: BufReader::new(reader),
            folder,
            cases_left: CASES_OF_A_WORKER,
        })
    }

    fn judge(&mut self, case: &Case) -> Result<Outcome> {
        let path = self.folder.path().join("case.mlir");
        fs::write(&path, case.to_string())?;
        writeln!(
            self.process
                .stdin
                .as_ref()
                .ok_or("the worker has no input")?,
            "{}",
            path.display()
        )?;
        self.cases_left -= 1;

        let (mut outcome, mut phase, mut said) = (Outcome::default(), None, Vec::new());
        let mut is_done = false;
        for line in (&mut self.output).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            match Message::read(&line) {
                Some(Message::Started(next)) => phase = Some(next),
                Some(Message::Spent(phase, time)) => {
                    *outcome.microseconds.entry(phase).or_default() += time
                }
                Some(Message::Launched(strategy)) => drop(outcome.strategies.insert(strategy)),
                Some(Message::Remark(remark)) => outcome.remarks.push(remark),
                Some(Message::Found(kind, text)) => outcome.finding = Some(Finding { kind, text }),
                Some(Message::Done) => {
                    is_done = true;
                    break;
                }
                None => said.push(line),
            }
        }
        if !is_done {
            self.cases_left = 0;
            let (status, said) = (self.process.wait()?, said.join(" "));
            let phase =
                phase.ok_or_else(|| format!("a worker did not start ({status}): {said}"))?;
            let (kind, text) = match status.signal() {
                Some(SIGPROF) => (Kind::Slow, format!("out of time in {phase:?}")),
                _ => (Kind::Crash, format!("{status} in {phase:?}: {said}")),
            };
            outcome.finding = Some(Finding { kind, text });
        }
        if let Some(text) = said
            .iter()
            .find_map(|line| line.strip_prefix("polyacc-emulator: error: "))
        {
            self.cases_left = 0;
            outcome.finding = Some(Finding {
                kind: Kind::Check,
                text: text.into(),
            });
        }
        outcome.remarks.extend(said);
        Ok(outcome)
    }
}

impl Drop for Worker {
    /// Waiting closes the worker's input, which ends it.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
