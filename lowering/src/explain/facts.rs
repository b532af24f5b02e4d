//! What was done with one SCoP, as plain data. The field names are those of the JSON.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

macro_rules! facts {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        // No estimate is a NaN.
        impl Eq for $name {}
    )*};
}

facts! {
    /// A static control part: loops that are modelled, scheduled and offloaded together.
    ScopExplanation {
        /// The function that it is in.
        function: String,
        /// Which of that function's SCoPs it is, from 0. A part of one that was too large has none.
        number: Option<usize>,
        /// Whether its function is so long that runs of its nests are cut into several SCoPs.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_cut: bool,
        /// The file that its lines and its statements' lines are in, where locations name one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        file: Option<String>,
        /// Its first line in the source.
        first_line: usize,
        /// The last line that has one of its operations.
        last_line: usize,
        /// Whether it runs as optimised code, where its run condition holds.
        offloaded: bool,
        /// What must hold for that when it is called.
        run_condition: String,
        /// The sizes and offsets that its loops depend on.
        parameters: Vec<Parameter>,
        /// Its arrays and scalars.
        arrays: Vec<ArrayFacts>,
        /// What the source calls `p0`, `A0` and the like, which the other fields use. No two are equal.
        #[serde(default)]
        source_names: BTreeMap<String, String>,
        /// Its statements.
        statements: Vec<StatementFacts>,
        /// The statements whose updates may run in any order.
        reductions: Vec<ReductionFacts>,
        /// Where values die.
        kills: Vec<KillFacts>,
        /// Its dependences, after it was rewritten to have fewer.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        dependences: Vec<DependenceFacts>,
        /// The order of its instances, in isl's YAML.
        schedule_tree: String,
        /// The loops of that order as C-like code, with pragmas.
        ast: String,
        /// One for each loop of `ast`, in order.
        loops: Vec<LoopFacts>,
        /// The allocations, copies and launches, as C-like code.
        host: String,
        /// Its kernels.
        kernels: Vec<KernelFacts>,
        /// What the time model expects of a call, if the sizes are known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        estimate: Option<Estimate>,
        /// The parameters that the arguments given leave open, so that there is no estimate.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        unknown_sizes: Vec<String>,
    }

    /// What the time model expects of one call of a SCoP. None of it is measured.
    Estimate {
        /// The card that it is for.
        card: String,
        /// The values of the SCoP's parameters.
        parameters: Vec<i64>,
        /// Whether the call is offloaded once the driver is up.
        on_device: bool,
        /// Whether it is if it must pay for the driver's start-up alone.
        on_device_at_once: bool,
        /// The source's loops on one core.
        host_ms: f64,
        /// The kernels and the copies.
        device_ms: f64,
        /// The copies.
        transfer_ms: f64,
        /// Those to the device.
        to_device_ms: f64,
        /// The start of the driver, which no other time includes.
        start_up_ms: f64,
        /// The launches of all kernels.
        launches: u64,
        /// The bytes that are copied in.
        bytes_to_device: u64,
        /// Those that are copied out.
        bytes_to_host: u64,
        /// What the kernels execute, padding and recomputation included.
        flops: u64,
        /// The bytes that they request of global memory.
        traffic_bytes: u64,
        /// The bandwidth of the card's DRAM.
        memory_bytes_per_second: f64,
        /// The least parameters for which `on_device` holds, as all arguments are scaled together.
        pays_from: Option<Vec<i64>>,
        /// The same for `on_device_at_once`.
        pays_at_once_from: Option<Vec<i64>>,
    }

    /// The same for all launches of one kernel. It is 0 for a version that the call does not pick.
    KernelEstimate {
        /// Their time.
        ms: f64,
        /// What takes the longest.
        bound: String,
        /// How many there are.
        launches: u64,
        /// What they execute.
        flops: u64,
        /// How long that would take at the full rate of the units that they use.
        peak_ms: f64,
        /// The bytes that they request of global memory.
        traffic_bytes: u64,
        /// Those that go to and from DRAM.
        memory_bytes: u64,
    }

    /// An integer that is fixed throughout a SCoP.
    Parameter {
        /// Such as `p0`.
        name: String,
        /// What it is in the source.
        source: String,
    }

    /// An array, or a scalar.
    ArrayFacts {
        /// Such as `A0`.
        name: String,
        /// What it is in the source.
        source: String,
        /// The type of its elements.
        element: String,
        /// `[first:size]` for each dimension of the box that is accessed, if it is on the device.
        extents: Option<String>,
        /// Whether it is copied to the device.
        copied_in: bool,
        /// Whether it is copied back.
        copied_out: bool,
    }

    /// Code that runs once for each iteration of the loops around it.
    StatementFacts {
        /// Such as `S0`.
        name: String,
        /// Its line in the source.
        line: usize,
        /// Those iterations, in isl's notation.
        domain: String,
        /// What the device does instead, if it does not run it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replaced: Option<String>,
    }

    /// A statement that only updates an accumulator.
    ReductionFacts {
        /// The statement.
        statement: String,
        /// Its line in the source.
        line: usize,
        /// The accumulator's array.
        array: String,
        /// Such as `add`.
        operator: String,
    }

    /// A point at which nobody needs an array's values.
    KillFacts {
        /// The array.
        array: String,
        /// The point.
        when: String,
    }

    /// The dependences from one statement to another.
    DependenceFacts {
        /// `flow`, `false` or `reduction`.
        kind: String,
        /// From the earlier instances to the later, in isl's notation.
        pairs: String,
    }

    /// A loop of the scheduled program.
    LoopFacts {
        /// Its counter in the listing.
        counter: String,
        /// The statements in it.
        statements: Vec<String>,
        /// No loop is inside it.
        innermost: bool,
        /// It carries no dependence, except perhaps between the updates of a reduction.
        parallel: bool,
        /// It is innermost and parallel.
        innermost_parallel: bool,
        /// It is parallel, and no loop around it is.
        outermost_parallel: bool,
        /// It is parallel only if its `broken_reductions` get partial results.
        reduction_parallel: bool,
        /// Its iterations are spread over threads.
        executed_in_parallel: bool,
        /// Each as an operator and an array, such as `add: A0`.
        broken_reductions: Vec<String>,
        /// For a loop that is not parallel, how far apart its nearest dependent iterations are.
        minimal_dependence_distance: Option<String>,
    }

    /// A GPU kernel.
    KernelFacts {
        /// Its name in the PTX.
        name: String,
        /// The statements that it runs.
        statements: Vec<String>,
        /// How they are mapped.
        strategy: String,
        /// Its number of blocks.
        grid: String,
        /// The threads of each.
        block: u32,
        /// Its buffers in shared memory.
        shared: Vec<Variable>,
        /// Each thread's own buffers.
        private: Vec<Variable>,
        /// What ptxas gave each thread, once it has run.
        registers: Option<u32>,
        /// What each thread runs, as C-like code.
        listing: String,
        /// Its part of the SCoP's estimate.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        estimate: Option<KernelEstimate>,
    }

    /// A buffer of a kernel.
    Variable {
        /// Its name in the listing.
        name: String,
        /// The array whose elements it holds.
        array: String,
        /// Its size.
        bytes: u64,
    }
}
