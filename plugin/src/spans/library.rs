//! The functions of the languages' libraries that programs call between nests: prints, clocks and allocators.

use super::effects::{Access, Length};
use super::{READ, WRITE};
use crate::llvm::{Fact, Value};

/// The starts of the names of those that touch only their stream, and any text that they are given.
#[rustfmt::skip]
const STREAMS: [&str; 11] = [
    "_FortranAioBeginExternalListOutput", "_FortranAioBeginExternalFormattedOutput", "_FortranAioOutput", "_FortranAioEndIoStatement",
    "_ZNSo9_M_insert", "_ZNSolsE", "_ZSt16__ostream_insertIcSt11char_traitsIc", "_ZNSo3putEc", "_ZNSo5flushEv",
    "_ZNSt6chrono3_V212steady_clock3nowEv", "_ZNSt6chrono3_V212system_clock3nowEv",
];

/// But these follow pointers, or call the program.
const INDIRECT: [&str; 4] = ["Descriptor", "Derived", "Namelist", "_ZNSolsEP"];

/// Others, by their whole names.
#[rustfmt::skip]
const HARMLESS: [&str; 18] = [
    "printf", "puts", "putchar", "fprintf", "fputs", "fputc", "putc", "fwrite", "fflush", "__printf_chk", "__fprintf_chk",
    "clock", "omp_get_wtime", "rand", "_FortranACpuTime", "_FortranASystemClockCount", "_Znwm", "_Znam",
];

const MAX_CHAIN: usize = 128;
/// Of a `timeval` and a `timespec`.
const TIME_BYTES: i64 = 16;

pub fn accesses(call: Value) -> Option<Vec<Access>> {
    let arguments = call.operands();
    let name = call.callee()?.name();
    let is_null = |own: &Value| own.as_integer() == Some(0);
    match (&*name, &arguments[..]) {
        // Descriptors are no array's elements.
        ("polyacc.assigned_bytes", _) => Some(Vec::new()),
        _ if is_harmless(call) => Some(Vec::new()),
        _ if call.library_callee().is_none() => None,
        ("clock_gettime", &[_, time]) => {
            Some(vec![(time, Length::Bytes(TIME_BYTES), READ | WRITE)])
        }
        ("gettimeofday", &[time, zone]) if is_null(&zone) => {
            Some(vec![(time, Length::Bytes(TIME_BYTES), READ | WRITE)])
        }
        ("_ZdlPvm" | "_ZdaPvm", &[object, bytes]) => {
            Some(vec![(object, Length::Value(bytes), WRITE)])
        }
        ("free", &[object]) if object.library_callee().as_deref() == Some("malloc") => {
            Some(vec![(object, Length::Value(object.operand(0)), WRITE)])
        }
        _ => None,
    }
}

fn is_harmless(call: Value) -> bool {
    let is_listed = |name: String| {
        HARMLESS.contains(&&*name)
            || STREAMS.iter().any(|own| name.starts_with(own))
                && !INDIRECT.iter().any(|own| name.contains(own))
    };
    let is_given_no_memory = |own: Value| {
        !own.ty().is_pointer()
            || own.as_integer() == Some(0)
            || own.object().has(Fact::ReadOnly)
            || is_standard_stream(own, MAX_CHAIN)
    };
    call.library_callee().is_some_and(is_listed)
        && call.operands().into_iter().all(is_given_no_memory)
}

/// Another may write to the program's memory. `depth` bounds the way back through a chain of prints.
fn is_standard_stream(stream: Value, depth: usize) -> bool {
    let is_named = |own: Value, names: [&str; 2]| {
        own.block().is_none() && !own.is_argument() && names.contains(&&*own.name())
    };
    match (stream.operation(), stream.library_callee()) {
        _ if depth == 0 => false,
        ("load", _) => is_named(stream.operand(0), ["stdout", "stderr"]),
        ("phi", _) => stream
            .operands()
            .into_iter()
            .all(|own| is_standard_stream(own, depth / 2)),
        (_, Some(name)) if name.starts_with("_FortranAioBeginExternal") => true,
        (_, Some(name)) => {
            STREAMS.iter().any(|own| name.starts_with(own))
                && stream
                    .operands()
                    .first()
                    .is_some_and(|&own| is_standard_stream(own, depth - 1))
        }
        _ => is_named(stream, ["_ZSt4cout", "_ZSt4cerr"]),
    }
}
