//! A program as C-like text, for people. Sizes are given as they are for large parameters.

use super::{Hopper, Kernel, Operation, Program};
use crate::code::{Address, Instance, Place, Register, listing};
use crate::isl::tuple;
use crate::offload::{DeviceArray, StridedWindow};
use crate::scop::{ArrayId, Scop};

impl Program {
    /// The name of one of its arrays.
    pub fn array_name(&self, scop: &Scop, array: ArrayId) -> String {
        let like = &scop.arrays[self.element_of(array).0].name;
        match array.0.checked_sub(scop.arrays.len()) {
            Some(number) => format!("{like}_scratch{number}"),
            None => like.clone(),
        }
    }

    /// Its allocations, copies and launches. `names` are those of its kernels.
    pub fn host_listing(&self, scop: &Scop, names: &[String]) -> String {
        let name = |array: &DeviceArray| self.array_name(scop, array.id);
        let copies_in = self.arrays.iter().filter_map(|array| {
            let ranges = array.copy_in.as_ref()?.ranges();
            Some(format!("copy_in({}{ranges});\n", name(array)))
        });
        let copies_out = self.arrays.iter().map(|array| {
            let verb = if array.is_masked {
                "copy_out_if_written"
            } else {
                "copy_out"
            };
            let copy = |part: &StridedWindow| format!("{verb}({}{});", name(array), part.ranges());
            listing(&array.copy_out, &copy, &mut Vec::new)
        });
        let allocations = self
            .arrays
            .iter()
            .filter(|array| !array.by_value)
            .map(|array| {
                let extents = String::from_iter(
                    array
                        .extents
                        .iter()
                        .map(|extent| format!("[{}]", extent.for_large_parameters())),
                );
                format!("allocate({}{extents});\n", self.array_name(scop, array.id))
            });
        let launch = |&position: &usize| {
            let kernel = &self.kernels[position];
            let arrays = kernel
                .arrays
                .iter()
                .map(|(array, _)| array)
                .chain(&kernel.values);
            let arguments = arrays.map(|&array| self.array_name(scop, array));
            let arguments =
                tuple(arguments.chain(kernel.arguments.iter().map(ToString::to_string)));
            let (name, grid) = (&names[position], kernel.grid_size());
            let launch = format!("{name}<<<{grid}, {}>>>({arguments});", kernel.threads);
            match kernel.on_host {
                Some(choice) => format!("if ({choice} == 1) on_host({name}); else {launch}"),
                None => launch,
            }
        };
        String::from_iter(allocations)
            + &String::from_iter(copies_in)
            + &listing(&self.host, &launch, &mut Vec::new)
            + &String::from_iter(copies_out)
    }

    /// What each thread of `kernel` runs.
    pub fn kernel_listing(&self, scop: &Scop, kernel: &Kernel) -> String {
        let tiles = kernel.grid.iter().map(|axis| {
            format!(
                "// {} goes from {} to {} over the grid\n",
                axis.var, axis.first, axis.last
            )
        });
        let writer = Writer {
            program: self,
            scop,
        };
        String::from_iter(tiles)
            + &listing(
                &kernel.body,
                &|operation| writer.operation(operation),
                &mut Vec::new,
            )
    }
}

impl Kernel {
    /// Its number of blocks, as a product.
    pub fn grid_size(&self) -> String {
        let counts = self.grid.iter().map(|axis| &axis.last - &axis.first + 1);
        let factors = counts.map(|count| count.for_large_parameters().as_factor());
        factors
            .reduce(|product, factor| format!("{product} * {factor}"))
            .unwrap_or("1".into())
    }
}

struct Writer<'a> {
    program: &'a Program,
    scop: &'a Scop,
}

fn registers(registers: &[Register]) -> String {
    let names = tuple(registers.iter().map(|register| format!("r{}", register.0)));
    if registers.len() == 1 {
        names
    } else {
        format!("{{{names}}}")
    }
}

impl Writer<'_> {
    fn address(&self, address: &Address) -> String {
        let name = match address {
            Address::Global(array, _) => self.program.array_name(self.scop, *array),
            Address::Shared(buffer, _) => format!("shared{buffer}"),
            Address::Local(buffer, _) => format!("private{buffer}"),
        };
        name + &String::from_iter(address.indices().iter().map(|index| format!("[{index}]")))
    }

    fn place(&self, place: &Place) -> String {
        match place {
            Place::Register(register) => registers(&[*register]),
            Place::Memory(address) => self.address(address),
            Place::Value(array) => self.program.array_name(self.scop, *array),
            Place::Atomic(address, _) => format!("atomic({})", self.address(address)),
        }
    }

    /// The statement, applied to the places of its accesses.
    fn instance(&self, instance: &Instance) -> String {
        let name = &self.scop.statements[instance.statement.0].name;
        format!(
            "{name}({})",
            tuple(instance.places.iter().map(|place| self.place(place)))
        )
    }

    fn operation(&self, operation: &Operation) -> String {
        let one = |register: &Register| registers(&[*register]);
        let text = match operation {
            Operation::Compute(instance) => self.instance(instance),
            Operation::Factors {
                into,
                instances,
                term,
                factors,
            } => {
                format!(
                    "{} = factors({}) of product {term} in {}",
                    one(into),
                    tuple(factors),
                    tuple(instances.iter().map(|own| self.instance(own)))
                )
            }
            Operation::Mma {
                shape,
                left,
                right,
                sums,
            } => {
                format!(
                    "{} += mma_m{}n8k{}({}, {})",
                    registers(sums),
                    shape.rows,
                    shape.steps,
                    registers(left),
                    registers(right)
                )
            }
            Operation::LoadMatrices {
                into,
                row,
                transposed,
            } => {
                format!(
                    "{} = ldmatrix{}({})",
                    registers(into),
                    if *transposed { "_transposed" } else { "" },
                    self.address(row)
                )
            }
            Operation::Copy { from, to, count } => format!(
                "copy_async({}, {}, {count})",
                self.address(to),
                self.address(from)
            ),
            Operation::Commit => "commit_copies()".into(),
            Operation::Await(pending) => format!("await_copies({pending})"),
            Operation::Move(into, from) => format!("{} = {}", one(into), one(from)),
            Operation::Rescale { factor, maximum } => {
                format!("rescale({}, {})", one(factor), one(maximum))
            }
            Operation::Mask(register, bits) => format!("{} &= {bits:#x}", one(register)),
            Operation::Divide(into, by) => format!("{} /= {}", one(into), one(by)),
            Operation::Swap(first, second) => format!("swap({}, {})", one(first), one(second)),
            Operation::Load(into, address) => {
                format!("{} = {}", registers(into), self.address(address))
            }
            Operation::Store(from, address) => {
                format!("{} = {}", self.address(address), registers(from))
            }
            Operation::StoreIfWritten(from, address) => {
                format!(
                    "store_if_written({}, {})",
                    self.address(address),
                    registers(from)
                )
            }
            Operation::Clear(cleared) => format!("{} = 0", registers(cleared)),
            Operation::Identity(register, operator) => {
                format!("{} = identity({})", one(register), operator.name())
            }
            Operation::Combine {
                operator,
                into,
                from,
            } => {
                format!(
                    "{0} = {1}({0}, {2})",
                    self.place(into),
                    operator.name(),
                    one(from)
                )
            }
            Operation::CombineIfChanged {
                operator,
                into,
                from,
            } => {
                format!(
                    "store_if_changed({0}, {1}({0}, {2}))",
                    self.place(into),
                    operator.name(),
                    one(from)
                )
            }
            Operation::Exchange { into, from, mask } => {
                format!("{} = shuffle_xor({}, {mask})", one(into), one(from))
            }
            Operation::Hopper(operation) => self.hopper(operation),
            Operation::Barrier => "__syncthreads()".into(),
        };
        text + ";"
    }

    fn hopper(&self, operation: &Hopper) -> String {
        let all = |sums: &[Register]| format!("r{}...", sums[0].0);
        match operation {
            Hopper::Initialise(arrivals) => format!("mbarriers_init({})", tuple(arrivals)),
            Hopper::Wait { mbarrier, parity } => format!("mbarrier_wait({mbarrier}, {parity})"),
            Hopper::Expect(mbarrier, bytes) => format!("mbarrier_expect({mbarrier}, {bytes})"),
            Hopper::Arrive(mbarrier, unless) => {
                format!("if ({unless} == 0) mbarrier_arrive({mbarrier})")
            }
            Hopper::Copy {
                from, to, mbarrier, ..
            } => {
                let [from, to] = [from, to].map(|own| self.address(own));
                format!("tma_load(&{to}, &{from}, {mbarrier})")
            }
            Hopper::Multiply { operands, sums, .. } => {
                let [left, right] = [0, 1].map(|side| self.address(&operands[side].0));
                format!("{} += wgmma(&{left}, &{right})", all(sums))
            }
            Hopper::Finish(sums) => format!("wgmma_wait({})", all(sums)),
            Hopper::Registers(count, _) => format!("setmaxnreg({count})"),
        }
    }
}
