//! The host operations of the `polyacc` dialect become the calls that
//! `runtime/include/polyacc_runtime.h` declares.

mod assertions;
mod device_calls;
mod mirrors;
mod spans;

use super::constants::Table;
use super::data::{Globals, Image, address_of};
use crate::device_entry::is_argument;
use crate::import::FAILED_ASSERTION;
use crate::operations::{element_bits, scalar_bits};
use crate::to_cubin::images_of;
use polyacc_dialects::ir::{shape, strides};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::gpu::Card;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Lowers every session in the module, and takes the `gpu.binary`s into globals. Returns the table of
/// constants, if a session needs one.
pub(super) fn lower<'c>(
    context: &'c Context,
    module: Op<'c>,
    unwinds: bool,
) -> Result<Option<Table>, Failed> {
    if let Some(gpu_module) = module.find_all("gpu.module").first() {
        return Err(gpu_module.error("polyacc-to-cubin must run before polyacc-to-llvm"));
    }
    let ops = Vec::from_iter(
        module
            .walk()
            .into_iter()
            .filter(|&op| op.dialect() == "polyacc" && !crate::views::is_view(op)),
    );
    if ops.is_empty() && (!unwinds || module.find_all("cf.assert").is_empty()) {
        return Ok(None);
    }
    let (images, kernels) = take_device_code(module)?;
    let mut globals = Globals::new(context, module);
    let mut lowering = Lowering {
        context,
        program: globals.program(&images, &kernels),
        constants: Table::declare(module, &mut globals),
        globals,
        kernels,
        scratch: HashMap::new(),
        callees: BTreeMap::new(),
        unwinds,
    };
    if unwinds {
        lowering.stop_at_assertions(module);
    }
    lowering.adapt_host_code(module)?;
    ops.into_iter().try_for_each(|op| lowering.lower(op))?;
    lowering.declare_callees(module)?;
    Ok(lowering.constants)
}

/// Erases the binaries. Returns their images, and the sorted names of the kernels that are launched.
fn take_device_code<'c>(module: Op<'c>) -> Result<(Vec<Image>, Vec<&'c str>), Failed> {
    let (mut images, launches) = (Vec::<Image>::new(), module.find_all("polyacc.launch"));
    let mut defined = BTreeSet::new();
    for binary in module.find_all("gpu.binary") {
        for image in images_of(binary) {
            if images.iter().any(|earlier| earlier.code.arch == image.arch) {
                return Err(binary.error(format_args!(
                    "there is more than one image for {}",
                    image.arch
                )));
            }
            let owner = binary.string("sym_name").unwrap_or_default();
            defined.extend(
                image
                    .kernels
                    .iter()
                    .map(|kernel| (owner, kernel.name.clone())),
            );
            let own = launches
                .iter()
                .filter(|launch| launch.symbol("kernel").is_some_and(|path| path[0] == owner));
            let needed = own
                .filter_map(|launch| launch.integer("shared_bytes"))
                .max();
            let card = Card::of_arch(image.arch.number());
            let is_specific = image.is_arch_specific()
                || card.is_some_and(|card| needed > Some(card.portable().shared_bytes));
            images.push(Image {
                code: image,
                is_specific,
            });
        }
        binary.erase();
    }
    // With no portable image to prefer, any card may try these. A launch that needs too much then fails.
    if images.iter().all(|image| image.is_specific) {
        images
            .iter_mut()
            .for_each(|image| image.is_specific = false);
    }
    let mut launched = BTreeSet::new();
    for launch in launches {
        match launch.symbol("kernel").unwrap_or_default()[..] {
            [owner, name] if defined.contains(&(owner, name.to_owned())) => launched.insert(name),
            _ => return Err(launch.error("the launched kernel is in no gpu.binary")),
        };
    }
    Ok((images, Vec::from_iter(launched)))
}

struct Lowering<'c> {
    context: &'c Context,
    globals: Globals<'c>,
    program: String,
    constants: Option<Table>,
    kernels: Vec<&'c str>,
    /// Each function's one buffer for the lists that calls take, and its length in words. It is
    /// allocated on entry, so that a launch in a loop does not grow the stack.
    scratch: HashMap<Op<'c>, (Op<'c>, usize)>,
    /// The type of each runtime function that is called.
    callees: BTreeMap<String, Type<'c>>,
    unwinds: bool,
}

impl<'c> Lowering<'c> {
    fn lower(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let b = Builder::before(self.context, op);
        let operands = op.operands();
        let (i32, i64) = (b.int_type(32), b.int_type(64));
        let result = match op.name() {
            "polyacc.open" => {
                let arguments = [
                    address_of(b, &self.program),
                    self.text(op, "name"),
                    self.device_call(op).unwrap_or_else(|| null(b)),
                    b.const_i32(op.has_attr("managed").into()),
                ];
                let session = self.call(op, &arguments, &[b.pointer_type(0)]).result(0);
                if let Some(table) = self.constants.as_ref().filter(|_| op.has_attr("constants")) {
                    let [count, list] = table.arguments(b);
                    self.call_named(b, "polyacc_constants", &[session, count, list], &[]);
                }
                Some(session)
            }
            "polyacc.begin_span" | "polyacc.end_span" => {
                self.span_boundary(op);
                None
            }
            "polyacc.access" => self.access(op).map(|()| None)?,
            "polyacc.suspend" => Some(self.call(op, &[], &[i64]).result(0)),
            "polyacc.next_piece" => return self.next_piece(op),
            "polyacc.require" => {
                let waived = op
                    .has_attr("advisory")
                    .then(|| self.is_device_call(op))
                    .flatten();
                let condition = waived.map_or(operands[1], |waived| b.ori(waived, operands[1]));
                let condition = convert(b, "arith.extui", condition, i32);
                let reason = op.string("reason").unwrap_or_default();
                let (callee, text) = match reason.strip_prefix(FAILED_ASSERTION) {
                    Some(text) if self.unwinds => ("polyacc_assert", text),
                    _ => ("polyacc_require", reason),
                };
                let text = address_of(b, &self.globals.string(text));
                self.call_named(b, callee, &[operands[0], condition, text], &[]);
                None
            }
            "polyacc.weigh" => {
                let arch = b.const_i64(op.integer("arch").unwrap_or_default());
                let ([length, words], [count, parameters]) =
                    (self.words(op, "formulas"), self.list(op, &operands[1..])?);
                self.call(
                    op,
                    &[operands[0], arch, length, words, count, parameters],
                    &[],
                );
                None
            }
            "polyacc.choose" => return self.choose(op),
            "polyacc.tensor_map" => return self.tensor_map(op),
            "polyacc.borrow" => return self.borrow(op),
            "polyacc.give_back" | "polyacc.resume" => {
                self.call(op, &operands, &[]);
                None
            }
            "polyacc.touch" => {
                let (name, written) = (
                    self.text(op, "name"),
                    b.const_i32(op.has_attr("written").into()),
                );
                let [host, bytes, rank, axes] = self.host_box(op, None)?;
                self.call(
                    op,
                    &[operands[0], name, host, bytes, rank, axes, written],
                    &[],
                );
                None
            }
            "polyacc.connect" => Some(self.call(op, &operands, &[i32]).result(0)),
            "polyacc.alloc" => {
                let bytes = element_bytes(b, op, op.type_attr("element_type").unwrap_or(i64))?;
                let [rank, extents] = self.list(op, &operands[1..])?;
                let limit = b.const_i64(op.integer("limit").unwrap_or_default());
                let address = self
                    .call(op, &[operands[0], bytes, rank, extents, limit], &[i64])
                    .result(0);
                Some(convert(b, "llvm.inttoptr", address, op.result(0).ty()))
            }
            "polyacc.place" => return self.place(op),
            "polyacc.fetch" => {
                let array = HostArray::of(b, op, operands[1])?;
                Some(
                    self.call(
                        op,
                        &[operands[0], array.address, array.element_bytes],
                        &[i64],
                    )
                    .result(0),
                )
            }
            "polyacc.copy_in" | "polyacc.copy_out" => {
                let segments = op.operand_segments();
                let device = convert(b, "llvm.ptrtoint", segments[4][0], i64);
                let [host, bytes, rank, axes] = self.host_box(op, Some(&segments[5]))?;
                let mut arguments = vec![operands[0], host, device, bytes, rank, axes];
                match op.integers("steps").filter(|_| op.is("polyacc.copy_out")) {
                    Some(steps) => {
                        arguments.push(address_of(b, &self.globals.integers(&steps)));
                        self.call_named(b, "polyacc_copy_out_strided", &arguments, &[])
                    }
                    None => self.call(op, &arguments, &[]),
                };
                None
            }
            "polyacc.mask" => {
                let device = convert(b, "llvm.ptrtoint", operands[1], i64);
                let [rank, extents] = self.list(op, &operands[2..])?;
                let mask = self.call(op, &[operands[0], device, rank, extents], &[i64]);
                Some(convert(
                    b,
                    "llvm.inttoptr",
                    mask.result(0),
                    op.result(0).ty(),
                ))
            }
            "polyacc.flag" => {
                self.name_assertions(op);
                let flag = self.call(op, &operands, &[i64]).result(0);
                Some(convert(b, "llvm.inttoptr", flag, op.result(0).ty()))
            }
            "polyacc.out_of_bounds" => {
                let name = self.text(op, "name");
                self.call(op, &[name], &[]);
                None
            }
            "polyacc.launch" => {
                let name = op
                    .symbol("kernel")
                    .and_then(|symbol| symbol.last().copied());
                let kernel = self.kernels.partition_point(|&kernel| Some(kernel) < name);
                let threads = b.const_i64(op.integer("threads").unwrap_or_default());
                let shared_bytes = b.const_i64(op.integer("shared_bytes").unwrap_or_default());
                let words: Result<Vec<_>, _> = operands[2..]
                    .iter()
                    .map(|&value| word(b, op, value))
                    .collect();
                let [count, words] = self.list(op, &words?)?;
                self.call(
                    op,
                    &[
                        operands[0],
                        b.const_i64(kernel as i64),
                        operands[1],
                        threads,
                        shared_bytes,
                        count,
                        words,
                    ],
                    &[],
                );
                None
            }
            "polyacc.close" => Some(self.close(op, operands[0])),
            _ => return Err(op.error("polyacc-to-gpu must run before polyacc-to-llvm")),
        };
        op.replace_with(result.as_slice());
        Ok(())
    }

    fn place(&mut self, op: Op<'c>) -> Result<(), Failed> {
        /// Of `extent` among the words of a `polyacc_axis`.
        const EXTENT: usize = 2;
        self.use_mirror(op)?;
        let (b, operands) = (Builder::before(self.context, op), op.operands());
        let (word, extents) = (b.int_type(64), &operands[3..]);
        let array = HostArray::of(b, op, operands[1])?;
        let origin = vec![b.const_i64(0); extents.len()];
        let [rank, axes] = self.axes(op, [&origin, &array.sizes, extents, &array.strides])?;
        let [limit, alignment] =
            ["limit", "alignment"].map(|name| b.const_i64(op.integer(name).unwrap_or_default()));
        let alignment = b.select(operands[2], alignment, b.const_i64(0));
        let flags = [op.has_attr("written"), is_argument(operands[1])];
        let [written, argument] = flags.map(|flag| b.const_i32(flag.into()));
        let (first, rest) = (
            [operands[0], array.address, array.element_bytes],
            [axes, limit, alignment, written, argument],
        );
        let address = match op.has_attr("any_length") && extents.len() == 1 {
            true => self.call_named(
                b,
                "polyacc_place_vector",
                &[&first[..], &rest].concat(),
                &[word],
            ),
            false => self.call(op, &[&first[..], &[rank], &rest].concat(), &[word]),
        };
        let address = address.result(0);
        let mut results = vec![convert(b, "llvm.inttoptr", address, op.result(0).ty())];
        let placed = (0..extents.len()).map(|dimension| slot(b, axes, 4 * dimension + EXTENT));
        results.extend(placed.map(|extent| convert(b, "llvm.load", extent, word)));
        op.replace_with(&results);
        Ok(())
    }

    fn next_piece(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let b = Builder::before(self.context, op);
        let [_, piece] = self.list(op, &[b.const_i64(0); 2])?;
        let unit = b.const_i64(op.integer("unit").unwrap_or_default());
        let exists = self.call(
            op,
            &[op.operand(0), op.operand(1), unit, piece],
            &[b.int_type(32)],
        );
        let exists = b.cmpi(Compare::Ne, exists.result(0), b.const_i32(0));
        let [first, end] =
            [0, 1].map(|end| convert(b, "llvm.load", slot(b, piece, end), b.int_type(64)));
        op.replace_with(&[exists, first, end]);
        Ok(())
    }

    fn choose(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let (b, operands, count) = (
            Builder::before(self.context, op),
            op.operands(),
            op.results().len(),
        );
        let [length, words] = self.words(op, "formulas");
        let [_, list] = self.list(op, &[&operands[1..], &vec![b.const_i64(0); count]].concat())?;
        let (parameters, choices) = (operands.len() - 1, slot(b, list, operands.len() - 1));
        let [parameters, choice_count] = [parameters, count].map(|count| b.const_i64(count as i64));
        self.call(
            op,
            &[
                operands[0],
                length,
                words,
                parameters,
                list,
                choice_count,
                choices,
            ],
            &[],
        );
        let load = |position| convert(b, "llvm.load", slot(b, choices, position), b.int_type(64));
        op.replace_with(&Vec::from_iter((0..count).map(load)));
        Ok(())
    }

    fn tensor_map(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let (b, operands, count) = (
            Builder::before(self.context, op),
            op.operands(),
            op.results().len(),
        );
        let ([rank, sizes], device) = (self.words(op, "sizes"), word(b, op, operands[1])?);
        let [_, map] = self.list(op, &[&vec![b.const_i64(0); count], &operands[2..]].concat())?;
        let [extents, ends] = [0, operands.len() / 2 - 1].map(|first| slot(b, map, count + first));
        self.call(
            op,
            &[operands[0], device, rank, extents, ends, sizes, map],
            &[],
        );
        let load = |position| convert(b, "llvm.load", slot(b, map, position), b.int_type(64));
        op.replace_with(&Vec::from_iter((0..count).map(load)));
        Ok(())
    }

    fn borrow(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let (b, operands) = (Builder::before(self.context, op), op.operands());
        let addresses = operands[1..]
            .iter()
            .map(|&array| word(b, op, array))
            .collect::<Result<Vec<_>, _>>()?;
        let ([count, arrays], [_, written]) =
            (self.list(op, &addresses)?, self.words(op, "written"));
        let done = self
            .call(
                op,
                &[operands[0], count, arrays, written],
                &[b.int_type(32)],
            )
            .result(0);
        let mut results = vec![b.cmpi(Compare::Ne, done, b.const_i32(0))];
        let copy = |position| convert(b, "llvm.load", slot(b, arrays, position), b.pointer_type(1));
        results.extend((0..addresses.len()).map(copy));
        op.replace_with(&results);
        Ok(())
    }

    /// The length and the address of an attribute's integers.
    fn words(&mut self, op: Op<'c>, attribute: &str) -> [Value<'c>; 2] {
        let (b, words) = (
            Builder::before(self.context, op),
            op.integers(attribute).unwrap_or_default(),
        );
        [
            b.const_i64(words.len() as i64),
            address_of(b, &self.globals.integers(&words)),
        ]
    }

    /// Calls the runtime function that has the name of `op`.
    fn call(&mut self, op: Op<'c>, arguments: &[Value<'c>], results: &[Type<'c>]) -> Op<'c> {
        let b = Builder::before(self.context, op);
        self.call_named(b, &op.name().replace('.', "_"), arguments, results)
    }

    fn call_named(
        &mut self,
        b: Builder<'c>,
        callee: &str,
        arguments: &[Value<'c>],
        results: &[Type<'c>],
    ) -> Op<'c> {
        let inputs = Vec::from_iter(arguments.iter().map(|argument| argument.ty()));
        let result = results
            .first()
            .copied()
            .unwrap_or_else(|| b.parse_type("!llvm.void"));
        let ty = melior::dialect::llvm::r#type::function(result, &inputs, false);
        self.callees.insert(callee.to_owned(), ty);
        super::call(b, callee, arguments, results)
    }

    fn declare_callees(&self, module: Op<'c>) -> Result<(), Failed> {
        for op in module.body().ops() {
            if let Some(name) = op
                .string("sym_name")
                .filter(|&name| self.callees.contains_key(name))
            {
                return Err(op.error(format_args!(
                    "the name `{name}` belongs to polyacc's runtime"
                )));
            }
        }
        let b = Builder::at_end(self.context, module.body(), module.location());
        for (name, &ty) in &self.callees {
            super::declare(b, name, ty);
        }
        Ok(())
    }

    /// A string attribute as a C string. Only the name of an array is optional.
    fn text(&mut self, op: Op<'c>, attribute: &str) -> Value<'c> {
        let symbol = self
            .globals
            .string(op.string(attribute).unwrap_or("an array"));
        address_of(Builder::before(self.context, op), &symbol)
    }

    /// The address of element `[0]...[0]`, the element's size, the rank and the `polyacc_axis`
    /// list of a touch or a copy. `extents` defaults to the host array's.
    fn host_box(
        &mut self,
        op: Op<'c>,
        extents: Option<&[Value<'c>]>,
    ) -> Result<[Value<'c>; 4], Failed> {
        let b = Builder::before(self.context, op);
        let segments = op.operand_segments();
        let array = HostArray::of(b, op, segments[1][0])?;
        let extents = extents.unwrap_or(&array.sizes);
        let [rank, axes] = self.axes(op, [&segments[2], &segments[3], extents, &array.strides])?;
        Ok([array.address, array.element_bytes, rank, axes])
    }

    /// The rank and the address of a `polyacc_axis` list, from a list for each of its fields.
    fn axes(&mut self, op: Op<'c>, fields: [&[Value<'c>]; 4]) -> Result<[Value<'c>; 2], Failed> {
        let rank = fields[0].len();
        let words = (0..rank).flat_map(|dimension| fields.map(|field| field[dimension]));
        let [_, axes] = self.list(op, &Vec::from_iter(words))?;
        Ok([
            Builder::before(self.context, op).const_i64(rank as i64),
            axes,
        ])
    }

    /// Stores `i64`s in the function's buffer, and returns their number and their address.
    fn list(&mut self, op: Op<'c>, words: &[Value<'c>]) -> Result<[Value<'c>; 2], Failed> {
        let function = op
            .ancestors()
            .find(|op| op.is("func.func") || op.is("llvm.func"));
        let function = function.ok_or_else(|| op.error("a session must be inside a function"))?;
        let b = Builder::before(self.context, op);
        let (pointer, word_type) = (b.pointer_type(0), b.type_attr(b.int_type(64)));
        let (alloca, length) = self.scratch.entry(function).or_insert_with(|| {
            let entry = Builder::at_start(self.context, function.body(), function.location());
            let alloca = entry.op("llvm.alloca").operands(&[entry.const_i64(1)]);
            (
                alloca
                    .attr("elem_type", word_type)
                    .results(&[pointer])
                    .build(),
                1,
            )
        });
        if let Some(count) = alloca
            .operand(0)
            .defining_op()
            .filter(|_| words.len() > *length)
        {
            *length = words.len();
            count.set_attr("value", b.i64_attr(words.len() as i64));
        }
        for (position, &word) in words.iter().enumerate() {
            let slot = slot(b, alloca.result(0), position);
            b.op("llvm.store").operands(&[word, slot]).build();
        }
        Ok([b.const_i64(words.len() as i64), alloca.result(0)])
    }
}

/// A memref as the runtime takes it. The integers are `i64`s.
struct HostArray<'c> {
    /// Of element `[0]...[0]`.
    address: Value<'c>,
    element_bytes: Value<'c>,
    sizes: Vec<Value<'c>>,
    strides: Vec<Value<'c>>,
}

impl<'c> HostArray<'c> {
    fn of(b: Builder<'c>, op: Op<'c>, memref: Value<'c>) -> Result<Self, Failed> {
        let (Ok(ty), Some(shape), Some(_)) = (
            MemRefType::try_from(memref.ty()),
            shape(memref.ty()),
            strides(memref.ty()),
        ) else {
            return Err(op.error(format_args!("{} has no strided layout", memref.ty())));
        };
        let rank = shape.len();
        let as_i64 = |index| b.int_cast(index, b.int_type(64));
        let metadata = (b.op("memref.extract_strided_metadata").operands(&[memref]))
            .results(&[MemRefType::new(ty.element(), &[], None, ty.memory_space()).into()])
            .results(&vec![b.index_type(); 1 + 2 * rank])
            .build()
            .results();
        let element_bytes = element_bytes(b, op, ty.element())?;
        let aligned = convert(
            b,
            "memref.extract_aligned_pointer_as_index",
            metadata[0],
            b.index_type(),
        );
        let address = b.addi(as_i64(aligned), b.muli(as_i64(metadata[1]), element_bytes));
        let mut sizes = Vec::from_iter(metadata[2..].iter().copied().map(as_i64));
        Ok(Self {
            address: convert(b, "llvm.inttoptr", address, b.pointer_type(0)),
            element_bytes,
            strides: sizes.split_off(rank),
            sizes,
        })
    }

    /// The address and the size of an array that is dense.
    fn bytes(&self, b: Builder<'c>) -> [Value<'c>; 2] {
        let bytes =
            (self.sizes.iter()).fold(self.element_bytes, |bytes, &size| b.muli(bytes, size));
        [self.address, bytes]
    }
}

fn null(b: Builder<'_>) -> Value<'_> {
    b.op("llvm.mlir.zero").value(b.pointer_type(0))
}

/// The address of a word of a list.
pub(super) fn slot<'c>(b: Builder<'c>, list: Value<'c>, position: usize) -> Value<'c> {
    (b.op("llvm.getelementptr").operands(&[list]))
        .attr("rawConstantIndices", b.i32_array_attr(&[position as i32]))
        .attr("elem_type", b.type_attr(b.int_type(64)))
        .value(list.ty())
}

fn convert<'c>(b: Builder<'c>, name: &str, value: Value<'c>, to: Type<'c>) -> Value<'c> {
    b.op(name).operands(&[value]).value(to)
}

/// The width of a scalar type that can go to the device.
fn bits(op: Op, ty: Type) -> Result<u32, Failed> {
    let bits = scalar_bits(ty).filter(|bits| (1..=64).contains(bits));
    bits.ok_or_else(|| op.error(format_args!("values of type {ty} cannot go to the device")))
}

/// The distance between elements, which LLVM rounds up to a power of two.
fn element_bytes<'c>(b: Builder<'c>, op: Op, ty: Type) -> Result<Value<'c>, Failed> {
    let bits = element_bits(ty).map_or_else(|| bits(op, ty), Ok)?;
    Ok(b.const_i64(bits.div_ceil(8).next_power_of_two().into()))
}

/// A kernel argument in the low bits of an `i64`.
fn word<'c>(b: Builder<'c>, op: Op, value: Value<'c>) -> Result<Value<'c>, Failed> {
    let (ty, i64) = (value.ty(), b.int_type(64));
    if ty == b.pointer_type(1) {
        return Ok(convert(b, "llvm.ptrtoint", value, i64));
    }
    let signless = b.int_type(bits(op, ty)?);
    let value = match ty {
        _ if ty == signless || ty.is_index() => b.int_cast(value, signless),
        _ if ty.is_integer() => convert(b, "builtin.unrealized_conversion_cast", value, signless),
        _ => convert(b, "arith.bitcast", value, signless),
    };
    Ok(if signless == i64 {
        value
    } else {
        convert(b, "arith.extui", value, i64)
    })
}
