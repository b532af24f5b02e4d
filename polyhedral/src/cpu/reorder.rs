//! The plan that suits a CPU: statements apart unless a cycle or [`fusion`] joins them, permutable loops tiled,
//! the outermost parallel loop or a wavefront on threads, and a contiguous loop innermost.

use super::fusion;
use super::group::{Effect, Group, Member, dimensions};
use super::locality::Band;
use super::plan::{Axis, Plan, Role};
use crate::analysis::graph::Kind;
use crate::code::{Expr, Var, from_isl};
use crate::isl::{Budget, Dim, Map, Result, Set};
use crate::schedule::permutable;
use crate::scop::Statement;

/// Every extent of a wavefront's tiles. Equal ones leave a triangular solver's dependences to the
/// tiles on its diagonals.
const WAVE_SIDE: i64 = 96;
/// The most loops of a kernel.
const KERNEL_DEPTH: usize = 3;

/// What the loops around a group have done.
#[derive(Clone, Copy, Default)]
struct Around {
    forked: bool,
    tiled: bool,
}

pub(super) fn plan(whole: Group, budget: Budget) -> Result<Plan> {
    let nest = |group: Group| {
        // One of the scheduler's operations is a pivot of a large tableau.
        let deeper = Budget(budget.0 / 10).spend("permutable loops", || with_deeper_band(&group));
        let budget = budget.for_all_of(group.scop);
        budget.spend("tiling", || {
            cycle(deeper.ok().flatten().unwrap_or(group), Around::default())
        })
    };
    let nests = (budget.for_all_of(whole.scop)).spend("fusion", || fusion::nests(&whole, false))?;
    let nests = nests.into_iter().map(nest);
    Ok(Plan::Sequence(nests.collect::<Result<_>>()?))
}

/// A nest with no outer parallel loop in coordinates where all its loops are permutable, if isl finds
/// any. A schedule for a GPU gives those up for inner parallel loops.
fn with_deeper_band<'a>(group: &Group<'a>) -> Result<Option<Group<'a>>> {
    let statements = Vec::from_iter(group.pieces.iter().map(|piece| piece.statement));
    let mut depth = 0;
    for piece in &group.pieces {
        let statement = group.statement(piece);
        if !statement.domain.is_subset(&piece.domain)? || has_divisions(statement)? {
            return Ok(None);
        }
        depth = depth.max(statement.depth()? as usize);
    }
    let (trimmed, _) = trim(group.clone())?;
    let given = band(&trimmed)?;
    if depth < 2
        || given.iter().any(|(_, effect)| !effect.orders)
        || (statements.len() > 1 && only_repeats_sweeps(&trimmed)?)
    {
        return Ok(None);
    }
    // Updates keep their order too, so that no two of them are in one wavefront.
    let links = group.links.iter().filter(|link| link.kind != Kind::Tie);
    let links = Vec::from_iter(links.map(|link| (&link.pairs, true)));
    let times = permutable(group.scop, &statements, &links)?.get_map()?;
    let mut rescheduled = group.clone();
    for time in times.maps()? {
        let id = group.scop.statement_named(time.name(Dim::In)?)?;
        for piece in rescheduled
            .pieces
            .iter_mut()
            .filter(|piece| piece.statement == id)
        {
            piece.dims = dimensions(&time.intersect_domain(&piece.domain)?)?;
        }
    }
    Ok((band(&rescheduled)?.len() == depth).then_some(rescheduled))
}

/// Whether its loops have gaps or its subscripts are not affine. isl's search can then take minutes.
fn has_divisions(statement: &Statement) -> Result<bool> {
    for access in &statement.accesses {
        if !access.function.extended()?.is_single_valued()? {
            return Ok(true);
        }
    }
    Ok(!statement.domain.is_solid()?)
}

/// Whether each iteration of the outermost loop writes the same elements, as a stencil's time loop
/// does. isl would search long, and the sweeps are parallel as they stand.
fn only_repeats_sweeps(group: &Group) -> Result<bool> {
    for piece in &group.pieces {
        let statement = group.statement(piece);
        for write in statement
            .accesses
            .iter()
            .filter(|access| access.kind.writes())
        {
            if !piece.varies(&statement.touches(write)?, &piece.dims[0])? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Drops the leading dimensions that neither repeat nor order anything. Says whether one remains.
fn trim(mut group: Group) -> Result<(Group, bool)> {
    while group.dim_count() > 0 {
        if group.repeats(0)? || group.effect(&group.member(0))?.orders {
            return Ok((group, true));
        }
        for piece in &mut group.pieces {
            piece.dims.remove(0);
        }
    }
    Ok((group, false))
}

/// The first dimension, and each other one that is permutable with it and adds a loop.
fn band(group: &Group) -> Result<Vec<(usize, Effect)>> {
    let mut known = Vec::from_iter(group.pieces.iter().map(|piece| piece.fixed.clone()));
    let mut band = Vec::<(usize, Effect)>::new();
    for dim in 0..group.dim_count() {
        let mut adds_loop = dim == 0;
        for (piece, known) in group.pieces.iter().zip(&known) {
            adds_loop = adds_loop || piece.varies(known, &piece.dims[dim])?;
        }
        if !adds_loop {
            continue;
        }
        let effect = group.effect(&group.member(dim))?;
        if dim > 0 && (effect.reverses || effect.unties) {
            continue;
        }
        band.push((dim, effect));
        for (piece, known) in group.pieces.iter().zip(&mut known) {
            *known = known.flat_range_product(&piece.dims[dim])?;
        }
    }
    Ok(band)
}

/// Gives a lone statement its own loops back, if they are permutable. They lack the shifts and skews
/// that fusion needed.
fn unskew(group: &mut Group) -> Result<()> {
    let [piece] = &group.pieces[..] else {
        return Ok(());
    };
    let own = dimensions(&piece.domain.identity()?)?;
    for dim in &own {
        if group.effect(&vec![dim.clone()])?.reverses {
            return Ok(());
        }
    }
    group.pieces[0].dims = own;
    Ok(())
}

fn distribute(group: &Group, around: Around) -> Result<Plan> {
    let nests = fusion::nests(group, around.tiled)?;
    let cycles = nests.into_iter().map(|each| cycle(each, around));
    Ok(Plan::Sequence(cycles.collect::<Result<_>>()?))
}

/// Plans one strongly connected component.
fn cycle(mut group: Group, around: Around) -> Result<Plan> {
    if !around.tiled {
        unskew(&mut group)?;
    }
    if !group.has_loops_within(&[])? && group.has(Kind::Tie) {
        return untied(group, around);
    }
    let (group, has_dims) = trim(group)?;
    if !has_dims {
        return Ok(Plan::leaf(&group));
    }
    let dims = band(&group)?;
    let first = dims[0].1;
    if first.unties && group.pieces.len() > 1 {
        return untied(group, around);
    }
    let positions = Vec::from_iter(dims.iter().map(|&(dim, _)| dim));
    if group.has_loops_within(&positions)? {
        let parallel = dims.iter().find(|(_, effect)| effect.is_parallel());
        return match parallel.filter(|&&(dim, _)| dim > 0 || group.repeats(0) == Ok(true)) {
            Some(&(dim, _)) if !around.forked => next_loop(group, dim, Role::Threads, around),
            _ => next_loop(group, 0, Role::Sequential, around),
        };
    }
    let band = Band::ordered(&group, &dims)?;
    if around.tiled {
        return points(group, &band, around);
    }
    let is_sequential = dims.iter().all(|(_, effect)| effect.orders);
    // Two loops with an accumulator make one pass over a matrix, which tiles would only cut up.
    let accumulates =
        (group.pieces.iter()).any(|piece| group.statement(piece).accumulator().is_some());
    if is_sequential && !around.forked && dims.len() >= 2 + usize::from(accumulates) {
        return wavefront(group, &positions);
    }
    tiles(group, &band, around)
}

fn untied(mut group: Group, around: Around) -> Result<Plan> {
    group.links.retain(|link| link.kind != Kind::Tie);
    distribute(&group, around)
}

/// Makes a loop of one dimension, and plans its body.
fn next_loop(group: Group, dim: usize, role: Role, around: Around) -> Result<Plan> {
    let member = group.member(dim);
    let forked = around.forked || role == Role::Threads;
    let body = distribute(&group.inside(dim)?, Around { forked, ..around })?;
    Ok(body.around(member, role))
}

fn tile_of(member: &Member, size: i64) -> Result<Member> {
    let tile = Map::parse(&format!("{{ [x] -> [floor(x / {size})] }}"))?;
    member.iter().map(|each| each.apply_range(&tile)).collect()
}

fn sum(one: &Member, other: &Member) -> Result<Member> {
    let add = Map::parse("{ [x, y] -> [x + y] }")?;
    let both = one.iter().zip(other);
    both.map(|(one, other)| one.flat_range_product(other)?.apply_range(&add))
        .collect()
}

/// Tiles a band that holds all the loops that are left, with the shared loop outermost.
fn tiles(mut group: Group, band: &Band, around: Around) -> Result<Plan> {
    let mut sizes = band.tile_sizes();
    let (mut shared, mut role) = (band.shared().filter(|_| !around.forked), Role::Threads);
    if shared.is_none() && !around.forked && has_one_accumulator(&group)? {
        (shared, role) = (Some(0), Role::Partials);
        sizes[0] = sizes[0].or((sizes.len() > 1).then_some(1));
    } else if shared.is_none() && sizes.len() == 1 {
        sizes[0] = None;
    }
    group.bring_forward(&band.dims());
    let mut order = Vec::from_iter((0..sizes.len()).filter_map(|at| Some((at, sizes[at]?))));
    order.sort_by_key(|&(at, _)| Some(at) != shared);
    let mut loops = Vec::new();
    for &(at, size) in &order {
        let role = if Some(at) == shared {
            role
        } else {
            Role::Sequential
        };
        loops.push((tile_of(&group.member(at), size)?, role));
    }
    for (member, _) in &loops {
        group = group.within(member)?;
    }
    for at in (0..sizes.len()).rev().filter(|&at| sizes[at] == Some(1)) {
        group = group.inside(at)?;
    }
    let body = distribute(&group, IN_TILE)?;
    Ok(loops
        .into_iter()
        .rev()
        .fold(body, |body, (member, role)| body.around(member, role)))
}

const IN_TILE: Around = Around {
    forked: true,
    tiled: true,
};

/// Whether a whole nest is updates of one element.
fn has_one_accumulator(group: &Group) -> Result<bool> {
    let [piece] = &group.pieces[..] else {
        return Ok(false);
    };
    let statement = group.statement(piece);
    let Some(write) = statement.accumulator().filter(|write| !write.is_atomic()) else {
        return Ok(false);
    };
    let subscripts = from_isl::outputs(&statement.touches(write)?)?;
    let is_fixed = |expr: &Expr| {
        expr.variables()
            .iter()
            .all(|var| matches!(var, Var::Param(_)))
    };
    Ok(piece.fixed.dim(Dim::Out)? == 0
        && !group.has(Kind::Order)
        && subscripts.iter().all(is_fixed))
}

/// Tiles a band of two or more loops that each carry a dependence. Threads share each diagonal of
/// the first two.
fn wavefront(mut group: Group, dims: &[usize]) -> Result<Plan> {
    let tiles = dims
        .iter()
        .map(|&dim| tile_of(&group.member(dim), WAVE_SIDE));
    let tiles = tiles.collect::<Result<Vec<_>>>()?;
    let wave = sum(&tiles[0], &tiles[1])?;
    group = group.within(&wave)?;
    let is_parallel = group.effect(&tiles[1])?.is_parallel();
    for tile in &tiles[1..] {
        group = group.within(tile)?;
    }
    let kinds = by_kind_of_tile(&group, &tiles)?;
    let kinds = kinds.iter().map(|kind| distribute(kind, IN_TILE));
    let mut body = Plan::Sequence(kinds.collect::<Result<_>>()?);
    for (at, tile) in tiles.into_iter().enumerate().skip(1).rev() {
        let is_shared = at == 1 && is_parallel;
        body = body.around(
            tile,
            if is_shared {
                Role::Threads
            } else {
                Role::Sequential
            },
        );
    }
    Ok(body.around(wave, Role::Sequential))
}

/// Separates the tiles that have no dependence inside, where those that do lie on a few hyperplanes.
/// Most tiles of a factorisation are then plain matrix products.
fn by_kind_of_tile<'a>(group: &Group<'a>, tiles: &[Member]) -> Result<Vec<Group<'a>>> {
    const MAX_HYPERPLANES: usize = 3;
    let tile_of = |at: usize| {
        let join = |all: Map, tile: &Member| all.flat_range_product(&tile[at]);
        tiles[1..].iter().try_fold(tiles[0][at].clone(), join)
    };
    let coordinates = (0..group.pieces.len())
        .map(tile_of)
        .collect::<Result<Vec<_>>>()?;
    let ordered = group.links.iter().filter(|link| link.kind == Kind::Order);
    let mut hulls = Vec::new();
    for link in ordered {
        for piece in link
            .pairs
            .domain()?
            .apply(&coordinates[link.source])?
            .pieces()?
        {
            hulls.push(piece.affine_hull()?.to_set()?.remove_divs());
        }
    }
    let Some(bound) = Set::union_of(hulls)? else {
        return Ok(vec![group.clone()]);
    };
    if bound.pieces()?.len() > MAX_HYPERPLANES {
        return Ok(vec![group.clone()]);
    }
    let (mut inside, mut outside) = (Vec::new(), Vec::new());
    for (piece, coordinates) in group.pieces.iter().zip(&coordinates) {
        let own = coordinates.intersect_range(&bound)?.domain()?;
        outside.push(piece.domain.subtract(&own)?);
        inside.push(own);
    }
    let mut kinds = vec![group.restricted(&inside)?, group.restricted(&outside)?];
    kinds.retain(|kind| !kind.pieces.is_empty());
    Ok(kinds)
}

/// The loops inside a tile.
fn points(mut group: Group, band: &Band, around: Around) -> Result<Plan> {
    group.bring_forward(&band.dims());
    let effects = Vec::from_iter(band.loops.iter().map(|walk| walk.effect));
    let carrying = effects
        .iter()
        .filter(|effect| !effect.is_parallel())
        .count();
    if let [outer, inner] = effects[..]
        && outer.orders
        && inner.orders
        && group.pieces.len() == 1
    {
        return diagonals(group);
    }
    let mut is_perfect = true;
    for piece in &group.pieces {
        for dim in &piece.dims[..effects.len()] {
            is_perfect = is_perfect && piece.varies(&piece.fixed, dim)?;
        }
    }
    if effects.len() > 1 && (!is_perfect || carrying > 1 || effects.len() > KERNEL_DEPTH) {
        return next_loop(group, 0, Role::Sequential, around);
    }

    let only_accumulates = group.pieces.len() == 1 && !group.has(Kind::Order);
    let operations = group
        .pieces
        .iter()
        .map(|piece| group.statement(piece).operations);
    // Jammed iterations could not share one cell of a temporary.
    let factors = band.unrolling(if group.has(Kind::Tie) {
        u32::MAX
    } else {
        operations.sum()
    });
    let members = Vec::from_iter((0..effects.len()).map(|dim| group.member(dim)));
    for _ in &members {
        group = group.inside(0)?;
    }
    let mut body = distribute(&group, around)?;
    for ((member, effect), unroll) in members.into_iter().zip(effects).zip(factors).rev() {
        let axis = Axis {
            parallel: effect.is_parallel(),
            only_accumulates,
            unroll,
        };
        body = body.around(member, Role::Kernel(axis));
    }
    Ok(body)
}

/// Walks the last two loops by diagonals, so that neighbouring iterations do not wait for each other.
fn diagonals(mut group: Group) -> Result<Plan> {
    let diagonal = sum(&group.member(0), &group.member(1))?;
    for (piece, diagonal) in group.pieces.iter_mut().zip(diagonal) {
        piece.dims.insert(0, diagonal);
    }
    next_loop(group, 0, Role::Sequential, IN_TILE)
}
