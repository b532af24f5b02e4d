//! The bounds within which the model takes subscripts that depend on data to be. Code must check
//! them, and the source's assertions likewise.

use std::collections::{BTreeMap, BTreeSet};

use crate::code::Expr;
use crate::isl::Result;
use crate::offload::{Window, bounding_box};
use crate::scop::{Access, Scop, StmtId};

/// For each access that needs a check, a box with one dimension for each of its
/// [`indirect`](Access::indirect) subscripts.
#[derive(Debug, Clone, Default)]
pub struct SubscriptBounds {
    windows: BTreeMap<(StmtId, usize), Window>,
    asserting: BTreeSet<StmtId>,
}

impl SubscriptBounds {
    pub(crate) fn new(scop: &Scop, needs_check: impl Fn(&Access) -> bool) -> Result<Self> {
        let mut bounds = BTreeMap::new();
        for (id, statement) in (0..).map(StmtId).zip(&scop.statements) {
            for (position, access) in statement.accesses.iter().enumerate() {
                if access.indirect.is_empty() || !needs_check(access) || statement.never_runs()? {
                    continue;
                }
                let (elements, runs) = (
                    statement.touches(access)?.range()?,
                    statement.domain.params()?,
                );
                let mut window = Window::default();
                for &dim in &access.indirect {
                    let own = bounding_box(scop, &elements.only_dim(dim)?.gist_params(&runs)?)?;
                    window.origin.extend(own.origin);
                    window.sizes.extend(own.sizes);
                }
                bounds.insert((id, position), window);
            }
        }
        Ok(Self {
            windows: bounds,
            asserting: BTreeSet::new(),
        })
    }

    /// For code that cannot stop the program at an assertion, and must leave that to the host version.
    pub(crate) fn with_assertions(mut self, scop: &Scop) -> Self {
        let ids = (0..scop.statements.len()).map(StmtId);
        self.asserting
            .extend(ids.filter(|id| scop.statements[id.0].asserts));
        self
    }

    /// Whether a statement has assertions that are among the checks.
    pub fn has_assertions(&self, statement: StmtId) -> bool {
        self.asserting.contains(&statement)
    }

    /// Whether any has.
    pub fn has_any_assertion(&self) -> bool {
        !self.asserting.is_empty()
    }

    /// Whether there is nothing to check.
    pub fn is_empty(&self) -> bool {
        self.windows.is_empty() && self.asserting.is_empty()
    }

    /// For a statement's access with this position.
    pub fn get(&self, statement: StmtId, access: usize) -> Option<&Window> {
        self.windows.get(&(statement, access))
    }

    /// What the checks of the selected statements evaluate.
    pub(crate) fn operands(&self, select: impl Fn(StmtId) -> bool) -> Vec<&Expr> {
        let windows = self.windows.iter().filter(|((id, _), _)| select(*id));
        Vec::from_iter(windows.flat_map(|(_, window)| window.origin.iter().chain(&window.sizes)))
    }
}
