//! The model of a static control part.

use crate::code::Var;
use crate::isl::{Dim, Error, Map, Result, Schedule, Set, UnionMap, UnionSet, tuple};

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
#[derive(Clone)]
pub struct Access {
    /// The array.
    pub array: ArrayId,
    /// What happens to the element.
    pub kind: AccessKind,
    /// `{ Stmt[i] -> Array[a] }`: the one element of each instance.
    pub function: Map,
}

/// Code that runs once for each point of its domain.
#[derive(Clone)]
pub struct Statement {
    /// Its tuple's name.
    pub name: String,
    /// `{ Stmt[i] }`: the values of the loops around it.
    pub domain: Set,
    /// Its array references, in the order of the body.
    pub accesses: Vec<Access>,
    /// How many operations an instance executes, roughly.
    pub operations: u32,
    /// Whether the body may be run on arbitrary values: it neither traps nor branches.
    pub speculatable: bool,
}

impl Statement {
    /// `{ Stmt[i] -> Array[a] }`, for the instances that run.
    pub(crate) fn touches(&self, access: &Access) -> Result<Map> {
        access.function.intersect_domain(&self.domain)
    }

    /// The number of loops around it.
    pub fn depth(&self) -> Result<u32> {
        self.domain.dim(Dim::Set)
    }

    /// `Stmt[i0, i1]`.
    pub(crate) fn instance(&self) -> Result<String> {
        let iterators = tuple((0..self.depth()?).map(|depth| format!("i{depth}")));
        Ok(format!("{}[{iterators}]", self.name))
    }
}

/// A static control part: statements whose domains and subscripts are affine in its parameters,
/// which are named `p0`, `p1` and so on.
#[derive(Clone)]
pub struct Scop {
    pub(crate) context: Set,
    pub(crate) arrays: Vec<Array>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) source_order: Schedule,
}

impl Scop {
    /// Checks that the parts agree with each other.
    ///
    /// `context` is what is known of the parameters, of which there are `parameters`.
    pub fn new(
        parameters: u32,
        context: Set,
        arrays: Vec<Array>,
        statements: Vec<Statement>,
        source_order: Schedule,
    ) -> Result<Self> {
        let scop = Self {
            context,
            arrays,
            statements,
            source_order,
        };
        scop.validate(parameters)?;
        Ok(scop)
    }

    /// The arrays.
    pub fn arrays(&self) -> &[Array] {
        &self.arrays
    }

    /// The statements.
    pub fn statements(&self) -> &[Statement] {
        &self.statements
    }

    fn validate(&self, parameters: u32) -> Result<()> {
        let require =
            |holds: bool, problem: String| holds.then_some(()).ok_or(Error::Failed(problem));
        let declared = |set: &Set| {
            set.parameter_names()?.iter().try_for_each(|name| {
                let known =
                    matches!(Var::from_isl_name(name), Some(Var::Param(n)) if n < parameters);
                require(known, format!("`{name}` is not a parameter"))
            })
        };
        require(
            self.context.is_params()?,
            "the context is not a set of parameters".into(),
        )?;
        declared(&self.context)?;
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
                    && function.is_single_valued()?
                    && statement.domain.is_subset(&function.domain()?)?;
                let array = &array.name;
                require(
                    fits,
                    format!("an access is not a function from `{name}` to `{array}`"),
                )?;
            }
        }
        self.times(&self.source_order).map(drop)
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
        self.statements
            .iter()
            .try_fold(UnionSet::parse("{ }")?, |all, statement| {
                all.union(&statement.domain.to_union_set()?)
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
        UnionMap::union_of(selected.map(|(tag, (statement, access))| {
            let instance = statement.instance()?;
            let untag = Map::parse(&format!("{{ [{instance} -> R{tag}[]] -> {instance} }}"))?;
            untag.apply_range(&statement.touches(access)?)
        }))
    }
}
