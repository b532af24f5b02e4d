//! The isl text of statements and of their source order.

use super::expr::{Atom, join};
use super::source::Segment;

/// The names of a SCoP's parameters, which start each set and relation.
pub(super) struct Space {
    prefix: String,
}

/// A statement as isl sees it.
pub(super) struct Instances<'a, 'c> {
    pub name: String,
    pub segment: &'a Segment<'c>,
}

impl Instances<'_, '_> {
    /// `S0[i0, i1]`
    pub fn tuple(&self) -> String {
        let iterators = (0..self.segment.loops.len()).map(Atom::Iterator);
        format!("{}[{}]", self.name, join(iterators, ", "))
    }

    /// `S0[i0] : 0 <= i0 < p0`
    pub fn domain(&self) -> String {
        match &self.segment.constraints[..] {
            [] => self.tuple(),
            constraints => format!("{} : {}", self.tuple(), join(constraints, " and ")),
        }
    }
}

impl Space {
    pub fn new(params: usize) -> Self {
        let prefix = match params {
            0 => String::new(),
            _ => format!("[{}] -> ", join((0..params).map(Atom::Param), ", ")),
        };
        Self { prefix }
    }

    /// The union of sets or relations.
    pub fn union(&self, pieces: impl IntoIterator<Item = impl ToString>) -> String {
        format!("{}{{ {} }}", self.prefix, join(pieces, "; "))
    }

    /// The schedule tree that runs `statements` as the source does: a band for each loop.
    pub fn source_order(&self, statements: &[Instances]) -> String {
        let domain = self.union(statements.iter().map(Instances::domain));
        format!(r#"{{ domain: "{domain}"{} }}"#, self.child(statements, 0))
    }

    /// The `child` entry for statements that share their first `depth` loops; nothing for a leaf.
    fn child(&self, statements: &[Instances], depth: usize) -> String {
        let loop_of = |statement: &Instances| statement.segment.loops.get(depth).copied();
        let in_one_loop =
            |a: &Instances, b: &Instances| loop_of(a).is_some() && loop_of(a) == loop_of(b);
        let parts: Vec<_> = statements.chunk_by(in_one_loop).collect();
        if parts.len() > 1 {
            let filters = parts.into_iter().map(|part| {
                let filter = self.union(part.iter().map(Instances::tuple));
                format!(r#"{{ filter: "{filter}"{} }}"#, self.child(part, depth))
            });
            format!(", child: {{ sequence: [ {} ] }}", join(filters, ", "))
        } else if statements.first().and_then(loop_of).is_some() {
            let iterator = Atom::Iterator(depth);
            let pieces = statements
                .iter()
                .map(|each| format!("{} -> [({iterator})]", each.tuple()));
            let band = format!("{}[{{ {} }}]", self.prefix, join(pieces, "; "));
            format!(
                r#", child: {{ schedule: "{band}"{} }}"#,
                self.child(statements, depth + 1)
            )
        } else {
            String::new()
        }
    }
}
