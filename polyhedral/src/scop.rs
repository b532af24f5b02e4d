//! The model of a static control part.

mod text;

pub use text::ScopText;

use std::cell::OnceCell;

use crate::analysis::dataflow::{SourceTimes, source_times};
use crate::code::Var;
use crate::isl::{Budget, Dim, Error, Map, Result, Schedule, Set, UnionMap, UnionSet, tuple};
use crate::mix::Mix;
use crate::reduction::Operator;

/// A position in [`Scop::statements`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StmtId(pub usize);

/// A position in [`Scop::arrays`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArrayId(pub usize);

/// Where an array lives outside the SCoP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// In a host buffer that may be read afterwards.
    Live,
    /// In a host buffer that nothing reads afterwards.
    DeadAfter,
    /// Nowhere: it is born and dies inside.
    Temporary,
}

/// An array, or a scalar if its rank is 0.
#[derive(Debug, Clone)]
pub struct Array {
    /// Its tuple's name in access functions.
    pub name: String,
    /// The number of subscripts.
    pub rank: u32,
    /// The size of one element.
    pub element_bytes: u32,
    /// Where it lives outside the SCoP.
    pub storage: Storage,
    /// How many of its leading subscripts expansion added, to tell loop iterations apart.
    pub cells: u32,
}

/// What an access does to its element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    /// Reads it, or may.
    Read,
    /// Writes it under a condition that the model does not know.
    MayWrite,
    /// Always writes it.
    MustWrite,
}

impl AccessKind {
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// One array reference in a statement.
#[derive(Clone, Debug)]
pub struct Access<M = Map> {
    /// The array.
    pub array: ArrayId,
    /// What happens to the element.
    pub kind: AccessKind,
    /// `{ Stmt[i] -> Array[a] }`: the one element of each instance, or with `indirect` subscripts
    /// those that it may be.
    pub function: M,
    /// The dimensions whose subscripts depend on data.
    pub indirect: Vec<u32>,
    /// Set on a statement's only write, and on the reads of the same element, if all that the
    /// statement does is to combine that element with a value that does not depend on it.
    pub reduction: Option<Operator>,
}

impl Access {
    /// Whether it updates an accumulator that data picks, which takes an atomic operation.
    pub fn is_atomic(&self) -> bool {
        self.reduction.is_some() && !self.indirect.is_empty()
    }

    /// Whether both take the same counters to the same element, though they may be of different statements.
    pub fn is_like(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|each| each.function.reset_tuple_id(Dim::In));
        self.array == other.array && own.and_then(|own| own.is_equal(&theirs?)) == Ok(true)
    }

    /// `{ Stmt[i] -> [a] }`: the subscripts that do not depend on data.
    pub(crate) fn affine_part(&self) -> Result<Map> {
        let project = |function: Map, &dim: &u32| function.project_out(Dim::Out, dim, 1);
        self.indirect
            .iter()
            .rev()
            .try_fold(self.function.clone(), project)
    }
}

/// A phantom statement after which every element of an array is undefined: the birth of a buffer.
/// It has a place in the source order, and no code.
#[derive(Clone, Debug)]
pub struct Kill<S = Set> {
    /// `{ Kill[i] }`
    pub domain: S,
    /// The array.
    pub array: ArrayId,
}

/// Something that the model takes for granted, and the run condition must check.
#[derive(Clone, Debug)]
pub struct Assumption<S = Set> {
    /// It holds for the parameters that leave this set empty.
    pub forbidden: S,
    /// What is wrong otherwise.
    pub reason: String,
}

/// Code that runs once for each point of its domain.
#[derive(Clone, Debug)]
pub struct Statement<S = Set, M = Map> {
    /// Its tuple's name.
    pub name: String,
    /// `{ Stmt[i] }`: the values of the loops around it.
    pub domain: S,
    /// Its array references, in the order of the body.
    pub accesses: Vec<Access<M>>,
    /// How many operations an instance executes, roughly.
    pub operations: u32,
    /// Of what kinds they are.
    pub mix: Mix,
    /// Whether the body may be run on arbitrary values: it cannot trap, and it always writes.
    pub speculatable: bool,
    /// Whether it has an assertion, and so must run even if nothing needs what it writes.
    pub asserts: bool,
    /// Set on a reduction that tensor cores could do.
    pub products: Option<SumOfProducts>,
    /// The running values that it could be a step of.
    pub updates: Vec<Update>,
    /// What it writes, if that may be rewritten by the algebra of real numbers.
    pub value: Option<crate::Scalar>,
}

/// A statement always writes what it has read of one element, combined with a term that does not depend on
/// that. Whatever else it does with the value cannot trap.
#[derive(Debug, Clone, Copy)]
pub struct Update {
    /// The read, as a position among the statement's accesses.
    pub read: usize,
    /// How many reads are spelled like that one. Any other counts as a part of the term.
    pub times_read: usize,
    /// The write, which is to the same array.
    pub write: usize,
    /// How the two are combined.
    pub operator: Operator,
}

/// What a statement adds to its accumulator, as a sum of products.
#[derive(Debug, Clone)]
pub struct SumOfProducts {
    /// The type of the factors.
    pub precision: Precision,
    /// The factors of each product.
    pub terms: Vec<Vec<Factor>>,
}

/// An operand of a product.
#[derive(Debug, Clone)]
pub struct Factor {
    /// The accesses that it is a function of.
    pub accesses: Vec<usize>,
    /// Whether it is the element of the only one, as that is in memory.
    pub is_stored: bool,
}

/// The type of the operands of a tensor core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// f64.
    Double,
    /// f32, rounded to the 11 significant bits of TF32.
    Single,
    /// f16, summed in f32. Each product has two factors, and is added, not subtracted.
    Half,
    /// bf16, likewise.
    Brain,
    /// Signed i8, summed in i32, and otherwise likewise.
    Byte,
}

impl Precision {
    /// Whether a register holds several.
    pub(crate) fn is_packed(self) -> bool {
        self.bytes() < 4
    }

    pub(crate) fn bytes(self) -> i64 {
        match self {
            Self::Double => 8,
            Self::Single => 4,
            Self::Half | Self::Brain => 2,
            Self::Byte => 1,
        }
    }
}

impl Statement {
    /// `{ Stmt[i] -> Array[a] }`, for the instances that run.
    pub(crate) fn touches(&self, access: &Access) -> Result<Map> {
        access.function.intersect_domain(&self.domain)
    }

    /// `{ Stmt[i] -> [outputs] }`, where the outputs are in `i0`, `i1` and so on.
    pub(crate) fn function(&self, outputs: &[String]) -> Result<Map> {
        let (instance, outputs) = (instance(&self.domain)?, tuple(outputs));
        Map::parse(&format!("{{ {instance} -> [{outputs}] }}"))?.intersect_domain(&self.domain)
    }

    /// The number of loops around it.
    pub fn depth(&self) -> Result<u32> {
        self.domain.dim(Dim::Set)
    }

    /// Whether it has no instance.
    pub fn never_runs(&self) -> Result<bool> {
        self.domain.is_empty()
    }

    /// The domain that it would have if it never ran.
    pub fn no_instances(&self) -> Result<Set> {
        self.domain.subtract(&self.domain.universe()?)
    }

    /// The write of a reduction.
    pub fn accumulator(&self) -> Option<&Access> {
        self.accesses
            .iter()
            .find(|access| access.reduction.is_some() && access.kind.writes())
    }
}

/// `Name[x0, x1]`: an element of `set` in isl's notation.
pub(crate) fn instance(set: &Set) -> Result<String> {
    let name = set.name()?.unwrap_or_default();
    Ok(format!("{name}[{}]", numbered("i", set.dim(Dim::Set)?)))
}

/// `x0, x1, x2`.
pub(crate) fn numbered(prefix: &str, count: u32) -> String {
    tuple((0..count).map(|number| format!("{prefix}{number}")))
}

/// What a [`Scop`] is made of.
#[derive(Clone, Debug)]
pub struct Parts<S = Set, M = Map, T = Schedule> {
    /// What is known of the parameters, which are named `p0`, `p1` and so on.
    pub context: S,
    /// What is assumed of them.
    pub assumptions: Vec<Assumption<S>>,
    /// The arrays.
    pub arrays: Vec<Array>,
    /// The statements.
    pub statements: Vec<Statement<S, M>>,
    /// The births of buffers.
    pub kills: Vec<Kill<S>>,
    /// The order of statements and kills in the source. Its bands are their loops, and those marked
    /// coincident are declared parallel.
    pub source_order: T,
}

/// A static control part: statements whose domains are affine in its parameters. Its [`Parts`] agree
/// with each other.
#[derive(Clone)]
pub struct Scop {
    parts: Parts,
    parameters: u32,
    source_times: OnceCell<SourceTimes>,
}

impl std::ops::Deref for Scop {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.parts
    }
}

impl Scop {
    /// Checks the parts of a SCoP that has `parameters` parameters.
    pub fn new(parameters: u32, parts: Parts) -> Result<Self> {
        let scop = Self {
            parts,
            parameters,
            source_times: OnceCell::new(),
        };
        scop.validate()?;
        Ok(scop)
    }

    /// The number of parameters.
    pub(crate) fn parameters(&self) -> u32 {
        self.parameters
    }

    pub(crate) fn source_times(&self) -> Result<&SourceTimes> {
        match self.source_times.get() {
            Some(times) => Ok(times),
            None => source_times(self).map(|times| self.source_times.get_or_init(|| times)),
        }
    }

    /// For rewrites, which must keep the parts in agreement.
    pub(crate) fn parts_mut(&mut self) -> &mut Parts {
        self.source_times.take();
        &mut self.parts
    }

    fn require_parameters(&self, set: &Set) -> Result<()> {
        let is_known = |name: &str| matches!(Var::from_isl_name(name), Some(Var::Param(n)) if n < self.parameters());
        match set
            .parameter_names()?
            .into_iter()
            .find(|name| !is_known(name))
        {
            Some(name) => Err(Error::Failed(format!("`{name}` is not a parameter"))),
            None => Ok(()),
        }
    }

    fn validate(&self) -> Result<()> {
        let require =
            |holds: bool, problem: String| holds.then_some(()).ok_or(Error::Failed(problem));
        let declared = |set: &Set| self.require_parameters(set);
        require(
            self.context.is_params()?,
            "the context is not a set of parameters".into(),
        )?;
        declared(&self.context)?;
        let forbidden = self
            .assumptions
            .iter()
            .map(|assumption| &assumption.forbidden);
        forbidden
            .chain(self.kills.iter().map(|kill| &kill.domain))
            .try_for_each(declared)?;
        let statement_names = self.statements.iter().map(|statement| &statement.name);
        let mut names = std::collections::BTreeSet::new();
        for name in statement_names.chain(self.arrays.iter().map(|array| &array.name)) {
            require(names.insert(name), format!("`{name}` is defined twice"))?;
        }
        for statement in &self.statements {
            let name = &statement.name;
            let named = statement.domain.name()?.as_ref() == Some(name);
            require(named, format!("the domain of `{name}` has another name"))?;
            declared(&statement.domain)?;
            for access in &statement.accesses {
                let (function, array) = (&access.function, &self.arrays[access.array.0]);
                declared(&function.domain()?)?;
                let fits = function.name(Dim::In)?.as_ref() == Some(name)
                    && function.dim(Dim::In)? == statement.depth()?
                    && function.name(Dim::Out)?.as_ref() == Some(&array.name)
                    && function.dim(Dim::Out)? == array.rank
                    && access.indirect.is_sorted_by(|one, next| one < next)
                    && access.indirect.iter().all(|&dim| dim < array.rank)
                    && access.affine_part()?.is_single_valued()?
                    && if access.indirect.is_empty() {
                        statement.domain.is_subset(&function.domain()?)?
                    } else {
                        access.kind != AccessKind::MustWrite
                    };
                let array = &array.name;
                require(
                    fits,
                    format!("an access is not a function from `{name}` to `{array}`"),
                )?;
            }
        }
        self.times(&self.source_order).map(drop)
    }

    /// `schedule`, without the kills and with only the instances that run.
    pub fn restricted(&self, schedule: &Schedule) -> Result<Schedule> {
        schedule.intersect_domain(&self.instances()?)
    }

    pub(crate) fn statement_named(&self, name: Option<String>) -> Result<StmtId> {
        let position = self
            .statements
            .iter()
            .position(|s| Some(&s.name) == name.as_ref());
        position.map(StmtId).ok_or_else(|| {
            Error::Failed(format!(
                "there is no statement `{}`",
                name.unwrap_or_default()
            ))
        })
    }

    /// `{ Stmt[i] }`: every instance.
    pub(crate) fn instances(&self) -> Result<UnionSet> {
        self.instances_of((0..self.statements.len()).map(StmtId))
    }

    pub(crate) fn instances_of(
        &self,
        statements: impl IntoIterator<Item = StmtId>,
    ) -> Result<UnionSet> {
        let mut domains = statements
            .into_iter()
            .map(|id| &self.statements[id.0].domain);
        domains.try_fold(UnionSet::parse("{ }")?, |all, domain| {
            all.union(&domain.to_union_set()?)
        })
    }

    /// `{ Stmt[i] -> [t] }` for each statement: when `schedule` runs it, in one time space. A
    /// statement that never runs has no entry.
    pub(crate) fn times(&self, schedule: &Schedule) -> Result<Vec<Option<Map>>> {
        let mut times = vec![None; self.statements.len()];
        for map in schedule
            .get_map()?
            .intersect_domain(&self.instances()?)?
            .maps()?
        {
            if !map.is_empty()? {
                let id = self.statement_named(map.name(Dim::In)?)?;
                self.require_parameters(&map.domain()?)?;
                times[id.0] = Some(map);
            }
        }
        for (statement, time) in self.statements.iter().zip(&times) {
            let complete = match time {
                Some(time) => {
                    statement.domain.is_subset(&time.domain()?)? && time.is_injective()?
                }
                None => statement.domain.is_empty()?,
            };
            if !complete {
                return Err(Error::Failed(format!(
                    "the schedule does not give each instance of `{}` a time of its own",
                    statement.name
                )));
            }
        }
        Ok(times)
    }

    /// Every access with its statement.
    pub(crate) fn accesses(&self) -> impl Iterator<Item = (&Statement, &Access)> {
        self.statements
            .iter()
            .flat_map(|s| s.accesses.iter().map(move |access| (s, access)))
    }

    /// `{ Stmt[i] -> Array[a] }` for the accesses that `select` accepts.
    pub(crate) fn relation(&self, select: impl Fn(&Access) -> bool) -> Result<UnionMap> {
        let selected = self.accesses().filter(|(_, access)| select(access));
        UnionMap::union_of(selected.map(|(statement, access)| statement.touches(access)))
    }

    /// `{ [Stmt[i] -> Reference[]] -> Array[a] }`: as [`Self::relation`], telling a statement's
    /// references apart.
    pub(crate) fn tagged(&self, select: impl Fn(&Access) -> bool) -> Result<UnionMap> {
        let selected = self
            .accesses()
            .enumerate()
            .filter(|(_, (_, access))| select(access));
        UnionMap::union_of(
            selected.map(|(tag, (statement, access))| tag_with(tag, &statement.touches(access)?)),
        )
    }

    /// `{ [Kill[i] -> Reference[]] -> Array[a] }`
    pub(crate) fn tagged_kills(&self) -> Result<UnionMap> {
        UnionMap::union_of(self.kills.iter().map(|kill| {
            let Array { name, rank, .. } = &self.arrays[kill.array.0];
            let elements = Set::parse(&format!("{{ {name}[{}] }}", numbered("a", *rank)))?;
            tag_with(0, &kill.domain.cross(&elements)?)
        }))
    }

    /// `{ Array[a] }`: what the selected accesses touch, unless that is nothing. They must all be to
    /// one array.
    pub(crate) fn elements(&self, select: impl Fn(&Access) -> bool) -> Result<Option<Set>> {
        let selected = self.accesses().filter(|(_, access)| select(access));
        let union = Set::union_of(selected.map(|(s, access)| s.domain.apply(&access.function)))?;
        union.map_or(Ok(None), |set| Ok((!set.is_empty()?).then_some(set)))
    }
}

impl Budget {
    /// The budget of a phase that looks at a whole SCoP. It grows linearly, so that size alone does
    /// not use it up.
    pub(crate) fn for_all_of(self, scop: &Scop) -> Self {
        const STATEMENTS_PER_BUDGET: u64 = 8;
        Self(
            self.0
                .saturating_mul(1 + scop.statements.len() as u64 / STATEMENTS_PER_BUDGET),
        )
    }
}

fn tag_with(tag: usize, relation: &Map) -> Result<Map> {
    let instance = instance(&relation.domain()?)?;
    Map::parse(&format!("{{ [{instance} -> R{tag}[]] -> {instance} }}"))?.apply_range(relation)
}
