//! What a planner decides: a tree of loops, and how each piece uses the machine.

use std::collections::BTreeMap;

use super::group::{Group, Member};
use crate::check::{Placement, Share};
use crate::isl::{Dim, Map, Result, Schedule, Set, UnionSet};
use crate::scop::{Scop, StmtId};
use crate::tree::Node;

pub(super) enum Plan {
    /// One or more, in order.
    Sequence(Vec<Plan>),
    Loop(Member, Role, Box<Plan>),
    /// Some instances of a statement, of which each iteration has at most one.
    Leaf(StmtId, Set),
}

/// What a loop is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Sequential,
    /// Threads share its iterations.
    Threads,
    /// Threads share its iterations, and with them the terms of a single accumulator.
    Partials,
    /// It is one of the innermost loops, which are perfectly nested and may be interleaved at will.
    Kernel(Axis),
}

/// One loop of a kernel. At most one of a kernel's is not parallel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Axis {
    /// It carries nothing, wherever in the kernel it is put.
    pub(super) parallel: bool,
    /// The kernel has one piece, whose instances depend on each other as updates at most.
    pub(super) only_accumulates: bool,
    /// How many of its iterations are jammed into the innermost loop.
    pub(super) unroll: i64,
}

/// A leaf of a plan, in the dimensions of its schedule.
pub(super) struct Part {
    pub(super) statement: StmtId,
    /// `{ Stmt[i] -> [t] }`
    pub(super) time: Map,
    /// The dimensions that are not merely sequential.
    pub(super) roles: BTreeMap<u32, Role>,
}

impl Plan {
    pub(super) fn leaf(group: &Group) -> Self {
        let leaves = group.pieces.iter();
        Self::Sequence(
            leaves
                .map(|piece| Self::Leaf(piece.statement, piece.domain.clone()))
                .collect(),
        )
    }

    pub(super) fn around(self, member: Member, role: Role) -> Self {
        Self::Loop(member, role, Box::new(self))
    }

    fn instances(&self) -> Result<UnionSet> {
        match self {
            Self::Sequence(children) => (children.iter())
                .try_fold(UnionSet::parse("{ }")?, |all, child| {
                    all.union(&child.instances()?)
                }),
            Self::Loop(_, _, body) => body.instances(),
            Self::Leaf(_, domain) => domain.to_union_set(),
        }
    }

    /// The schedule tree, and the leaves with the times that it gives them.
    pub(super) fn finish(&self, scop: &Scop) -> Result<(Schedule, Vec<Part>)> {
        let root = Node::from_domain(&self.instances()?.to_text()?)?;
        let mut leaves = Vec::new();
        let built = self.build(root.child(0)?, 0, &BTreeMap::new(), &mut leaves)?;
        let schedule = built.schedule()?;
        let mut times = BTreeMap::new();
        for time in schedule.get_map()?.maps()? {
            times.insert(scop.statement_named(time.name(Dim::In)?)?, time);
        }
        let parts = leaves.into_iter().map(|(statement, domain, roles)| {
            Ok(Part {
                statement,
                time: times[&statement].intersect_domain(&domain)?.coalesce()?,
                roles,
            })
        });
        Ok((schedule, parts.collect::<Result<_>>()?))
    }

    /// Puts it in the place of a leaf that is below `dim` dimensions, and returns that place.
    fn build(
        &self,
        leaf: Node,
        dim: u32,
        roles: &BTreeMap<u32, Role>,
        leaves: &mut Vec<(StmtId, Set, BTreeMap<u32, Role>)>,
    ) -> Result<Node> {
        match self {
            Self::Leaf(statement, domain) => {
                leaves.push((*statement, domain.clone(), roles.clone()));
                Ok(leaf)
            }
            Self::Loop(member, role, body) => {
                let mut roles = roles.clone();
                roles.extend((*role != Role::Sequential).then_some((dim, *role)));
                let inner = leaf.insert_band(member)?.child(0)?;
                Ok(body.build(inner, dim + 1, &roles, leaves)?.parent()?)
            }
            Self::Sequence(children) if children.len() == 1 => {
                children[0].build(leaf, dim, roles, leaves)
            }
            Self::Sequence(children) => {
                let filters = children.iter().map(|child| child.instances()?.to_text());
                let filters = filters.collect::<Result<Vec<_>>>()?;
                let mut node =
                    leaf.insert_sequence(&Vec::from_iter(filters.iter().map(String::as_str)))?;
                for (position, child) in children.iter().enumerate() {
                    let inner = node.child(position)?.child(0)?;
                    node = child.build(inner, dim + 1, roles, leaves)?.ancestor(2)?;
                }
                Ok(node)
            }
        }
    }
}

impl Part {
    /// The dimension that threads share.
    pub(super) fn fork(&self) -> Option<u32> {
        let mut roles = self.roles.iter();
        roles.find_map(|(&dim, role)| matches!(role, Role::Threads | Role::Partials).then_some(dim))
    }

    /// The dimensions of its kernel.
    pub(super) fn axes(&self) -> impl Iterator<Item = (u32, Axis)> {
        self.roles.iter().filter_map(|(&dim, role)| match role {
            Role::Kernel(axis) => Some((dim, *axis)),
            _ => None,
        })
    }

    /// `{ Stmt[i] -> [t] }` for the dimensions that `keep` accepts.
    pub(super) fn coordinates(&self, keep: impl Fn(u32) -> bool) -> Result<Map> {
        let mut dropped = (0..self.time.dim(Dim::Out)?)
            .rev()
            .filter(|&dim| !keep(dim));
        // A dimension stays if it is kept, and is 0 otherwise, so that all parts agree on positions.
        dropped.try_fold(self.time.clone(), |time, dim| {
            time.eliminate(Dim::Out, dim, 1)?.fix_si(Dim::Out, dim, 0)
        })
    }
}

/// The parts as the checker sees them. A parallel loop is a launch whose iterations are blocks. The
/// parallel loops of a kernel are threads, which covers every way to unroll and vectorise them.
pub(super) fn placements(parts: &[Part]) -> Result<Vec<Placement>> {
    let mut placements = Vec::new();
    for part in parts {
        let kernel = part.axes().next().map_or(u32::MAX, |(dim, _)| dim);
        let fork = part.fork().unwrap_or(kernel);
        let is_lane = |dim| part.axes().any(|(own, axis)| own == dim && axis.parallel);
        let whole = Placement {
            statement: part.statement,
            share: Share::Whole,
            accesses: None,
            launch: part.coordinates(|dim| dim < fork)?,
            block: part.coordinates(|dim| Some(dim) == part.fork())?,
            phase: part.coordinates(|dim| fork < dim && dim < kernel)?,
            thread: part.coordinates(is_lane)?,
            step: part.coordinates(|dim| dim >= kernel && !is_lane(dim))?,
        };
        if part.roles.get(&fork) != Some(&Role::Partials) {
            placements.push(whole);
            continue;
        }
        let alone = part.coordinates(|_| false)?;
        let afterwards = whole.launch.eliminate(Dim::Out, fork, 1)?;
        placements.push(Placement {
            statement: part.statement,
            share: Share::Update,
            accesses: None,
            launch: afterwards.fix_si(Dim::Out, fork, 1)?,
            block: alone.clone(),
            phase: alone.clone(),
            thread: alone.clone(),
            step: alone,
        });
        placements.push(Placement {
            share: Share::Terms,
            ..whole
        });
    }
    Ok(placements)
}
