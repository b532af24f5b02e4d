//! The child process that calls one function. A process has one driver, and compiled code may crash.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use libloading::Library;
use polyacc_bench::{Argument, Function, Size};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::bundle::Bundle;
use crate::frame::Frame;
use crate::timing::REPEATS;

/// The runner's first argument when it is this child. A [`Request`] follows, as JSON.
pub const VERB: &str = "--call";
/// The file that gets the milliseconds of each call. The first also loads the driver and the module.
pub const TIMES: &str = "times";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub nest: String,
    pub size: Size,
    pub function: Function,
    pub is_repeated: bool,
    /// Gets [`TIMES`], and the buffers that the call changed.
    pub folder: PathBuf,
}

pub fn main(request: &OsString) -> Result<()> {
    let request: Request = serde_json::from_slice(request.as_encoded_bytes())?;
    let bundle = Bundle::open()?;
    let nest = (bundle.nests.iter())
        .find(|nest| nest.name == request.nest)
        .ok_or("unknown nest")?;
    let input = nest.input(request.size).ok_or("unknown size")?;
    let library = bundle.folder.join(&request.function.library);
    let function = Trampoline::load(&library, &request.function.symbol)?;

    let pristine = Frame::draw(input, &nest.elements);
    let mut answer = pristine.clone();
    let mut milliseconds = vec![function.call(&mut answer)];
    if request.is_repeated {
        let (mut frame, start) = (pristine.clone(), Instant::now());
        let has_time = |&repeat: &usize| {
            repeat < REPEATS.fewest || start.elapsed().as_secs_f64() < REPEATS.seconds
        };
        for _ in (0..REPEATS.most).take_while(has_time) {
            frame.restore(&pristine);
            milliseconds.push(function.call(&mut frame));
            // An error that comes and goes is a race.
            if !frame.has_the_bits_of(&answer) {
                (frame.compare(&pristine, &answer))
                    .map_err(|error| format!("two calls disagree: {error}"))?;
            }
        }
    }
    answer.store_changes(&pristine, &request.folder)?;
    let times = serde_json::to_vec(&milliseconds)?;
    Ok(fs::write(request.folder.join(TIMES), times)?)
}

/// Its library stays loaded, so that the runtime's report comes at exit.
struct Trampoline(unsafe extern "C" fn(*const i64, *mut i64));

impl Trampoline {
    fn load(path: &Path, symbol: &str) -> Result<Self> {
        // SAFETY: the packer made the library, with a function of this type.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Self(*library.get(symbol.as_bytes())?))
        }
    }

    /// Returns the milliseconds that the call took.
    fn call(&self, frame: &mut Frame) -> f64 {
        let (arguments, results) = frame.buffers.split_at_mut(frame.input.arguments.len());
        let mut slots = Vec::new();
        for (argument, buffer) in frame.input.arguments.iter().zip(arguments) {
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
            (result.bytes_mut()).copy_from_slice(&word.to_le_bytes()[..length]);
        }
        elapsed.as_secs_f64() * 1e3
    }
}
