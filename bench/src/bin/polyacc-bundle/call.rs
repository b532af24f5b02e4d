//! The child process that calls one nest. A process has one driver, and compiled code may crash.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use libloading::Library;
use polyacc_bench::{Argument, COMPILED, Element, Input, MANIFEST, Nest, REFERENCE};
use polyacc_launcher::TRAMPOLINE;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::compare::largest_error;
use crate::options::Size;

/// The runner's first argument when it is the child: `--call NEST SIZE REPEATS REPLY`.
pub const VERB: &str = "--call";

/// A slow nest is repeated less often than asked, but at least this often.
const FEWEST_REPEATS: usize = 3;
const REPEAT_TIME: Duration = Duration::from_secs(5);

/// As a GPU's allocator aligns, which satisfies any vector access.
const ALIGNMENT: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub input: String,
    /// The largest relative error, or where the answer is wrong.
    pub verdict: std::result::Result<f64, String>,
    pub reference_milliseconds: f64,
    /// Each call of the compiled function. The first also loads the driver and the module.
    pub call_milliseconds: Vec<f64>,
}

pub fn main(arguments: &[OsString]) -> Result<()> {
    let [folder, size, repeats, reply] = arguments else {
        return Err(format!("usage: {VERB} NEST SIZE REPEATS REPLY").into());
    };
    let (folder, repeats) = (Path::new(folder), repeats.to_string_lossy().parse()?);
    let nest: Nest = serde_json::from_slice(&fs::read(folder.join(MANIFEST))?)?;
    let input = match Size::named(&size.to_string_lossy()).ok_or("unknown size")? {
        Size::Small => &nest.small,
        Size::Large => &nest.large,
    };
    let (reference, compiled) = (
        Function::load(&folder.join(REFERENCE))?,
        Function::load(&folder.join(COMPILED))?,
    );

    let pristine = Frame::new(input, &nest.elements);
    let (mut expected, mut frame) = (pristine.duplicate(), pristine.duplicate());
    let reference_milliseconds = reference.call(input, &mut expected);
    let judge = |frame: &Frame| frame.compare(&pristine, &expected, input, &nest.elements);
    let mut call_milliseconds = vec![compiled.call(input, &mut frame)];
    let mut verdict = judge(&frame);

    let start = Instant::now();
    let has_time = |&repeat: &usize| repeat < FEWEST_REPEATS || start.elapsed() < REPEAT_TIME;
    for _ in (0..repeats).take_while(has_time) {
        frame.restore(&pristine);
        call_milliseconds.push(compiled.call(input, &mut frame));
        // An error that comes and goes is a race.
        verdict = verdict.and_then(|error| Ok(error.max(judge(&frame)?)));
    }
    let input = input.description.clone();
    Ok(fs::write(
        reply,
        serde_json::to_vec(&Reply {
            input,
            verdict,
            reference_milliseconds,
            call_milliseconds,
        })?,
    )?)
}

/// Aligned bytes.
struct Buffer {
    padded: Vec<u8>,
    start: usize,
}

impl Buffer {
    fn zeros(length: usize) -> Self {
        let mut padded = vec![0_u8; length + ALIGNMENT];
        let start = padded.as_ptr().align_offset(ALIGNMENT);
        padded.truncate(start + length);
        Self { padded, start }
    }

    fn bytes(&self) -> &[u8] {
        &self.padded[self.start..]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.padded[self.start..]
    }
}

/// A buffer for each argument and each result. That of a scalar argument is empty.
struct Frame(Vec<Buffer>);

impl Frame {
    fn new(input: &Input, elements: &[Element]) -> Self {
        let buffers = elements.iter().enumerate().map(|(position, &element)| {
            match input.arguments.get(position) {
                None => Buffer::zeros(element.bytes()),
                Some(Argument::Scalar(_)) => Buffer::zeros(0),
                Some(Argument::Array(sample)) => {
                    let mut buffer = Buffer::zeros(sample.buffer_bytes(element));
                    sample.draw(element, buffer.bytes_mut());
                    buffer
                }
            }
        });
        Self(buffers.collect())
    }

    fn duplicate(&self) -> Self {
        let mut copy = Self(
            self.0
                .iter()
                .map(|buffer| Buffer::zeros(buffer.bytes().len()))
                .collect(),
        );
        copy.restore(self);
        copy
    }

    fn restore(&mut self, source: &Self) {
        for (buffer, source) in self.0.iter_mut().zip(&source.0) {
            buffer.bytes_mut().copy_from_slice(source.bytes());
        }
    }

    fn compare(
        &self,
        pristine: &Self,
        expected: &Self,
        input: &Input,
        elements: &[Element],
    ) -> std::result::Result<f64, String> {
        (0..self.0.len()).try_fold(0.0, |largest: f64, position| {
            let buffers = [pristine, self, expected].map(|frame| frame.0[position].bytes());
            match largest_error(elements[position], buffers, input.tolerances[position]) {
                Ok(error) => Ok(largest.max(error)),
                Err(mismatch) => Err(match position.checked_sub(input.arguments.len()) {
                    None => format!("argument {position}: {mismatch}"),
                    Some(result) => format!("result {result}: {mismatch}"),
                }),
            }
        })
    }
}

/// The trampoline of a library that stays loaded, so that the runtime's report comes at exit.
struct Function(unsafe extern "C" fn(*const i64, *mut i64));

impl Function {
    fn load(path: &Path) -> Result<Self> {
        // SAFETY: the packer made the library, with a trampoline of this type.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Self(*library.get(TRAMPOLINE.as_bytes())?))
        }
    }

    /// Returns the milliseconds that the call took.
    fn call(&self, input: &Input, frame: &mut Frame) -> f64 {
        let (arguments, results) = frame.0.split_at_mut(input.arguments.len());
        let mut slots = Vec::new();
        for (argument, buffer) in input.arguments.iter().zip(arguments) {
            match argument {
                Argument::Scalar(bits) => slots.push(*bits as i64),
                Argument::Array(sample) => {
                    let base = buffer.bytes_mut().as_mut_ptr().expose_provenance() as i64;
                    slots.extend([base, base].into_iter().chain(sample.descriptor()));
                }
            }
        }
        let mut words = vec![0; results.len()];
        let start = Instant::now();
        // SAFETY: the packer made the trampoline and the input from one signature. Whatever the
        // code breaks beyond that ends with this process.
        unsafe { self.0(slots.as_ptr(), words.as_mut_ptr()) };
        let elapsed = start.elapsed();
        for (result, word) in results.iter_mut().zip(words) {
            let length = result.bytes().len();
            result
                .bytes_mut()
                .copy_from_slice(&word.to_le_bytes()[..length]);
        }
        elapsed.as_secs_f64() * 1e3
    }
}
