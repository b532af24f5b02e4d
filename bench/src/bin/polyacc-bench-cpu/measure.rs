//! Calls each version of a kernel on the same input.

use std::path::Path;
use std::time::{Duration, Instant};

use libloading::Library;
use polyacc_bench::{Argument, Size};
use polyacc_launcher::TRAMPOLINE;

use crate::Result;
use crate::catalogue::{Entry, Parameter};
use crate::frame::Frame;
use crate::versions::Versions;

/// A version is called again until it has had this many calls, or this much time.
const MOST_CALLS: usize = 10;
const ENOUGH: Duration = Duration::from_millis(500);
/// A little longer than libomp's idle threads spin.
const SETTLING: Duration = Duration::from_millis(220);

pub struct Row {
    pub name: &'static str,
    /// The best call of stock lowering, Polly and polyacc.
    pub seconds: [f64; 3],
    pub polly: &'static str,
    /// How answers differ from stock lowering's.
    pub wrong: Vec<String>,
}

pub fn all(entry: &Entry, size: Size, versions: &Versions) -> Result<Row> {
    let mut calls = entry.calls.iter();
    let (_, call) = calls.find(|(own, _)| *own == size).ok_or("unknown size")?;
    let input = call.input(size);
    let elements = Vec::from_iter(call.parameters.iter().map(Parameter::element));
    let pristine = Frame::draw(&input, &elements);
    std::thread::sleep(SETTLING);

    let [stock, polly, polyacc] = &versions.libraries;
    let (expected, first) = best_call(stock, &pristine)?;
    let (mut seconds, mut wrong) = ([first; 3], Vec::new());
    for (column, name, library) in [(1, "Polly", polly), (2, "polyacc", polyacc)] {
        let answer;
        (answer, seconds[column]) = best_call(library, &pristine)?;
        let error = answer.compare(&pristine, &expected).err();
        wrong.extend(error.map(|error| format!("{}, {name}: {error}", entry.name)));
    }
    Ok(Row {
        name: entry.name,
        seconds,
        polly: versions.polly,
        wrong,
    })
}

/// The answer, and the seconds of the quickest call.
fn best_call<'a>(library: &Path, pristine: &Frame<'a>) -> Result<(Frame<'a>, f64)> {
    // SAFETY: this program built the library, with a function of this type. It stays loaded, as
    // libomp's threads need.
    let function: unsafe extern "C" fn(*const i64, *mut i64) =
        unsafe { *Box::leak(Box::new(Library::new(library)?)).get(TRAMPOLINE.as_bytes())? };
    let (mut frame, mut times) = (pristine.clone(), Vec::new());
    while times.len() < MOST_CALLS && times.iter().sum::<Duration>() < ENOUGH {
        frame.restore(pristine);
        let mut slots = Vec::new();
        for (argument, buffer) in frame.input.arguments.iter().zip(&mut frame.buffers) {
            match argument {
                Argument::Scalar(bits) => slots.push(*bits as i64),
                Argument::Array(sample) => {
                    let base = buffer.bytes_mut().as_mut_ptr().expose_provenance() as i64;
                    slots.extend([base, base].into_iter().chain(sample.descriptor()));
                }
            }
        }
        let start = Instant::now();
        // SAFETY: the trampoline and the input were made from one signature, which has no results.
        unsafe { function(slots.as_ptr(), std::ptr::null_mut()) };
        times.push(start.elapsed());
    }
    Ok((frame, times.iter().min().map_or(0.0, Duration::as_secs_f64)))
}
