//! Moves a web to a temporary, and brings its last values back.

use std::collections::BTreeSet;

use super::Web;
use crate::code::from_isl;
use crate::isl::{Map, Result, Set, tuple};
use crate::scop::{AccessKind, Array, ArrayId, Scop, StmtId, Storage, instance, numbered};

/// `None` if the web's last values cannot be found again.
pub(super) fn give_cells(
    scop: &Scop,
    array: ArrayId,
    web: &Web,
    depths: &[u32],
) -> Result<Option<Scop>> {
    let original = &scop.arrays[array.0];
    let name = scop.unused_name(&format!("{}_{}", original.name, scop.arrays.len()));
    let mut subscripts = Vec::new();
    for &depth in depths {
        subscripts.push(format!(
            "i{depth} - ({})",
            first_iteration(scop, web, depth)?
        ));
    }
    subscripts.extend((0..original.rank).map(|dim| format!("a{dim}")));
    let element = format!("{}[{}]", original.name, numbered("a", original.rank));
    let cell = format!("{name}[{}]", tuple(&subscripts));
    let mut parameters = BTreeSet::new();
    for id in &web.statements {
        parameters.extend(scop.statements[id.0].domain.parameter_names()?);
    }
    let parameters = tuple(parameters);
    // `{ Stmt[i] -> Array[a] }` to `{ Stmt[i] -> Cells[i, a] }`
    let in_cells = |id: StmtId, relation: &Map| {
        let instance = instance(&scop.statements[id.0].domain)?;
        let expand = Map::parse(&format!(
            "[{parameters}] -> {{ [{instance} -> {element}] -> [{instance} -> {cell}] }}"
        ))?;
        relation.wrap()?.apply(&expand)?.unwrap()
    };

    let mut rewritten = scop.clone();
    let parts = rewritten.parts_mut();
    let cells = ArrayId(parts.arrays.len());
    parts.arrays.push(Array {
        name: name.clone(),
        rank: subscripts.len() as u32,
        element_bytes: original.element_bytes,
        storage: Storage::Temporary,
        cells: original.cells + depths.len() as u32,
    });
    for &id in &web.statements {
        for access in parts.statements[id.0]
            .accesses
            .iter_mut()
            .filter(|a| a.array == array)
        {
            access.array = cells;
            access
                .indirect
                .iter_mut()
                .for_each(|dim| *dim += depths.len() as u32);
            access.function = in_cells(id, &access.function)?;
        }
    }

    let last = web
        .live_out
        .iter()
        .map(|(id, writes)| in_cells(*id, writes)?.range());
    let Some(last) = Set::union_of(last)? else {
        return Ok(Some(rewritten));
    };
    let surely_written =
        rewritten.elements(|a| a.array == cells && a.kind == AccessKind::MustWrite)?;
    let cell = format!(
        "{name}[{}]",
        tuple(
            depths
                .iter()
                .map(|d| format!("c{d}"))
                .chain((0..original.rank).map(|d| format!("a{d}")))
        )
    );
    let source = Map::parse(&format!("{{ {cell} -> {element} }}"))?
        .intersect_domain(&last)?
        .reverse()?;
    if !surely_written.map_or(Ok(false), |written| last.is_subset(&written))?
        || !source.is_single_valued()?
    {
        return Ok(None);
    }
    let order = rewritten.add_copy(&format!("Last_{}", original.name), cells, array, &source)?;
    let parts = rewritten.parts_mut();
    parts.source_order = parts.source_order.sequence(&order)?;
    Ok(Some(rewritten))
}

/// What to subtract from an iterator so that it is not negative, since device arrays start at 0. If
/// no affine expression does it, the run condition checks the iterator itself.
fn first_iteration(scop: &Scop, web: &Web, depth: u32) -> Result<String> {
    let values = Set::union_of(web.statements.iter().map(|id| {
        let domain = &scop.statements[id.0].domain;
        domain.apply(&Map::parse(&format!(
            "{{ {} -> [i{depth}] }}",
            instance(domain)?
        ))?)
    }))?;
    let Some(values) = values else {
        return Ok("0".into());
    };
    if let Some(lowest) = values.dim_min_val(0)?.to_integer()? {
        return Ok(lowest.min(0).to_string());
    }
    let (lowest, _) = from_isl::bounds(&values.rough_hull()?, 0)?;
    let text = lowest.to_isl().filter(|_| lowest.is_affine());
    Ok(text.unwrap_or("0".into()))
}
