//! The child process that calls one function. A process has one driver, and compiled code may crash.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use polyacc_bench::{Buffers, Function, Size, Trampoline};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::bundle::Bundle;
use crate::timing::REPEATS;

/// The option that makes the runner this child. A [`Request`] follows, as JSON.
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

pub fn main(request: &str) -> Result<()> {
    let request: Request = serde_json::from_str(request)?;
    let bundle = Bundle::open()?;
    let nest = (bundle.nests.iter())
        .find(|nest| nest.name == request.nest)
        .ok_or("unknown nest")?;
    let input = nest.input(request.size).ok_or("unknown size")?;
    let library = bundle.folder.join(&request.function.library);
    let function = Trampoline::load(&library, &request.function.symbol)?;

    let pristine = Buffers::draw(input, &nest.elements);
    let mut answer = pristine.clone();
    let mut milliseconds = vec![function.call(&mut answer)];
    if request.is_repeated {
        let (mut repeated, start) = (pristine.clone(), Instant::now());
        let has_time = |&repeat: &usize| {
            repeat < REPEATS.fewest || start.elapsed().as_secs_f64() < REPEATS.seconds
        };
        for _ in (0..REPEATS.most).take_while(has_time) {
            repeated.restore(&pristine);
            milliseconds.push(function.call(&mut repeated));
            // An error that comes and goes is a race.
            if !repeated.has_the_bits_of(&answer) {
                (repeated.compare(&pristine, &answer))
                    .map_err(|error| format!("two calls disagree: {error}"))?;
            }
        }
    }
    answer.store_changes(&pristine, &request.folder)?;
    let times = serde_json::to_vec(&milliseconds)?;
    Ok(fs::write(request.folder.join(TIMES), times)?)
}
