//! The gate's loads from tables of rows.

use super::writer::{Input, Writer};
use crate::nest::{Result, RowLoad};
use crate::polynomial::{Atom, Polynomial};

impl Writer<'_, '_> {
    /// The pointer at `address`, as an `index`.
    pub(super) fn entry(&mut self, address: &str) -> String {
        let pointer = self.pointer(address);
        let word = self.op(format_args!(
            "llvm.load {pointer} {{alignment = 1}} : !llvm.ptr -> i64"
        ));
        self.op(format_args!("arith.index_cast {word} : i64 to index"))
    }

    pub(super) fn announced_entry(&mut self, address: &str) -> Result<String> {
        let (pointer, bytes) = (self.pointer(address), self.integer(&POINTER_BYTES.into())?);
        self.announce(&pointer, &bytes, false);
        Ok(self.entry(address))
    }

    /// It is 0 unless there are two entries.
    pub(super) fn pitch(
        &mut self,
        first: &Polynomial,
        step: i64,
        count: &Polynomial,
    ) -> Result<String> {
        let names =
            self.integers(&[first.clone(), first.clone() + step, count.clone(), 1.into()])?;
        let has_two = self.compare(&names[2], "sgt", &names[3], "index");
        let second = self.op(format_args!(
            "arith.select {has_two}, {}, {} : index",
            names[1], names[0]
        ));
        let (second, first) = (
            self.announced_entry(&second)?,
            self.announced_entry(&names[0])?,
        );
        Ok(self.binary("subi", &second, &first, "index"))
    }

    /// The first byte that `row` loads, and the end of the last.
    pub(super) fn table(&self, row: &RowLoad) -> [Polynomial; 2] {
        let range = &self.nest.ranges[&row.number];
        let mut ends = [range.lower.clone(), range.upper.clone() - 1]
            .map(|own| row.address.with(Atom::Counter(row.number), &own));
        ends.rotate_left(usize::from(row.step < 0));
        let [first, last] = ends;
        [first, last + POINTER_BYTES]
    }

    /// Whether `holds`, and each entry is what it is taken to be.
    pub(super) fn rows_are_regular(&mut self, mut holds: String) -> Result<String> {
        for row in self.nest.rows.clone() {
            let ([first, end], range) = (self.table(&row), self.nest.ranges[&row.number].clone());
            // Invariants are loaded here, and not in each iteration.
            let invariants = row
                .value
                .atoms()
                .chain(row.address.atoms())
                .filter(|own| own.is_invariant());
            self.integers(&Vec::from_iter(invariants.map(Polynomial::from)))?;
            let names = self.integers(&[
                range.lower,
                range.upper,
                1.into(),
                first.clone(),
                end - first,
                0.into(),
            ])?;
            let [upper, bytes] = [[1, 0], [4, 5]].map(|[own, idle]| {
                self.op(format_args!(
                    "arith.select {holds}, {}, {} : index",
                    names[own], names[idle]
                ))
            });
            let (pointer, counter, so_far) = (self.pointer(&names[3]), self.fresh(), self.fresh());
            self.announce(&pointer, &bytes, false);
            holds = self.op(format_args!(
                "scf.for {counter} = {} to {upper} step {} iter_args({so_far} = {holds}) -> i1 {{",
                names[0], names[2]
            ));
            self.region(|w| {
                w.bind(Input::Integer(Atom::Counter(row.number).into()), &counter);
                let names = w.integers(&[row.address, row.value])?;
                let entry = w.entry(&names[0]);
                let is_regular = w.compare(&entry, "eq", &names[1], "index");
                let all = w.binary("andi", &so_far, &is_regular, "i1");
                w.end("scf.yield", &[all], &["i1".into()]);
                Ok(())
            })?;
            self.line("}");
        }
        Ok(holds)
    }
}

const POINTER_BYTES: i64 = 8;
