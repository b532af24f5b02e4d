//! Why a loop of the source does not run in parallel.

use crate::analysis::dependences::{Dependences, by_statement};
use crate::check::Placements;
use crate::example::Example;
use crate::isl::{Budget, Map, Result};
use crate::loops::{Loop, source_loops};
use crate::scop::{Access, AccessKind, ArrayId, Scop, StmtId};

/// A source loop whose iterations run one after another.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SequentialLoop {
    /// The first statement in it.
    pub statement: StmtId,
    /// Which of that statement's loops it is, from the outermost.
    pub depth: u32,
    /// Why.
    pub cause: Cause,
}

/// Why a loop is sequential.
#[derive(Debug, Clone)]
pub enum Cause {
    /// One iteration must come before another.
    Dependence(Carried),
    /// It is a reduction, which the mapping has no need or no way to share among threads.
    Reduction(Carried),
    /// It is parallel, but the mapping has no use for that.
    Unused,
}

/// A dependence that a loop carries.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Carried {
    /// The array that it goes through.
    pub array: ArrayId,
    /// The statement that must come first.
    pub source: StmtId,
    /// The one that must come second.
    pub sink: StmtId,
    /// Two of their instances.
    pub example: Example,
    /// Whether a subscript depends on data, so that the two only may meet.
    pub is_indirect: bool,
    /// Whether the array has a write that may not happen, and so may let an older value through.
    pub is_conditional: bool,
}

/// Dependences from one statement to another.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Relation {
    /// `flow`, `false` or `reduction`.
    pub kind: &'static str,
    /// `{ Source[i] -> Sink[j] }`, in isl's notation.
    pub pairs: String,
}

/// What the dependences of a SCoP have to say.
pub struct Analysis<'a> {
    scop: &'a Scop,
    budget: Budget,
    /// By kind, in the order of [`KINDS`].
    pairs: [Vec<(StmtId, StmtId, Map)>; 3],
}

/// A flow of values is the cause that no renaming removes, so it is looked for first.
const KINDS: [&str; 3] = ["flow", "false", "reduction"];

impl<'a> Analysis<'a> {
    /// Finds the dependences.
    pub fn new(scop: &'a Scop, budget: Budget) -> Result<Self> {
        let budget = budget.for_all_of(scop);
        let pairs = budget.spend("dependences", || {
            let Dependences {
                flow,
                false_,
                commuting,
            } = Dependences::of(scop)?;
            Ok([
                by_statement(scop, &flow)?,
                by_statement(scop, &false_)?,
                by_statement(scop, &commuting)?,
            ])
        })?;
        Ok(Self {
            scop,
            budget,
            pairs,
        })
    }

    /// All of them.
    pub fn relations(&self) -> Result<Vec<Relation>> {
        let each = KINDS
            .into_iter()
            .zip(&self.pairs)
            .flat_map(|(kind, all)| all.iter().map(move |(_, _, pairs)| (kind, pairs)));
        each.map(|(kind, pairs)| {
            Ok(Relation {
                kind,
                pairs: pairs.to_text()?,
            })
        })
        .collect()
    }

    /// The loops that `program` runs in order. With no program, those that carry a dependence.
    pub fn sequential_loops(&self, program: Option<&Placements>) -> Result<Vec<SequentialLoop>> {
        let mut found = Vec::new();
        for source in self.budget.spend("loops", || source_loops(self.scop))? {
            if let Some(&statement) = source.statements.first()
                && let Some(cause) = self
                    .budget
                    .spend("explanation", || self.cause(&source, program))?
            {
                found.push(SequentialLoop {
                    statement,
                    depth: source.depth,
                    cause,
                });
            }
        }
        Ok(found)
    }

    fn cause(&self, source: &Loop, program: Option<&Placements>) -> Result<Option<Cause>> {
        let found = self
            .carried(source, 0)?
            .map_or_else(|| self.carried(source, 1), |flow| Ok(Some(flow)))?;
        let is_scan = |own: &Placements| source.statements.iter().any(|&id| own.is_in_scan(id));
        let Some(program) = program.filter(|own| found.is_none() || is_scan(own)) else {
            return Ok(found.map(Cause::Dependence));
        };
        let iterators = Vec::from_iter((0..=source.depth).map(|depth| format!("i{depth}")));
        let iterations = source
            .statements
            .iter()
            .map(|&id| Ok((id, self.scop.statements[id.0].function(&iterators)?)));
        if program.runs_in_parallel(self.scop, &iterations.collect::<Result<Vec<_>>>()?)?
            != Some(false)
        {
            return Ok(None);
        }
        if found.is_some() {
            return Ok(found.map(Cause::Dependence));
        }
        Ok(Some(
            self.carried(source, 2)?
                .map_or(Cause::Unused, Cause::Reduction),
        ))
    }

    /// A dependence of one of [`KINDS`] that the loop carries.
    fn carried(&self, carrier: &Loop, kind: usize) -> Result<Option<Carried>> {
        let is_of_kind = |first: &Access, second: &Access| {
            let commute = first.reduction.is_some() && first.reduction == second.reduction;
            match KINDS[kind] {
                "flow" => first.kind.writes() && !second.kind.writes() && !commute,
                "false" => second.kind.writes() && !commute,
                _ => commute && first.kind.writes() && !second.kind.writes(),
            }
        };
        for &(source, sink, ref pairs) in &self.pairs[kind] {
            let Some(carried) = carrier.carried(source, sink, pairs)? else {
                continue;
            };
            let [earlier, later] = [source, sink].map(|id| &self.scop.statements[id.0]);
            for (first, second) in earlier
                .accesses
                .iter()
                .flat_map(|first| later.accesses.iter().map(move |second| (first, second)))
            {
                if first.array == second.array
                    && is_of_kind(first, second)
                    && let Some(example) =
                        Example::find(self.scop, &carried, (earlier, first), (later, second))?
                {
                    let may_skip = |(_, access): (_, &Access)| {
                        access.array == first.array && access.kind == AccessKind::MayWrite
                    };
                    return Ok(Some(Carried {
                        array: first.array,
                        source,
                        sink,
                        example,
                        is_indirect: !first.indirect.is_empty() || !second.indirect.is_empty(),
                        is_conditional: self.scop.accesses().any(may_skip),
                    }));
                }
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::scop;

    fn examples(body: &str) -> Vec<(u32, String)> {
        let scop = scop(&[("S[i, j] : 1 <= i < p0 and 0 <= j < 8", "i, j", body)]);
        let found = Analysis::new(&scop, Budget(1_000_000))
            .unwrap()
            .sequential_loops(None)
            .unwrap();
        let example = |each: SequentialLoop| match each.cause {
            Cause::Dependence(dependence) => (each.depth, dependence.example.to_string()),
            other => panic!("{other:?}"),
        };
        found.into_iter().map(example).collect()
    }

    #[test]
    fn the_carrying_loop_gets_the_smallest_example() {
        let parameters = "(with p0 = 3, p1 = 0, p2 = 0)";
        assert_eq!(
            examples("A[i, j] = A[i - 1, j]"),
            [(
                0,
                format!("S[1, 0] writes A[1, 0] before S[2, 0] reads it {parameters}")
            )]
        );
        let [(1, overwritten)] = &examples("A[i, j] = A[i, j + 1]")[..] else {
            panic!("only the inner loop carries it")
        };
        assert!(overwritten.starts_with("S[1, 0] reads A[1, 1] before S[1, 1] writes it"));
        assert!(examples("A[?] ?=")[0].1.contains("writes A[?] before"));
        assert_eq!(examples("A[i, j] = B[i, j]"), []);
    }
}
