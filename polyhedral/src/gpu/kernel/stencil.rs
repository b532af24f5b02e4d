//! The code of several steps of a stencil.

use super::frame::{Frame, Geometry, barrier, instance, launch_context, leaf};
use super::patch::{Held, membership};
use super::together::together;
use crate::code::{Code, Cond, Expr, Var, branch, counted, guarded};
use crate::gpu::patch::Patch;
use crate::gpu::plan::{by, listed};
use crate::gpu::program::{Address, GridAxis, Kernel, Operation, Place};
use crate::gpu::stencil::{Life, Stencil};
use crate::gpu::timeline::{pin, range};
use crate::gpu::transfers::bounding_box;
use crate::isl::{Dim, Error, Result, Set};

pub(in crate::gpu) fn stencil(stencil: &Stencil) -> Result<Kernel> {
    let (timeline, threads) = (&stencil.timeline, stencil.shape.threads());
    let context = launch_context(timeline, &stencil.duration()?, &stencil.host)?;
    let mut frame = Frame::new(timeline.target);
    let (launch, (_, last)) = (
        Expr::from(Var::Wave(0)),
        range(&stencil.duration()?, &stencil.host, stencil.time())?,
    );
    let (first, is_even) = (
        launch.clone() * stencil.steps,
        Cond::Equal(launch.modulo(2), 0.into()),
    );
    let end = first.clone() + (stencil.steps - 1);

    let (mut held, mut loads, mut stores) = (Vec::new(), Vec::new(), Vec::new());
    for field in &stencil.fields {
        let (array, own) = (
            field.array,
            Held::new(&mut frame, stencil.patch(field.array)),
        );
        let core = Patch::new(
            array,
            stencil.core.iter().map(|span| span.origin()).collect(),
            stencil.core.iter().map(|span| span.size).collect(),
        );
        let store = |frame: &mut Frame, to, wanted: &dyn Fn(&[Expr]) -> Cond| {
            core.for_each(threads, None, |subscripts| {
                let (wanted, from) = (wanted(&subscripts), own.address(&subscripts));
                guarded(
                    wanted,
                    frame.transfer(from, Address::Global(to, subscripts), 1),
                )
            })
        };
        match &field.life {
            Life::Carried {
                twin,
                touched,
                written,
            } => {
                let [even, odd] = [array, *twin].map(|from| {
                    let mut source = own.clone();
                    source.patch.array = from;
                    source.fill(&mut frame, threads, None)
                });
                loads.extend(branch(is_even.clone(), even, odd));
                let even = store(&mut frame, *twin, &membership(touched, &context)?);
                let odd = store(&mut frame, array, &membership(written, &context)?);
                stores.extend(branch(is_even.clone(), even, odd));
            }
            Life::Transient { constant, written } => {
                if let Some(constant) = constant {
                    loads.extend(own.fill_where(
                        &mut frame,
                        threads,
                        None,
                        membership(constant, &context)?,
                    ));
                }
                let has_last_step = Cond::between(first.clone(), &last, end.clone());
                stores.extend(guarded(
                    has_last_step,
                    store(&mut frame, array, &membership(written, &context)?),
                ));
            }
        }
        held.push(own);
    }

    let time = Var::Time(stencil.time());
    let step = step(stencil, &mut frame, &held, &context, &(&end - &time.into()))?;
    let steps = counted(time, (first, Expr::least([end, last])), 1, step);
    let body = [loads, frame.commit(), frame.wait(0), steps, stores].concat();
    let strategy = format!(
        "stencil: {} steps at a time on tiles of {}{}",
        stencil.steps,
        by(stencil.core.iter().rev().map(|span| span.size)),
        listed(
            timeline,
            "shared",
            stencil.fields.iter().map(|field| field.array)
        )
    );
    Ok(frame.finish(
        timeline,
        timeline.ids(),
        strategy,
        Geometry {
            grid: grid(stencil)?,
            threads,
        },
        body,
    ))
}

/// The sweeps of one step, after which the launch has `left` more.
fn step(
    stencil: &Stencil,
    frame: &mut Frame,
    held: &[Held],
    context: &Set,
    left: &Expr,
) -> Result<Code<Operation>> {
    let (timeline, core, time) = (&stencil.timeline, &stencil.core, stencil.time());
    let points = stencil.shape.points_from(|axis| {
        let position = (axis.dim - core[0].dim) as usize;
        core[position].origin() + -stencil.widest_margin(position, 0)
    });
    let dims = Vec::from_iter(
        stencil
            .host
            .iter()
            .copied()
            .chain(core.iter().map(|span| span.dim)),
    );
    let mut code = Vec::new();
    for (sweep, &(id, _)) in stencil.sweeps.iter().enumerate() {
        let needed = core.iter().enumerate().map(|(axis, span)| {
            let [below, above] = [0, 1].map(|side| stencil.margin(sweep, axis, side, left.clone()));
            Cond::between(
                &span.origin() - &below,
                &Var::Time(span.dim).into(),
                span.end() + above,
            )
        });
        let runs = Cond::all(needed.chain([timeline.condition(
            &timeline.statements[&id].times,
            &dims,
            context,
        )?]));
        let mut computes = Vec::new();
        for mut at in points.iter().cloned() {
            at.insert(Var::Time(time + 1), (sweep as i64).into());
            let instance = instance(timeline, id, &at, |element| {
                let holder = held.iter().find(|held| held.patch.array == element.array)?;
                Some(Place::Memory(holder.address(&element.at(&at))))
            });
            computes.extend(guarded(
                runs.substitute(&at),
                leaf(Operation::Compute(instance)),
            ));
        }
        code.extend([together(frame, timeline, computes), barrier()].concat());
    }
    Ok(code)
}

/// The cores that cover every element of a field that is read or written, since all of those must
/// reach the twin.
fn grid(stencil: &Stencil) -> Result<Vec<GridAxis>> {
    let timeline = &stencil.timeline;
    let references = timeline.references(timeline.ids());
    let of_fields = references.filter(|r| {
        stencil
            .fields
            .iter()
            .any(|field| field.array == r.element.array)
    });
    let touched = of_fields.map(|r| {
        pin(&r.touches.domain()?, &stencil.host)?.apply(&r.touches.reset_tuple_id(Dim::Out)?)
    });
    let touched =
        Set::union_of(touched)?.ok_or_else(|| Error::Failed("a stencil has no field".into()))?;
    let window = bounding_box(timeline.scop, &touched)?;
    let axes = stencil
        .core
        .iter()
        .zip(window.origin.into_iter().zip(window.sizes))
        .rev();
    let axis = |(span, (origin, size)): (&crate::gpu::shape::Span, (Expr, Expr))| GridAxis {
        var: Var::Tile(span.dim),
        first: origin.floor_div(span.size),
        last: (origin + size + -1).floor_div(span.size),
    };
    Ok(axes.map(axis).collect())
}
