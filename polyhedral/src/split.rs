//! Index-set splitting: a nest that is parallel but for the instances around a pivot.
//!
//! `D[i][j] = min(D[i][j], D[i][k] + D[k][j])` overwrites what it reads only where `j = k` or `i = k`.
//! Cut there, the pieces are parallel and run in five rounds, where an affine schedule needs a round
//! for each anti-diagonal. The cut is a piecewise schedule, so no statement is duplicated.

use std::collections::BTreeSet;

use crate::code::{Atom, Expr, Var, from_isl};
use crate::isl::{Map, Result, Set};
use crate::loops::Loop;
use crate::scop::{Scop, Statement, StmtId, instance};

/// Each cut triples the pieces.
const MAX_PIVOTS: usize = 2;

/// `{ Stmt[i] -> [outer loops, round] }` for each statement of a perfect nest, if that orders all of
/// `related` and the nest has no such parallel loops as it stands.
pub(crate) fn at_pivots(
    scop: &Scop,
    nest: &BTreeSet<StmtId>,
    loops: &[Loop],
    related: &[(StmtId, StmtId, Map)],
) -> Result<Option<Vec<Map>>> {
    let own = Vec::from_iter(
        loops
            .iter()
            .filter(|found| !found.statements.is_disjoint(nest)),
    );
    if own.iter().any(|found| found.statements != *nest) {
        return Ok(None);
    }
    let statements = Vec::from_iter(nest.iter().map(|id| &scop.statements[id.0]));
    let pivots = pivots(&statements)?;
    if pivots.is_empty() || pivots.len() > MAX_PIVOTS {
        return Ok(None);
    }
    let related = related
        .iter()
        .filter(|(source, sink, _)| nest.contains(source) && nest.contains(sink));
    // One sequential loop outside is as much as isl would need.
    for outer in 0..own.len().min(2) {
        let time = |id: StmtId| rounds(&scop.statements[id.0], outer, &pivots);
        let (mut ordered, mut needed) = (true, false);
        for (source, sink, pairs) in related.clone() {
            let mut carried = Vec::new();
            for found in &own[outer..] {
                carried.extend(found.carried(*source, *sink, pairs)?);
            }
            let before = time(*source)?.lex_lt_map(&time(*sink)?)?;
            for pairs in &carried {
                ordered &= pairs.is_subset(&before)?;
                needed = true;
            }
        }
        if ordered {
            return needed
                .then(|| nest.iter().map(|&id| time(id)).collect())
                .transpose();
        }
    }
    Ok(None)
}

/// The differences between a written and a read subscript of one array that change sign in the
/// nest, in isl's notation. Each grows with its innermost loop.
fn pivots(statements: &[&Statement]) -> Result<BTreeSet<String>> {
    let mut pivots = BTreeSet::new();
    let accesses = || {
        statements
            .iter()
            .flat_map(|s| &s.accesses)
            .filter(|a| a.indirect.is_empty())
    };
    for write in accesses().filter(|access| access.kind.writes()) {
        for read in accesses().filter(|a| a.array == write.array && !a.kind.writes()) {
            let [written, read] = [write, read].map(|access| from_isl::outputs(&access.function));
            for (written, read) in written?.iter().zip(&read?) {
                let Some(pivot) = oriented(&(written - read)) else {
                    continue;
                };
                let on_side = |relation| side(statements[0], &format!("{pivot} {relation} 0"));
                if !on_side("<")?.is_empty()? && !on_side(">")?.is_empty()? {
                    pivots.insert(pivot);
                }
            }
        }
    }
    Ok(pivots)
}

/// `None` unless it is affine and mentions an iterator.
fn oriented(difference: &Expr) -> Option<String> {
    let (mut text, mut innermost) = (difference.constant().to_string(), None);
    for (atom, factor) in difference.terms() {
        text += &match *atom {
            Atom::Var(Var::Time(depth)) => {
                innermost = Some(factor);
                format!(" + {factor} * i{depth}")
            }
            Atom::Var(parameter) => format!(" + {factor} * {parameter}"),
            _ => return None,
        };
    }
    if innermost? > 0 {
        Some(text)
    } else {
        oriented(&(difference.clone() * -1))
    }
}

/// The instances for which `constraint` holds.
fn side(statement: &Statement, constraint: &str) -> Result<Set> {
    let words = constraint.split(' ');
    let parameters = BTreeSet::from_iter(words.filter(|word| word.starts_with('p')));
    let (parameters, instance) = (crate::isl::tuple(parameters), instance(&statement.domain)?);
    Set::parse(&format!(
        "[{parameters}] -> {{ {instance} : {constraint} }}"
    ))?
    .intersect(&statement.domain)
}

/// An instance's round is the sum, over the pivots, of 0 before one, 1 on it and 2 after it.
fn rounds(statement: &Statement, outer: usize, pivots: &BTreeSet<String>) -> Result<Map> {
    let mut pieces = vec![(statement.domain.clone(), 0)];
    for pivot in pivots {
        let mut finer = Vec::new();
        for (relation, later) in [("<", 0), ("=", 1), (">", 2)] {
            let side = side(statement, &format!("{pivot} {relation} 0"))?;
            for (piece, round) in &pieces {
                finer.push((piece.intersect(&side)?, round + later));
            }
        }
        pieces = finer;
    }
    let mut times = pieces.iter().map(|(piece, round)| {
        let outputs = (0..outer)
            .map(|depth| format!("i{depth}"))
            .chain([round.to_string()]);
        statement
            .function(&Vec::from_iter(outputs))?
            .intersect_domain(piece)
    });
    let first = times
        .next()
        .expect("there are three pieces for each pivot")?;
    times.try_fold(first, |all, time| all.union(&time?))
}
