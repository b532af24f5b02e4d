//! Turns a parsed module into kernels that are ready to run.
//!
//! Each kernel is flattened (names resolved, calls inlined), its blocks are ordered so that
//! divergent lanes meet again, its registers get rows, and its instructions are decoded.

mod flatten;
pub mod ir;
mod layout;
mod rows;
mod variables;

pub use rows::Rows;

use crate::card;
use crate::isa::{self, Instruction, Op};
use crate::memory::{GlobalMemory, Segment};
use crate::ptx;
use std::collections::HashMap;
use std::sync::Arc;

pub struct Module {
    pub kernels: Vec<Arc<Kernel>>,
    /// The addresses of its `.global` and `.const` variables.
    pub variables: HashMap<String, u64>,
}

pub struct Kernel {
    pub name: String,
    /// `NN` of the module's `sm_NN`.
    pub target: u32,
    pub code: Vec<Instruction>,
    pub rows: Rows,
    pub parameters: Segment,
    /// Its last variable is the dynamic shared memory.
    pub shared: Segment,
    pub local: Segment,
    pub max_threads: u32,
    pub required_block: Option<[u32; 3]>,
    /// It uses atomics or prints, so its blocks run in order to give the same outcome every time.
    pub is_serial: bool,
    /// It uses mbarriers, `wgmma` or bulk copies, so its race check needs vector clocks.
    pub is_asynchronous: bool,
    pub registers: RegisterBudget,
}

/// What a kernel's directives say of the registers with which each thread starts.
#[derive(Clone, Copy, Default)]
pub struct RegisterBudget {
    pub exact: Option<u32>,
    pub most: Option<u32>,
}

impl RegisterBudget {
    fn of(function: &ptx::Function<'_>, threads: Option<u32>) -> Self {
        let blocks = function.min_blocks.unwrap_or(1);
        // Registers are allocated by eights.
        let share =
            |threads: u32| card::REGISTERS as u32 / threads.saturating_mul(blocks).max(1) / 8 * 8;
        let most = threads.map(|threads| share(threads).min(256));
        let named = function
            .max_registers
            .map(|count| count.min(256).next_multiple_of(8));
        Self {
            exact: named.filter(|&count| most.is_none_or(|most| count <= most)),
            most,
        }
    }
}

/// Allocates the module's variables under the name of `owner`, who frees them even on an error.
pub fn load(text: &str, memory: &mut GlobalMemory, owner: usize) -> Result<Module, ptx::Error> {
    let module = ptx::parse(text)?;
    let variables = variables::allocate(&module, memory, owner)?;
    let kernels = (module.functions.iter())
        .filter(|function| function.is_kernel)
        .map(|function| compile(&module, function, &variables).map(Arc::new))
        .collect::<Result<_, _>>()?;
    Ok(Module { kernels, variables })
}

fn compile(
    module: &ptx::Module<'_>,
    function: &ptx::Function<'_>,
    variables: &HashMap<String, u64>,
) -> Result<Kernel, ptx::Error> {
    let mut flat = flatten::flatten(module, function, variables)?;
    check_limits(&flat, module.header, function)?;
    let order = layout::order(&mut flat.blocks);
    let mut rows = Rows::assign(&flat, &order);

    // A block that does not run into its successor ends in a jump.
    let jump = |position: usize| {
        (flat.blocks[order[position]].next).filter(|next| order.get(position + 1) != Some(next))
    };
    let mut starts = vec![0; flat.blocks.len()];
    let mut length = 0;
    for (position, &block) in order.iter().enumerate() {
        starts[block] = length;
        length += flat.blocks[block].instructions.len() + usize::from(jump(position).is_some());
    }

    let mut context = isa::Context {
        rows: &mut rows,
        register_types: &flat.registers,
        block_starts: &starts,
        dynamic_shared: flat.dynamic_shared,
        target: module.header.target,
        exact_target: module.header.exact_target,
        wgmma_registers: isa::WgmmaRegisters::find(&flat.blocks),
        is_serial: false,
        is_asynchronous: false,
    };
    let mut code = Vec::with_capacity(length);
    for (position, &block) in order.iter().enumerate() {
        for instruction in &flat.blocks[block].instructions {
            code.push(isa::decode(instruction, &mut context)?);
        }
        code.extend(jump(position).map(|next| Instruction::synthetic(Op::Jump(starts[next]))));
    }

    let threads = |block: [u32; 3]| block.into_iter().fold(1, u32::saturating_mul);
    let bound = function.required_block.or(function.max_block).map(threads);
    Ok(Kernel {
        name: function.name.into(),
        target: module.header.target,
        code,
        is_serial: context.is_serial,
        is_asynchronous: context.is_asynchronous,
        registers: RegisterBudget::of(function, bound),
        rows,
        parameters: flat.parameters,
        shared: flat.shared,
        local: flat.local,
        max_threads: bound.unwrap_or(u32::MAX).min(card::MAX_BLOCK_THREADS),
        required_block: function.required_block,
    })
}

fn check_limits(
    flat: &ir::Kernel<'_>,
    header: ptx::Header,
    function: &ptx::Function<'_>,
) -> Result<(), ptx::Error> {
    for (what, segment, limit) in [
        (
            "static shared memory",
            &flat.shared,
            card::DEFAULT_SHARED_BYTES,
        ),
        ("local memory", &flat.local, card::MAX_LOCAL_BYTES),
        (
            "parameters",
            &flat.parameters,
            card::max_parameter_bytes(header.version),
        ),
    ] {
        if segment.size() > limit {
            let (name, size) = (function.name, segment.size());
            let message =
                format!("kernel `{name}` has {size} bytes of {what}, past the limit of {limit}");
            return Err(ptx::Error::new(function.line, message));
        }
    }
    Ok(())
}
