//! Calls a compiled function through its trampoline.

use std::ffi::{c_int, c_void};
use std::path::Path;

use polyacc_launcher::{Call, Layout, Reply, Returns, TRAMPOLINE, Value, load, store};

use crate::{Result, probe};
use polyacc_launcher::Library;

/// Arrays are aligned as a GPU's allocator would, which satisfies any vector access.
const ALIGNMENT: usize = 256;

unsafe extern "C" {
    static stdout: *mut c_void;
    fn setlinebuf(stream: *mut c_void);
    fn fflush(stream: *mut c_void) -> c_int;
}

pub fn perform(library: &Path, call: &Path, reply: &Path) -> Result<()> {
    let library = Library::open(library.as_os_str())?;
    let Call {
        arguments: mut values,
        returns,
        iteration_budget,
    } = load(call)?;

    let mut slots = Vec::new();
    let mut arrays = Vec::new();
    let mut paddings = Vec::new();
    for (argument, value) in values.iter_mut().enumerate() {
        match value {
            Value::Scalar(bytes) => slots.push(i64::from_le_bytes(*bytes)),
            Value::Complex(bytes) => slots.extend(bytes.chunks(bytes.len() / 2).map(|part| {
                part.iter()
                    .rfold(0, |word, &byte| word << 8 | i64::from(byte))
            })),
            Value::Array(layout, bytes) => {
                let length = bytes.len();
                let padding = align(bytes);
                let base = bytes[padding..].as_mut_ptr() as i64;
                slots.extend([base, base, layout.offset]);
                slots.extend(layout.sizes.iter().chain(&layout.strides));
                arrays.push(probe::Array {
                    argument,
                    base,
                    length,
                    sizes: layout.sizes.clone(),
                });
                paddings.push((argument, padding));
            }
        }
    }
    if let Some(budget) = iteration_budget {
        probe::attach(&library, arrays, budget, reply)?;
    }

    let mut results = vec![0; returns.iter().map(slot_count).sum()];
    // SAFETY: polyacc made the trampoline and the call from one signature. Beyond that the code is
    // the user's, and whatever it breaks ends with this process.
    unsafe {
        let trampoline: unsafe extern "C" fn(*const i64, *mut i64) = library.symbol(TRAMPOLINE)?;
        // An assertion prints its message and aborts, which flushes nothing.
        setlinebuf(stdout);
        trampoline(slots.as_ptr(), results.as_mut_ptr());
        fflush(std::ptr::null_mut());
    }

    // A result may be a view of an argument, so results are read before the arguments move.
    let mut rest = results.as_slice();
    for kind in &returns {
        let (slots, later) = rest.split_at(slot_count(kind));
        values.push(read_result(*kind, slots));
        rest = later;
    }
    for (argument, padding) in paddings {
        if let Value::Array(_, bytes) = &mut values[argument] {
            bytes.drain(..padding);
        }
    }
    let message = probe::finish(|iterations| Reply::Returned { values, iterations });
    Ok(store(&message, reply)?)
}

/// Pads the front of `bytes` so that its contents are aligned, and returns the padding's length.
fn align(bytes: &mut Vec<u8>) -> usize {
    bytes.reserve_exact(ALIGNMENT);
    let padding = bytes.as_ptr().align_offset(ALIGNMENT);
    bytes.splice(..0, std::iter::repeat_n(0, padding));
    padding
}

fn slot_count(kind: &Returns) -> usize {
    match kind {
        Returns::Scalar => 1,
        Returns::Complex { .. } => 2,
        Returns::Array { rank, .. } => 3 + 2 * rank,
    }
}

fn read_result(kind: Returns, slots: &[i64]) -> Value {
    let (rank, element_size) = match kind {
        Returns::Scalar => return Value::Scalar(slots[0].to_le_bytes()),
        Returns::Complex { part_size } => {
            let parts = slots
                .iter()
                .flat_map(|slot| slot.to_le_bytes().into_iter().take(part_size));
            return Value::Complex(parts.collect());
        }
        Returns::Array { rank, element_size } => (rank, element_size),
    };
    let base = slots[1] as *const u8;
    let (sizes, strides) = slots[3..].split_at(rank);
    let layout = Layout {
        offset: slots[2],
        sizes: sizes.to_vec(),
        strides: strides.to_vec(),
    };
    let mut bytes = Vec::new();
    layout.for_each(|_, position| {
        let element = base.wrapping_offset(position as isize * element_size as isize);
        // SAFETY: the function returned this descriptor, so the element is its to give.
        bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(element, element_size) });
    });
    Value::Array(Layout::dense(layout.sizes), bytes)
}
