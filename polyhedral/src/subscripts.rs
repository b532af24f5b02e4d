//! The bounds within which the model takes subscripts that depend on data to be. Code must check
//! them.

use std::collections::BTreeMap;

use crate::code::Expr;
use crate::isl::Result;
use crate::offload::{Window, bounding_box};
use crate::scop::{Access, Scop, StmtId};

/// For each access that needs a check, a box with one dimension for each of its
/// [`indirect`](Access::indirect) subscripts.
#[derive(Debug, Clone, Default)]
pub struct SubscriptBounds(BTreeMap<(StmtId, usize), Window>);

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
        Ok(Self(bounds))
    }

    /// Whether there is nothing to check.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For a statement's access with this position.
    pub fn get(&self, statement: StmtId, access: usize) -> Option<&Window> {
        self.0.get(&(statement, access))
    }

    /// What the checks of the selected statements evaluate.
    pub(crate) fn operands(&self, select: impl Fn(StmtId) -> bool) -> Vec<&Expr> {
        let windows = self.0.iter().filter(|((id, _), _)| select(*id));
        Vec::from_iter(windows.flat_map(|(_, window)| window.origin.iter().chain(&window.sizes)))
    }
}
