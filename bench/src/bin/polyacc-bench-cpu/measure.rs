//! Calls each version of a kernel on the same input.

use std::path::Path;
use std::time::Duration;

use polyacc_bench::{Buffers, Size, Trampoline};
use polyacc_launcher::TRAMPOLINE;

use crate::Result;
use crate::catalogue::{Entry, Parameter};
use crate::versions::Versions;

/// A version is called again until it has had this many calls, or this much time.
const MOST_CALLS: usize = 10;
const ENOUGH_MILLISECONDS: f64 = 500.0;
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
    let pristine = Buffers::draw(&input, &elements);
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
fn best_call<'a>(library: &Path, pristine: &Buffers<'a>) -> Result<(Buffers<'a>, f64)> {
    let function = Trampoline::load(library, TRAMPOLINE)?;
    let (mut answer, mut times) = (pristine.clone(), Vec::new());
    while times.len() < MOST_CALLS && times.iter().sum::<f64>() < ENOUGH_MILLISECONDS {
        answer.restore(pristine);
        times.push(function.call(&mut answer));
    }
    Ok((answer, times.into_iter().fold(f64::MAX, f64::min) / 1e3))
}
