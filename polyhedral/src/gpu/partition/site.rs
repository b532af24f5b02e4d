//! What a strategy is offered.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{Contraction, Item, Promoted, Region, ThreadGroup, promotable};
use crate::analysis::flat::FlatSchedule;
use crate::gpu::target::Target;
use crate::isl::Result;
use crate::scop::StmtId;

/// Consecutive loops and regions that the host would otherwise run.
pub struct Site<'a> {
    pub schedule: Rc<FlatSchedule<'a>>,
    /// The dimensions that the host's loops fix.
    pub host: Vec<u32>,
    pub items: Vec<Item>,
    // Several strategies ask for each of these.
    contraction: OnceCell<Option<Contraction>>,
    group: OnceCell<Option<ThreadGroup>>,
    promotable: OnceCell<Vec<Promoted>>,
}

impl<'a> Site<'a> {
    pub fn new(schedule: impl Into<Rc<FlatSchedule<'a>>>, host: &[u32], items: Vec<Item>) -> Self {
        Self {
            schedule: schedule.into(),
            host: host.to_vec(),
            items,
            contraction: OnceCell::new(),
            group: OnceCell::new(),
            promotable: OnceCell::new(),
        }
    }

    /// Other items in the same place.
    pub fn with(&self, items: impl Into<Vec<Item>>) -> Self {
        Self::new(self.schedule.clone(), &self.host, items.into())
    }

    /// Whether any strategy would make the same of both.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_same = |id: StmtId| {
            let [own, theirs] = [self, other].map(|site| &site.schedule.statements[&id]);
            let [own_elements, their_elements] =
                [own, theirs].map(|each| each.references.iter().map(|r| &r.element));
            own_elements.eq(their_elements)
                && own.time.plain_is_equal(&theirs.time).unwrap_or(false)
        };
        (&self.host, &self.items) == (&other.host, &other.items)
            && (Rc::ptr_eq(&self.schedule, &other.schedule)
                || self.statements().into_iter().all(is_same))
    }

    pub fn statements(&self) -> Vec<StmtId> {
        self.items.iter().flat_map(Item::statements).collect()
    }

    /// Its region, if that is all of it.
    pub fn region(&self) -> Option<&Region> {
        match &self.items[..] {
            [Item::Kernel(region)] => Some(region),
            _ => None,
        }
    }

    /// The dimension and the body of its loop, if that is all of it.
    pub fn sequential_loop(&self) -> Option<(u32, &[Item])> {
        match &self.items[..] {
            [Item::Loop(dim, body)] => Some((*dim, body)),
            _ => None,
        }
    }

    pub fn contraction(&self, target: Target) -> Result<Option<Contraction>> {
        self.once(&self.contraction, |region| {
            Contraction::find(&self.schedule, region, target)
        })
    }

    pub fn thread_group(&self, target: Target) -> Result<Option<ThreadGroup>> {
        self.once(&self.group, |region| {
            ThreadGroup::find(&self.schedule, region, target)
        })
    }

    pub fn promotable(&self) -> Result<Vec<Promoted>> {
        self.once(&self.promotable, |region| {
            promotable(&self.schedule, region)
        })
    }

    fn once<T: Clone + Default>(
        &self,
        cell: &OnceCell<T>,
        find: impl FnOnce(&Region) -> Result<T>,
    ) -> Result<T> {
        // A failure may be down to what the caller had left of its budget.
        if cell.get().is_none() {
            let found = self.region().map_or(Ok(T::default()), find)?;
            cell.get_or_init(|| found);
        }
        Ok(cell.get().cloned().unwrap_or_default())
    }
}
