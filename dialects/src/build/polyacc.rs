//! The operations of the `polyacc` dialect. `cpp/Polyacc.td` says what each means.

use super::{Builder, OpBuilder};
use crate::ir::{Op, Value};
use melior::ir::Type;

/// A box of a host array. The lists hold an `i64` for each dimension.
#[derive(Clone, Debug)]
pub struct HostBox<'c> {
    /// The memref.
    pub host: Value<'c>,
    /// The subscripts of the first element.
    pub origin: Vec<Value<'c>>,
    /// The number of elements.
    pub sizes: Vec<Value<'c>>,
}

/// The model.
impl<'c> Builder<'c> {
    /// A `polyacc.scop` with two empty blocks: `entry(0)` is the model, `entry(1)` the original.
    /// Its attributes are `context_set`, `source_order` and, later, `schedule`.
    pub fn scop(self, context_set: &str, source_order: &str) -> Op<'c> {
        let op = self.op("polyacc.scop").string("context_set", context_set);
        let op = op.string("source_order", source_order).regions(2).build();
        op.append_block(0, &[]);
        op.append_block(1, &[]);
        op
    }

    /// `polyacc.param`
    pub fn param(self, name: &str, value: Value<'c>) -> Op<'c> {
        let op = self.op("polyacc.param").string("name", name);
        op.operands(&[value]).build()
    }

    /// `polyacc.array`
    pub fn array(self, name: &str, host: Value<'c>, dead_after: bool) -> Op<'c> {
        let op = self.op("polyacc.array").string("name", name);
        op.flag("dead_after", dead_after).operands(&[host]).build()
    }

    /// `polyacc.temporary`
    pub fn temporary(self, name: &str, rank: usize, element: Type<'c>) -> Op<'c> {
        self.op("polyacc.temporary")
            .string("name", name)
            .attr("rank", self.i64_attr(rank as i64))
            .attr("element_type", self.type_attr(element))
            .build()
    }

    /// A `polyacc.stmt` with an empty body that takes `depth` indices.
    pub fn stmt(self, name: &str, domain: &str, depth: usize) -> Op<'c> {
        let op = self.op("polyacc.stmt").string("name", name);
        let op = op.string("domain", domain).regions(1).build();
        op.append_block(0, &vec![self.index_type(); depth]);
        op
    }

    /// `polyacc.kill`
    pub fn kill(self, name: &str, domain: &str, array: &str) -> Op<'c> {
        let op = self.op("polyacc.kill").string("name", name);
        op.string("domain", domain).string("array", array).build()
    }

    /// `polyacc.forbid`
    pub fn forbid(self, set: &str, reason: &str) -> Op<'c> {
        let op = self.op("polyacc.forbid").string("set", set);
        op.string("reason", reason).build()
    }

    /// `polyacc.assume`
    pub fn assume(self, condition: Value<'c>, reason: &str) -> Op<'c> {
        let op = self.op("polyacc.assume").string("reason", reason);
        op.operands(&[condition]).build()
    }

    /// `polyacc.read`
    pub fn read(self, relation: &str, element: Type<'c>) -> Value<'c> {
        self.read_at(relation, &[], element)
    }

    /// `polyacc.write`
    pub fn write(self, value: Value<'c>, relation: &str) -> Op<'c> {
        self.write_at(value, relation, &[])
    }

    /// `polyacc.read`, with the dimension and the value of each data-dependent subscript.
    pub fn read_at(
        self,
        relation: &str,
        indirect: &[(usize, Value<'c>)],
        element: Type<'c>,
    ) -> Value<'c> {
        self.access(self.op("polyacc.read"), relation, indirect)
            .value(element)
    }

    /// `polyacc.write`, with the dimension and the value of each data-dependent subscript.
    pub fn write_at(
        self,
        value: Value<'c>,
        relation: &str,
        indirect: &[(usize, Value<'c>)],
    ) -> Op<'c> {
        let op = self.op("polyacc.write").operands(&[value]);
        self.access(op, relation, indirect).build()
    }

    fn access<'n>(
        self,
        op: OpBuilder<'c, 'n>,
        relation: &str,
        indirect: &[(usize, Value<'c>)],
    ) -> OpBuilder<'c, 'n> {
        let op = op.string("relation", relation);
        if indirect.is_empty() {
            return op;
        }
        let (dimensions, subscripts): (Vec<_>, Vec<_>) = indirect
            .iter()
            .map(|&(dimension, subscript)| (dimension as i64, subscript))
            .unzip();
        op.operands(&subscripts)
            .attr("indirect", self.i64_array_attr(&dimensions))
    }
}

/// Host code.
impl<'c> Builder<'c> {
    /// `polyacc.open`
    pub fn open(self, name: &str, managed: bool) -> Value<'c> {
        let op = self
            .op("polyacc.open")
            .string("name", name)
            .flag("managed", managed);
        op.value(self.parse_type("!polyacc.session"))
    }

    /// `polyacc.require`
    pub fn require(self, session: Value<'c>, condition: Value<'c>, reason: &str) -> Op<'c> {
        let op = self.op("polyacc.require").string("reason", reason);
        op.operands(&[session, condition]).build()
    }

    /// `polyacc.weigh`
    pub fn weigh(self, session: Value<'c>, parameters: &[Value<'c>], arch: u32, formulas: &[i64]) {
        let op = self
            .op("polyacc.weigh")
            .operands(&[session])
            .operands(parameters);
        op.attr("arch", self.i64_attr(arch.into()))
            .attr("formulas", self.i64_array_attr(formulas))
            .build();
    }

    /// `polyacc.choose`, for formulas that have `count` results.
    pub fn choose(
        self,
        session: Value<'c>,
        parameters: &[Value<'c>],
        formulas: &[i64],
        count: usize,
    ) -> Vec<Value<'c>> {
        let op = self
            .op("polyacc.choose")
            .operands(&[session])
            .operands(parameters);
        let op = op.attr("formulas", self.i64_array_attr(formulas));
        op.results(&vec![self.int_type(64); count])
            .build()
            .results()
    }

    /// `polyacc.touch`
    pub fn touch(self, session: Value<'c>, name: &str, part: &HostBox<'c>, written: bool) {
        self.op("polyacc.touch")
            .segments(&[&[session], &[part.host], &part.origin, &part.sizes])
            .string("name", name)
            .flag("written", written)
            .build();
    }

    /// `polyacc.connect`
    pub fn connect(self, session: Value<'c>) -> Value<'c> {
        self.op("polyacc.connect")
            .operands(&[session])
            .value(self.int_type(32))
    }

    /// `polyacc.alloc`
    pub fn alloc(
        self,
        session: Value<'c>,
        extents: &[Value<'c>],
        element: Type<'c>,
        limit: i64,
    ) -> Value<'c> {
        self.op("polyacc.alloc")
            .operands(&[session])
            .operands(extents)
            .attr("element_type", self.type_attr(element))
            .attr("limit", self.i64_attr(limit))
            .value(self.pointer_type(1))
    }

    /// `polyacc.place`. Its results are the device array and then its extents.
    pub fn place(
        self,
        session: Value<'c>,
        (host, usable): (Value<'c>, Value<'c>),
        extents: &[Value<'c>],
        limit: i64,
        alignment: i64,
        written: bool,
    ) -> Op<'c> {
        self.op("polyacc.place")
            .operands(&[session, host, usable])
            .operands(extents)
            .attr("limit", self.i64_attr(limit))
            .attr("alignment", self.i64_attr(alignment))
            .flag("written", written)
            .results(&[self.pointer_type(1)])
            .results(&vec![self.int_type(64); extents.len()])
            .build()
    }

    /// A loop on `polyacc.next_piece`. `body` gets the first row and the end.
    pub fn for_each_piece(
        self,
        session: Value<'c>,
        (rows, unit): (Value<'c>, i64),
        body: impl FnOnce(Self, [Value<'c>; 2]),
    ) {
        let word = self.int_type(64);
        let op = self.op("scf.while").results(&[word; 2]).regions(2).build();
        let before = self.in_block(op.append_block(0, &[]));
        let next = before.op("polyacc.next_piece").operands(&[session, rows]);
        let next = next.attr("unit", self.i64_attr(unit));
        let next = next.results(&[self.int_type(1), word, word]).build();
        before.op("scf.condition").operands(&next.results()).build();
        let inside = self.in_block(op.append_block(1, &[word; 2]));
        body(inside, [0, 1].map(|end| inside.block().argument(end)));
        inside.scf_yield(&[]);
    }

    /// `polyacc.mask`
    pub fn mask(self, session: Value<'c>, device: Value<'c>, extents: &[Value<'c>]) -> Value<'c> {
        let op = self.op("polyacc.mask").operands(&[session, device]);
        op.operands(extents).value(self.pointer_type(1))
    }

    /// `polyacc.flag`
    pub fn flag(self, session: Value<'c>) -> Value<'c> {
        let op = self.op("polyacc.flag").operands(&[session]);
        op.value(self.pointer_type(1))
    }

    /// `polyacc.out_of_bounds`
    pub fn out_of_bounds(self, name: &str) {
        self.op("polyacc.out_of_bounds")
            .string("name", name)
            .build();
    }

    /// `polyacc.copy_in`
    pub fn copy_in(
        self,
        session: Value<'c>,
        part: &HostBox<'c>,
        device: Value<'c>,
        extents: &[Value<'c>],
    ) {
        self.transfer("polyacc.copy_in", session, part, device, extents);
    }

    /// `polyacc.copy_out`
    pub fn copy_out(
        self,
        session: Value<'c>,
        (part, steps): (&HostBox<'c>, &[i64]),
        device: Value<'c>,
        extents: &[Value<'c>],
    ) {
        let op = self.transfer("polyacc.copy_out", session, part, device, extents);
        if steps.iter().any(|&step| step != 1) {
            op.set_attr("steps", self.i64_array_attr(steps));
        }
    }

    fn transfer(
        self,
        name: &str,
        session: Value<'c>,
        part: &HostBox<'c>,
        device: Value<'c>,
        extents: &[Value<'c>],
    ) -> Op<'c> {
        let HostBox {
            host,
            origin,
            sizes,
        } = part;
        let op = self.op(name);
        op.segments(&[&[session], &[*host], origin, sizes, &[device], extents])
            .build()
    }

    /// `polyacc.launch` of `@module::@kernel`. For dynamic shared memory, set `shared_bytes`
    /// (an `i32`) on the result.
    pub fn launch(
        self,
        session: Value<'c>,
        (module, kernel): (&str, &str),
        blocks: Value<'c>,
        threads: u32,
        arguments: &[Value<'c>],
    ) -> Op<'c> {
        self.op("polyacc.launch")
            .operands(&[session, blocks])
            .operands(arguments)
            .attr("kernel", self.symbol_attr(module, &[kernel]))
            .attr("threads", self.int_attr(self.int_type(32), threads.into()))
            .build()
    }

    /// `polyacc.tensor_map`, given the array's extents and then its ends.
    pub fn tensor_map(
        self,
        session: Value<'c>,
        device: Value<'c>,
        [extents, ends]: [&[Value<'c>]; 2],
        sizes: &[i64],
    ) -> Vec<Value<'c>> {
        let op = self.op("polyacc.tensor_map");
        let op = op.segments(&[&[session], &[device], extents, ends]);
        let op = op.attr("sizes", self.i64_array_attr(sizes));
        op.results(&[self.int_type(64); 16]).build().results()
    }

    /// `polyacc.borrow`, of arrays and whether each is written. Its results are `done` and then the copies.
    pub fn borrow(self, session: Value<'c>, arrays: &[(Value<'c>, bool)]) -> Vec<Value<'c>> {
        let (arrays, written): (Vec<_>, Vec<_>) = arrays
            .iter()
            .map(|&(array, is)| (array, i64::from(is)))
            .unzip();
        let op = self
            .op("polyacc.borrow")
            .operands(&[session])
            .operands(&arrays);
        let op = op
            .attr("written", self.i64_array_attr(&written))
            .results(&[self.int_type(1)]);
        op.results(&vec![self.pointer_type(1); arrays.len()])
            .build()
            .results()
    }

    /// `polyacc.give_back`
    pub fn give_back(self, session: Value<'c>) {
        self.op("polyacc.give_back").operands(&[session]).build();
    }

    /// `polyacc.close`
    pub fn close(self, session: Value<'c>) -> Value<'c> {
        self.op("polyacc.close")
            .operands(&[session])
            .value(self.int_type(1))
    }
}
