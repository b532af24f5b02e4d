//! Talks to the Python process that runs PyTorch's versions of the nests.
//!
//! One process serves them all, since importing PyTorch takes seconds. It idles between requests, with
//! its context, so on a card in exclusive-process mode each request has a process of its own.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use polyacc_bench::{Argument, Buffers, Scalar};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::Result;
use crate::process::TooSlow;
use crate::timing::REPEATS;

#[derive(Deserialize)]
pub struct Reply {
    pub library: String,
    /// Empty on the CPU.
    pub milliseconds: Vec<f64>,
}

pub struct Libraries {
    pub version: String,
    command: Command,
    worker: Option<Worker>,
    is_exclusive: bool,
}

impl Libraries {
    /// `device` is `cuda` or `cpu`.
    pub fn start(
        python: &Path,
        script: &Path,
        device: &str,
        is_exclusive: bool,
        limit: Duration,
    ) -> Result<Self> {
        let mut command = Command::new(python);
        command.arg("-B").arg(script).arg(device);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let (worker, version) = Worker::start(&mut command, limit)?;
        Ok(Self {
            version,
            command,
            worker: (!is_exclusive).then_some(worker),
            is_exclusive,
        })
    }

    /// Leaves the version's outputs in `answer`. There is no reply if the nest has no version.
    pub fn run(
        &mut self,
        nest: &str,
        pristine: &Buffers,
        answer: &Path,
        limit: Duration,
    ) -> Result<Option<Reply>> {
        let deadline = Instant::now() + limit;
        let inputs = tempfile::tempdir()?;
        let mut arguments = Vec::new();
        for (position, argument) in pristine.input.arguments.iter().enumerate() {
            arguments.push(match (argument, pristine.elements[position]) {
                (Argument::Scalar(bits), Scalar::Float(float)) => json!(float.decode(*bits)),
                (Argument::Scalar(bits), _) => json!(bits),
                (Argument::Array(sample), element) => {
                    let file = Buffers::file(inputs.path(), position);
                    fs::write(&file, pristine.get(position))?;
                    json!({ "file": file, "element": element.to_string(), "sizes": sample.sizes() })
                }
            });
        }
        let request =
            json!({ "nest": nest, "arguments": arguments, "answer": answer, "repeats": REPEATS });
        // A failure may leave a broken context behind, so only a worker that succeeds is kept.
        let mut worker = match self.worker.take() {
            Some(worker) => worker,
            None => Worker::start(&mut self.command, limit)?.0,
        };
        writeln!(worker.requests, "{request}")?;
        let reply = worker.reply(deadline.saturating_duration_since(Instant::now()))?;
        self.worker = (!self.is_exclusive).then_some(worker);
        Ok(reply)
    }
}

struct Worker {
    child: Child,
    requests: ChildStdin,
    replies: Receiver<String>,
}

impl Worker {
    /// Also returns PyTorch's version.
    fn start(command: &mut Command, limit: Duration) -> Result<(Self, String)> {
        let mut child = (command.spawn())
            .map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
        let requests = child.stdin.take().expect("it is piped");
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let (sender, replies) = mpsc::channel();
        thread::spawn(move || {
            (lines.map_while(|line| line.ok())).try_for_each(|line| sender.send(line))
        });
        let worker = Self {
            child,
            requests,
            replies,
        };
        let version = worker.reply(limit)?;
        Ok((worker, version))
    }

    fn reply<T: DeserializeOwned>(&self, limit: Duration) -> Result<T> {
        match self.replies.recv_timeout(limit) {
            Ok(line) => Ok(serde_json::from_str::<std::result::Result<T, String>>(
                &line,
            )??),
            Err(RecvTimeoutError::Timeout) => Err(TooSlow(limit).into()),
            Err(RecvTimeoutError::Disconnected) => Err("Python ended with no reply".into()),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
