//! Schedule trees, with a safe cursor that moves through one and transforms it.
//!
//! A tree says in which order the instances of a SCoP's statements run. Its root is the *domain*.
//! A *band* is one or more nested loops, a *sequence* runs its *filter* children one after another,
//! and a *set* runs them in any order. isl's manual has the other kinds, and the notation in which
//! sets and functions are written here.
//!
//! Each method leaves its [`Node`] as it is and returns a new one. Nothing here knows of
//! dependences: the checker judges the finished tree.
//!
//! ```
//! use polyacc_polyhedral::tree::{Kind, Node};
//!
//! let root = Node::from_domain("[n] -> { S[i, j] : 0 <= i, j < n }")?;
//! let band = root.child(0)?.insert_partial_schedule("[{ S[i, j] -> [(i)] }, { S[i, j] -> [(j)] }]")?;
//! let tiles = band.permute(&[1, 0])?.tile(&[32, 8])?;
//! assert_eq!(tiles.child(0)?.kind()?, Kind::Band);
//! assert_eq!(tiles.child(0)?.child(0)?.schedule_depth()?, 4);
//! # Ok::<(), polyacc_polyhedral::tree::TreeError>(())
//! ```

mod band;
mod edit;
#[cfg(test)]
mod tests;

use std::fmt;
use std::rc::Rc;

use crate::isl::{self, Schedule, ScheduleNode, UnionMap, UnionSet};

/// What a node is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// The root, with all instances.
    Domain,
    /// Nested loops.
    Band,
    /// Its children, which are filters, run in order.
    Sequence,
    /// Its children, which are filters, run in any order.
    Set,
    /// Only some instances reach its child.
    Filter,
    /// A name, which changes nothing.
    Mark,
    /// A condition that the generated code should test.
    Guard,
    /// What may be assumed below it.
    Context,
    /// Its instances stand for groups of those below it.
    Expansion,
    /// It adds instances that the domain does not have.
    Extension,
    /// The end of a branch.
    Leaf,
}

/// A misuse of a [`Node`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TreeError {
    /// The root has no parent or sibling, and nothing can go above it.
    #[error("the root of a schedule tree has no parent")]
    NoParent,
    /// There is no child at this position.
    #[error("the node has no child {0}")]
    NoChild(usize),
    /// The node is the first or the last of its parent's children.
    #[error("the node has no sibling on that side")]
    NoSibling,
    /// The node is of this kind.
    #[error("expected a band, but the node is a {0:?}")]
    NotABand(Kind),
    /// The node, or what would be spliced into it, is of this kind.
    #[error("expected a sequence, but the node is a {0:?}")]
    NotASequence(Kind),
    /// An operand has another number of dimensions than the node needs.
    #[error("expected {expected} dimensions, but there are {found}")]
    MismatchedSpaces {
        /// What the node needs.
        expected: usize,
        /// What the operand has.
        found: usize,
    },
    /// A factor is 0, a position is outside the band, or an order is no permutation.
    #[error("{0}")]
    OutOfRange(String),
    /// Something at or below the node refers to the loops around it, which the operation would change.
    #[error(
        "the subtree is anchored: a guard, context or extension in it refers to the loops around it"
    )]
    Anchored,
    /// The children of a sequence or a set must be filters.
    #[error("nothing can come between a sequence or a set and its filters")]
    BetweenSequenceAndFilter,
    /// Only a node with one child can be deleted.
    #[error("the node has {0} children, not one")]
    NotOneChild(usize),
    /// Each change makes a new tree, and the two nodes are not of the same one.
    #[error("the nodes are of different trees")]
    DifferentTrees,
    /// The text of a tree is malformed.
    #[error("{message}")]
    Syntax {
        /// The byte at which it is.
        offset: usize,
        /// What is wrong.
        message: String,
    },
    /// isl cannot read some other text, or refuses for another reason.
    #[error(transparent)]
    Isl(#[from] isl::Error),
}

impl From<TreeError> for isl::Error {
    fn from(error: TreeError) -> Self {
        match error {
            TreeError::Isl(error) => error,
            misuse => Self::Failed(misuse.to_string()),
        }
    }
}

type Result<T> = std::result::Result<T, TreeError>;

/// A position in a schedule tree. It is cheap to clone, and belongs to the thread that made it.
#[derive(Clone)]
pub struct Node {
    raw: ScheduleNode,
    /// Shared by the nodes of one tree.
    tree: Rc<()>,
}

/// The whole tree, as [`Node::parse`] reads it.
impl fmt::Debug for Node {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.to_text().map_err(|_| fmt::Error)?)
    }
}

fn position(index: usize) -> i32 {
    i32::try_from(index).unwrap_or(i32::MAX)
}

impl Node {
    /// The root of a tree in isl's YAML.
    pub fn parse(text: &str) -> Result<Self> {
        let Ok(schedule) = Schedule::parse(text) else {
            let whole = || {
                (
                    0,
                    "this is not a schedule tree; check its keys and their indentation".into(),
                )
            };
            let (offset, message) = isl::yaml::check_tree(text, true)
                .err()
                .unwrap_or_else(whole);
            return Err(TreeError::Syntax { offset, message });
        };
        Self::root_of(&schedule)
    }

    /// The root of a tree that has these instances, and no order for them.
    pub fn from_domain(instances: &str) -> Result<Self> {
        Ok(Self::new(ScheduleNode::from_domain(&UnionSet::parse(
            instances,
        )?)?))
    }

    /// The root of `schedule`.
    pub fn root_of(schedule: &Schedule) -> Result<Self> {
        Ok(Self::new(schedule.get_root()?))
    }

    /// The tree that it is in.
    pub fn schedule(&self) -> Result<Schedule> {
        Ok(self.raw.get_schedule()?)
    }

    /// The tree that it is in, as YAML with a line for each key.
    pub fn to_text(&self) -> Result<String> {
        Ok(self.schedule()?.to_lines()?)
    }

    /// A node of a new tree.
    fn new(raw: ScheduleNode) -> Self {
        Self {
            raw,
            tree: Rc::new(()),
        }
    }

    /// Another node of the same tree.
    fn moved(&self, raw: ScheduleNode) -> Self {
        Self {
            raw,
            tree: self.tree.clone(),
        }
    }

    /// What it is.
    pub fn kind(&self) -> Result<Kind> {
        Ok(self.raw.kind()?)
    }

    /// The number of its ancestors.
    pub fn tree_depth(&self) -> Result<usize> {
        Ok(self.raw.get_tree_depth()? as usize)
    }

    /// The number of loops around it.
    pub fn schedule_depth(&self) -> Result<usize> {
        Ok(self.raw.get_schedule_depth()? as usize)
    }

    /// The root of its tree.
    pub fn root(&self) -> Result<Self> {
        self.ancestor(self.tree_depth()?)
    }

    /// The node above it.
    pub fn parent(&self) -> Result<Self> {
        self.ancestor(1)
    }

    /// The node `generations` above it. With 0 that is itself.
    pub fn ancestor(&self, generations: usize) -> Result<Self> {
        if generations > self.tree_depth()? {
            return Err(TreeError::NoParent);
        }
        Ok(self.moved(self.raw.ancestor(position(generations))?))
    }

    /// The number of its children. Only a leaf has none.
    pub fn child_count(&self) -> Result<usize> {
        Ok(self.raw.n_children()? as usize)
    }

    /// One of its children, counted from 0.
    pub fn child(&self, index: usize) -> Result<Self> {
        if index >= self.child_count()? {
            return Err(TreeError::NoChild(index));
        }
        Ok(self.moved(self.raw.child(position(index))?))
    }

    /// Its children, in order.
    pub fn children(&self) -> Result<Vec<Self>> {
        (0..self.child_count()?)
            .map(|index| self.child(index))
            .collect()
    }

    /// Which of its parent's children it is.
    pub fn child_position(&self) -> Result<usize> {
        self.parent()?;
        Ok(self.raw.get_child_position()? as usize)
    }

    /// Its parent's next child.
    pub fn next_sibling(&self) -> Result<Self> {
        self.sibling(self.child_position()?.checked_add(1))
    }

    /// Its parent's previous child.
    pub fn previous_sibling(&self) -> Result<Self> {
        self.sibling(self.child_position()?.checked_sub(1))
    }

    fn sibling(&self, index: Option<usize>) -> Result<Self> {
        let (parent, index) = (self.parent()?, index.ok_or(TreeError::NoSibling)?);
        if index < parent.child_count()? {
            parent.child(index)
        } else {
            Err(TreeError::NoSibling)
        }
    }

    /// The lowest node that is at or above both.
    pub fn shared_ancestor(&self, other: &Self) -> Result<Self> {
        if !Rc::ptr_eq(&self.tree, &other.tree) {
            return Err(TreeError::DifferentTrees);
        }
        Ok(self.moved(self.raw.get_shared_ancestor(&other.raw)?))
    }

    /// `{ Stmt[i] }`: the instances that reach it.
    pub fn domain(&self) -> Result<String> {
        Ok(self.instances()?.to_text()?)
    }

    pub(crate) fn instances(&self) -> Result<UnionSet> {
        match self.kind()? {
            Kind::Domain => self.child(0)?.instances(),
            _ => Ok(self.raw.get_domain()?),
        }
    }

    /// The instances that get to a leaf below it, with their groups expanded.
    pub(crate) fn instances_at_leaves(&self) -> Result<UnionSet> {
        let own = if self.kind()? == Kind::Leaf {
            self.instances()?
        } else {
            UnionSet::parse("{ }")?
        };
        self.children()?.iter().try_fold(own, |all, child| {
            Ok(all.union(&child.instances_at_leaves()?)?)
        })
    }

    /// `{ Stmt[i] -> [t] }`: the values of the loops around it, for the instances that reach it.
    pub fn prefix_schedule(&self) -> Result<String> {
        Ok(self.prefix()?.to_text()?)
    }

    pub(crate) fn prefix(&self) -> Result<UnionMap> {
        Ok(self.raw.get_prefix_schedule_union_map()?)
    }

    /// Whether something at or below it refers to the loops around it.
    pub fn is_anchored(&self) -> Result<bool> {
        Ok(self.raw.is_subtree_anchored()?)
    }

    fn require_unanchored(&self) -> Result<()> {
        if self.is_anchored()? {
            Err(TreeError::Anchored)
        } else {
            Ok(())
        }
    }
}

fn require_dimensions(expected: usize, found: usize) -> Result<()> {
    if expected == found {
        Ok(())
    } else {
        Err(TreeError::MismatchedSpaces { expected, found })
    }
}
