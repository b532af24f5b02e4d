//! Snapshots of the pivot's row and column in an update of a whole matrix, as in Floyd–Warshall.
//!
//! Step `k` of `P[i][j] = f(P[i][j], P[i][k], P[k][j])` sees an element of the pivot's row or column as it was, up to
//! its own row or column, and as the step has left it from then on. With both values saved, many steps can update
//! the rest of the matrix at once, as a contraction. That is exact for any `f`, so also with negative cycles.

use crate::isl::{Budget, Dim, Map, Result, Schedule, Set, UnionSet};
use crate::loops::top_level;
use crate::scop::{Access, Scop, StmtId};

/// The steps whose rows and columns are kept.
pub(crate) const KEPT_PIVOTS: i64 = 64;

/// The rewrite of such a nest.
pub struct PivotSnapshots {
    /// The new arrays, of rank 2: the old and new row, and the old and new column.
    pub arrays: [String; 4],
    /// The new statements, which have the source's three counters.
    pub statements: Vec<PivotStatement>,
    /// The SCoP's source order, with those in place of the nest.
    pub order: Schedule,
}

/// A copy of an element, or the source's body with other accesses.
pub struct PivotStatement {
    /// That of its tuple.
    pub name: String,
    /// `{ Stmt[k, i, j] }`
    pub domain: Set,
    /// Whether it only writes what it reads.
    pub is_copy: bool,
    /// Whether it still updates the matrix.
    pub is_update: bool,
    /// `{ Stmt[k, i, j] -> Array[a] }` for each access.
    pub accesses: Vec<Map>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Write,
    InRow,
    InColumn,
    Other,
}

impl PivotSnapshots {
    /// For a statement that is a whole nest, unless that is known to take few steps.
    pub fn find(scop: &Scop, id: StmtId, budget: Budget) -> Option<Self> {
        budget
            .for_all_of(scop)
            .spend("pivots", || Self::of(scop, id))
            .ok()?
    }

    fn of(scop: &Scop, id: StmtId) -> Result<Option<Self>> {
        let statement = &scop.statements[id.0];
        let Some((write, roles)) = roles(scop, id)? else {
            return Ok(None);
        };
        let (nests, own) = (top_level(scop)?, statement.domain.to_union_set()?);
        let Some(position) = nests
            .iter()
            .position(|nest| nest.is_subset(&own) == Ok(true) && own.is_subset(nest) == Ok(true))
        else {
            return Ok(None);
        };
        let named = |suffix: &str| scop.unused_name(&format!("{}_{suffix}", statement.name));
        let arrays = ["row", "next_row", "column", "next_column"].map(named);
        let mut statements = Vec::new();
        // `past` says whether the row and the column are after the pivot's.
        let mut add = |suffix: &str, past: Option<[bool; 2]>, saved: Option<usize>| {
            let name = named(suffix);
            let map = |to: String| Map::parse(&format!("{{ {name}[k, i, j] -> {to} }}"));
            let snapshot = |array: usize| {
                map(format!(
                    "{}[k mod {KEPT_PIVOTS}, {}]",
                    arrays[array],
                    ["j", "i"][array / 2]
                ))
            };
            let sides = past.iter().flatten().zip(["i", "j"]);
            let sides = sides
                .map(|(&is_past, own)| format!("{own} {} k", if is_past { ">" } else { "<=" }));
            let bounds = Vec::from_iter(
                sides.chain(saved.map(|array| format!("{} = k", ["i", "j"][array / 2]))),
            );
            let part = Set::parse(&format!("{{ {name}[k, i, j] : {} }}", bounds.join(" and ")))?;
            let source = map(format!("{}[k, i, j]", statement.name))?;
            let kept = |access: &Access| source.apply_range(&access.function);
            let written = saved.map_or(kept(write), snapshot);
            let accesses = match past.map(|past| past.map(usize::from)) {
                None => vec![kept(write), written],
                Some([row, column]) => {
                    Vec::from_iter(statement.accesses.iter().zip(&roles).map(|(access, role)| {
                        match role {
                            Role::Write => written.clone(),
                            Role::InRow => snapshot(row),
                            Role::InColumn => snapshot(2 + column),
                            Role::Other => kept(access),
                        }
                    }))
                }
            };
            statements.push(PivotStatement {
                domain: statement
                    .domain
                    .apply(&source.reverse()?)?
                    .intersect(&part)?
                    .coalesce()?,
                name,
                is_copy: past.is_none(),
                is_update: saved.is_none(),
                accesses: accesses.into_iter().collect::<Result<_>>()?,
            });
            Result::Ok(())
        };
        add("save_row", None, Some(0))?;
        add("save_column", None, Some(2))?;
        add("row_left", Some([false, false]), Some(1))?;
        add("column_above", Some([false, false]), Some(3))?;
        add("row_right", Some([false, true]), Some(1))?;
        add("column_below", Some([true, false]), Some(3))?;
        for (number, suffix) in ["above_left", "above_right", "below_left", "below_right"]
            .into_iter()
            .enumerate()
        {
            add(suffix, Some([number >= 2, number % 2 == 1]), None)?;
        }

        let (source, mut order) = (&scop.source_order, loops(&statements)?);
        let all_of = |nests: &[UnionSet]| {
            let instances = nests
                .iter()
                .try_fold(UnionSet::parse("{ }")?, |all, own| all.union(own))?;
            source.intersect_domain(&instances)
        };
        if position > 0 {
            order = all_of(&nests[..position])?.sequence(&order)?;
        }
        if position + 1 < nests.len() {
            order = order.sequence(&all_of(&nests[position + 1..])?)?;
        }
        Ok(Some(Self {
            arrays,
            statements,
            order,
        }))
    }
}

/// The statement's write, and the role of each of its accesses.
fn roles(scop: &Scop, id: StmtId) -> Result<Option<(&Access, Vec<Role>)>> {
    let statement = &scop.statements[id.0];
    let (name, domain) = (&statement.name, &statement.domain);
    let [write] = Vec::from_iter(statement.accesses.iter().filter(|own| own.kind.writes()))[..]
    else {
        return Ok(None);
    };
    let of_matrix = statement
        .accesses
        .iter()
        .filter(|own| own.array == write.array);
    if !statement.speculatable
        || of_matrix.count() < 3
        || statement.depth()? != 3
        || crate::declared::is_trusted(scop, write.array)
    {
        return Ok(None);
    }
    let to = |other: &str| {
        Map::parse(&format!("{{ {name}[k, i, j] -> {name}[{other}] }}"))?.intersect_domain(domain)
    };
    let (pivots, written) = ([to("k, k, j")?, to("k, i, k")?], statement.touches(write)?);
    let mut roles = Vec::new();
    for access in &statement.accesses {
        let touches = statement.touches(access)?;
        let is_written_by = |instance: &Map| instance.apply_range(&written)?.is_equal(&touches);
        roles.push(match access {
            _ if access.kind.writes() => Role::Write,
            _ if access.array != write.array || touches.is_equal(&written)? => Role::Other,
            _ if is_written_by(&pivots[0])? => Role::InRow,
            _ if is_written_by(&pivots[1])? => Role::InColumn,
            _ => return Ok(None),
        });
    }
    let (time, counters) = (
        &scop.source_times()?[name].map,
        domain.identity()?.reset_tuple_id(Dim::Out)?,
    );
    let suits = [Role::InRow, Role::InColumn]
        .iter()
        .all(|role| roles.contains(role))
        && written
            .apply_range(&written.reverse()?)?
            .is_equal(&to("other, i, j")?.intersect_range(domain)?)?
        && counters
            .lex_lt_map(&counters)?
            .is_subset(&time.lex_lt_map(time)?)?
        && domain.is_subset(&Set::parse(&format!(
            "{{ {name}[k, i, j] : k >= 0 and i >= 0 and j >= 0 }}"
        ))?)?
        && domain
            .static_extent(0)?
            .is_none_or(|steps| steps > KEPT_PIVOTS);
    Ok(suits.then_some((write, roles)))
}

/// One loop over the pivots around a nest for each statement.
fn loops(statements: &[PivotStatement]) -> Result<Schedule> {
    let member = |own: &PivotStatement, counter| format!("{}[k, i, j] -> [({counter})]", own.name);
    let nest = |own: &PivotStatement| {
        let [rows, columns] = ["i", "j"].map(|counter| member(own, counter));
        format!(
            r#"{{ filter: "{{ {}[k, i, j] }}", child: {{ schedule: "[{{ {rows} }}, {{ {columns} }}]" }} }}"#,
            own.name
        )
    };
    let domain = statements
        .iter()
        .try_fold(UnionSet::parse("{ }")?, |all, own| {
            all.union(&own.domain.to_union_set()?)
        })?;
    Schedule::parse(&format!(
        r#"{{ domain: "{}", child: {{ schedule: "[{{ {} }}]", child: {{ sequence: [ {} ] }} }} }}"#,
        domain.to_text()?,
        Vec::from_iter(statements.iter().map(|own| member(own, "k"))).join("; "),
        Vec::from_iter(statements.iter().map(nest)).join(", "),
    ))
}
