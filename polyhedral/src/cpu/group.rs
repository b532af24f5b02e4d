//! Statements inside some loops, with the dependences that those loops leave to the inner ones.

use crate::analysis::graph::{Edge, Kind, cycles};
use crate::analysis::privatise::private_temporaries;
use crate::isl::{Dim, Map, Result, Schedule, Set};
use crate::scop::{ArrayId, Scop, Statement, StmtId};

/// A candidate for a loop: `{ Stmt[i] -> [value] }` for each piece of a group.
pub(super) type Member = Vec<Map>;

#[derive(Clone)]
pub(super) struct Group<'a> {
    pub(super) scop: &'a Scop,
    pub(super) pieces: Vec<Piece>,
    pub(super) links: Vec<Link>,
}

/// Some instances of a statement.
#[derive(Clone)]
pub(super) struct Piece {
    pub(super) statement: StmtId,
    pub(super) domain: Set,
    /// `{ Stmt[i] -> [value] }` for each dimension of the schedule that is not yet a loop.
    pub(super) dims: Vec<Map>,
    /// `{ Stmt[i] -> [values] }` for those that are.
    pub(super) fixed: Map,
}

/// A dependence between two positions in [`Group::pieces`].
pub(super) type Link = Edge<usize>;

/// What a loop over a [`Member`] would do to a group's links.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Effect {
    /// It would run a sink before its source.
    pub(super) reverses: bool,
    /// It would carry a link of [`Kind::Order`].
    pub(super) orders: bool,
    /// It would carry one of [`Kind::Exclusion`].
    pub(super) reduces: bool,
    /// It would carry one of [`Kind::Tie`].
    pub(super) unties: bool,
}

impl Effect {
    pub(super) fn is_parallel(self) -> bool {
        !self.orders && !self.reduces
    }
}

impl Piece {
    fn new(statement: StmtId, time: &Map) -> Result<Self> {
        let domain = time.domain()?.coalesce()?;
        Ok(Self {
            statement,
            dims: dimensions(time)?,
            fixed: time.project_out(Dim::Out, 0, time.dim(Dim::Out)?)?,
            domain,
        })
    }

    /// Whether `value` can still change once `known` has been chosen.
    pub(super) fn varies(&self, known: &Map, value: &Map) -> Result<bool> {
        let known = known.intersect_domain(&self.domain)?;
        Ok(!known.reverse()?.apply_range(value)?.is_single_valued()?)
    }

    /// Whether a loop is still to come.
    pub(super) fn has_loops_within(&self, known: &Map) -> Result<bool> {
        Ok(!known.intersect_domain(&self.domain)?.is_injective()?)
    }
}

/// Each output of a function, as a function.
pub(super) fn dimensions(time: &Map) -> Result<Vec<Map>> {
    let (time, count) = (time.reset_tuple_id(Dim::Out)?, time.dim(Dim::Out)?);
    let only = |dim| {
        let before = time.project_out(Dim::Out, dim + 1, count - dim - 1)?;
        before.project_out(Dim::Out, 0, dim)
    };
    (0..count).map(only).collect()
}

/// The parts of `{ Stmt[i] -> [t] }` that are each one affine function, if there are only a few.
fn affine_pieces(time: Map) -> Result<Vec<Map>> {
    const MAX_PIECES: usize = 12;
    let pieces = time.wrap()?.pieces()?;
    if pieces.len() > MAX_PIECES || time.extended()?.is_single_valued()? {
        return Ok(vec![time]);
    }
    let (mut rest, mut found) = (time.domain()?, Vec::new());
    for piece in pieces {
        let own = piece.unwrap()?.intersect_domain(&rest)?;
        if !own.is_empty()? {
            rest = rest.subtract(&own.domain()?)?;
            found.push(own.coalesce()?);
        }
    }
    Ok(found)
}

/// The temporaries that only pass values along a loop body, or that would be too large to exist in full.
pub(super) fn tied(scop: &Scop) -> Result<Vec<ArrayId>> {
    let mut tied = private_temporaries(scop)?;
    for (id, array) in scop.arrays.iter().enumerate() {
        let mut users = scop.accesses().filter(|(_, access)| access.array.0 == id);
        let has_cell_per_iteration = users.all(|(user, _)| user.depth() == Ok(array.cells));
        if array.cells > 0 && has_cell_per_iteration {
            tied.push(ArrayId(id));
        }
    }
    Ok(tied)
}

impl<'a> Group<'a> {
    /// The whole SCoP, outside any loop.
    pub(super) fn of(scop: &'a Scop, schedule: &Schedule, edges: &[Edge]) -> Result<Self> {
        let mut pieces = Vec::new();
        for (index, time) in scop.times(schedule)?.into_iter().enumerate() {
            for piece in time.map_or(Ok(Vec::new()), affine_pieces)? {
                pieces.push(Piece::new(StmtId(index), &piece)?);
            }
        }
        let of = |id| {
            (0..pieces.len())
                .filter(|&at| pieces[at].statement == id)
                .collect()
        };
        let mut links = Vec::new();
        for &Edge {
            source: from,
            sink: to,
            kind,
            ref pairs,
        } in edges
        {
            let (sources, sinks): (Vec<_>, Vec<_>) = (of(from), of(to));
            for &source in &sources {
                links.extend(sinks.iter().map(|&sink| Link {
                    source,
                    sink,
                    kind,
                    pairs: pairs.clone(),
                }));
            }
        }
        Self {
            scop,
            pieces,
            links,
        }
        .with_links_in_domains()
    }

    pub(super) fn statement(&self, piece: &Piece) -> &'a Statement {
        &self.scop.statements[piece.statement.0]
    }

    fn narrowed(mut self, narrow: impl Fn(&Self, &Link) -> Result<Map>) -> Result<Self> {
        for link in std::mem::take(&mut self.links) {
            let pairs = narrow(&self, &link)?;
            if !pairs.is_empty()? {
                self.links.push(Link { pairs, ..link });
            }
        }
        Ok(self)
    }

    fn with_links_in_domains(self) -> Result<Self> {
        self.narrowed(|group, link| {
            let pairs = link
                .pairs
                .intersect_domain(&group.pieces[link.source].domain)?;
            pairs.intersect_range(&group.pieces[link.sink].domain)
        })
    }

    /// The instances in `domains`, of which each piece has one.
    pub(super) fn restricted(&self, domains: &[Set]) -> Result<Self> {
        let (mut group, mut kept) = (self.clone(), Vec::new());
        for (at, (piece, domain)) in group.pieces.iter_mut().zip(domains).enumerate() {
            piece.domain = piece.domain.intersect(domain)?.coalesce()?;
            kept.extend((!piece.domain.is_empty()?).then_some(at));
        }
        group.subset(&kept).with_links_in_domains()
    }

    /// The pieces at these positions.
    pub(super) fn subset(&self, kept: &[usize]) -> Self {
        let position = |old| kept.iter().position(|&at| at == old);
        let links = self.links.iter().filter_map(|link| {
            Some(Link {
                source: position(link.source)?,
                sink: position(link.sink)?,
                ..link.clone()
            })
        });
        Self {
            scop: self.scop,
            pieces: kept.iter().map(|&at| self.pieces[at].clone()).collect(),
            links: links.collect(),
        }
    }

    /// The number of dimensions that are not yet loops.
    pub(super) fn dim_count(&self) -> usize {
        self.pieces[0].dims.len()
    }

    pub(super) fn member(&self, dim: usize) -> Member {
        self.pieces
            .iter()
            .map(|piece| piece.dims[dim].clone())
            .collect()
    }

    /// Whether a loop over `dim` would repeat any piece.
    pub(super) fn repeats(&self, dim: usize) -> Result<bool> {
        for piece in &self.pieces {
            if piece.varies(&piece.fixed, &piece.dims[dim])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether loops over `dims` would leave a need for more.
    pub(super) fn has_loops_within(&self, dims: &[usize]) -> Result<bool> {
        for piece in &self.pieces {
            let with = |known: Map, &dim: &usize| known.flat_range_product(&piece.dims[dim]);
            if piece.has_loops_within(&dims.iter().try_fold(piece.fixed.clone(), with)?)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn has(&self, kind: Kind) -> bool {
        self.links.iter().any(|link| link.kind == kind)
    }

    pub(super) fn effect(&self, member: &Member) -> Result<Effect> {
        let mut effect = Effect::default();
        for link in &self.links {
            let (source, sink) = (&member[link.source], &member[link.sink]);
            let goes_back = || Result::Ok(!link.pairs.is_disjoint(&source.lex_gt_map(sink)?)?);
            let carried = match link.kind {
                Kind::Order if goes_back()? => {
                    effect.reverses = true;
                    effect.orders = true;
                    continue;
                }
                Kind::Order => &mut effect.orders,
                Kind::Exclusion => &mut effect.reduces,
                Kind::Tie => &mut effect.unties,
            };
            *carried = *carried
                || !link.pairs.is_disjoint(&source.lex_lt_map(sink)?)?
                || (link.kind != Kind::Order && goes_back()?);
        }
        Ok(effect)
    }

    /// The group as one iteration of a loop over `member` sees it.
    pub(super) fn within(self, member: &Member) -> Result<Self> {
        self.narrowed(|_, link| {
            let same_iteration = member[link.source].apply_range(&member[link.sink].reverse()?)?;
            link.pairs.intersect(&same_iteration)
        })
    }

    /// The same for one of its dimensions, which is used up. The later ones move down.
    pub(super) fn inside(self, dim: usize) -> Result<Self> {
        let member = self.member(dim);
        let mut group = self.within(&member)?;
        for piece in &mut group.pieces {
            piece.fixed = piece.fixed.flat_range_product(&piece.dims.remove(dim))?;
        }
        Ok(group)
    }

    /// Moves `dims` to the front, in that order.
    pub(super) fn bring_forward(&mut self, dims: &[usize]) {
        let rest = (0..self.dim_count()).filter(|dim| !dims.contains(dim));
        let order = Vec::from_iter(dims.iter().copied().chain(rest));
        for piece in &mut self.pieces {
            piece.dims = order.iter().map(|&dim| piece.dims[dim].clone()).collect();
        }
    }

    /// The positions in each strongly connected component, sources first.
    pub(super) fn components(&self) -> Vec<Vec<usize>> {
        let pieces = Vec::from_iter(0..self.pieces.len());
        cycles(&pieces, self.links.iter(), |_| 0)
    }
}
