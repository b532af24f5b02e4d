//! The copies that rewrites add to a SCoP.

use crate::isl::{Dim, Map, Result, Schedule, tuple};
use crate::scop::{Access, AccessKind, Array, ArrayId, Scop, Statement, numbered};

impl Scop {
    /// Adds a statement that fills elements of `to` from `from`, by `source`: `{ To[a] -> From[b] }`.
    /// Returns its loops, which the caller must put into the source order.
    pub(crate) fn add_copy(
        &mut self,
        name: &str,
        from: ArrayId,
        to: ArrayId,
        source: &Map,
    ) -> Result<Schedule> {
        let Array {
            name: array_name,
            rank,
            ..
        } = &self.arrays[to.0];
        let name = self.unused_name(name);
        let subscripts = numbered("a", *rank);
        let read = source.set_tuple_name(Dim::In, &name)?.coalesce()?;
        let write = Map::parse(&format!(
            "{{ {name}[{subscripts}] -> {array_name}[{subscripts}] }}"
        ))?;
        let domain = read.domain()?.coalesce()?;
        let members =
            tuple((0..*rank).map(|dim| format!("{{ {name}[{subscripts}] -> [(a{dim})] }}")));
        let loops = if *rank == 0 {
            String::new()
        } else {
            format!(r#", child: {{ schedule: "[{members}]" }}"#)
        };
        let order = Schedule::parse(&format!(r#"{{ domain: "{}"{loops} }}"#, domain.to_text()?))?;

        let access = |array, kind, function| Access {
            array,
            kind,
            function,
            indirect: Vec::new(),
            reduction: None,
        };
        self.parts_mut().statements.push(Statement {
            name,
            domain,
            accesses: vec![
                access(from, AccessKind::Read, read),
                access(to, AccessKind::MustWrite, write),
            ],
            operations: 2,
            mix: crate::Mix::default(),
            speculatable: true,
            asserts: false,
            products: None,
            value: None,
            updates: Vec::new(),
        });
        Ok(order)
    }

    /// `wanted`, changed if an array or a statement has that name.
    pub fn unused_name(&self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.arrays.iter().any(|a| a.name == name)
            || self.statements.iter().any(|s| s.name == name)
        {
            name.push('_');
        }
        name
    }
}
