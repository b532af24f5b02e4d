//! Checks the registers that foralls hand on, and the steps that run more than once.

use std::collections::BTreeMap;

use super::{Result, require};
use crate::check::{Placement, Rejection};
use crate::code::Var;
use crate::gpu::plan::{Compute, Forall, KernelPlan, Source, Step, each_step};
use crate::scop::StmtId;

/// Requires that every forall gives a thread the same elements of such a tile, in the same order, and that
/// lanes which all run a statement do not race.
pub(super) fn check(plan: &KernelPlan) -> Result<()> {
    let (mut known, mut is_sound) = (BTreeMap::new(), true);
    each_step(&plan.steps, &mut |step| {
        let Step::Forall(forall) = step else { return };
        for (number, tile) in forall
            .registers
            .iter()
            .filter_map(|tile| Some((tile.carried?, tile)))
        {
            let mut points = forall.layout.points();
            for point in &mut points {
                point.retain(|var, _| matches!(var, Var::Time(dim) if tile.dims.contains(dim)));
            }
            points.dedup();
            let own = (tile.element.clone(), tile.is_partial, points);
            is_sound &= *known.entry(number).or_insert(own.clone()) == own;
        }
        each_step(&forall.steps, &mut |step| {
            let mut writes = plan
                .schedule
                .references(step.statements())
                .filter(|own| own.kind.writes());
            is_sound &= !forall.is_replicated
                || writes.all(|own| {
                    matches!(plan.source(forall, &[], &own.element), Source::Registers(_))
                });
        });
    });
    require(is_sound, || {
        Rejection::Malformed("threads disagree on what is in their registers")
    })
}

/// The accesses of a repeated statement whose values may have changed since it first ran. What it writes must
/// end with its forall, or be an operand's tile.
pub(super) fn inputs(
    plan: &KernelPlan,
    forall: &Forall,
    compute: &Compute,
    statement: StmtId,
) -> Result<Vec<usize>> {
    let mut inputs = Vec::new();
    for (position, own) in plan.schedule.references([statement]).enumerate() {
        let is_fleeting = match plan.source(forall, &compute.operands, &own.element) {
            Source::Registers(tile) => forall.registers[tile].carried.is_none(),
            Source::Shared(_) => plan
                .schedule
                .writes(plan.statements.iter().copied(), own.element.array),
            Source::Private(_) | Source::Global => false,
        };
        require(is_fleeting || !own.kind.writes(), || {
            Rejection::Malformed("a statement that is repeated has a lasting effect")
        })?;
        inputs.extend((!is_fleeting).then_some(position));
    }
    Ok(inputs)
}

/// Takes on trust the reads that the online softmax makes too early, if the user allows it.
pub(super) fn leave_out_provisional(
    plan: &KernelPlan,
    compute: &Compute,
    placement: &mut Placement,
) -> Result<()> {
    if compute.provisional.is_empty() {
        return Ok(());
    }
    let statement = &plan.schedule.scop.statements[placement.statement.0];
    require(statement.value.is_some(), || {
        Rejection::Malformed("a statement must keep its roundings")
    })?;
    let all = &statement.accesses;
    let checked = placement
        .accesses
        .get_or_insert_with(|| (0..all.len()).collect());
    checked.retain(|&own| all[own].kind.writes() || !compute.provisional.contains(&all[own].array));
    Ok(())
}
