//! Statements and kills as isl sees them, and their text.

use super::condition::Condition;
use super::expr::{Affine, Atom, join};
use super::source::Source;
use super::statements::Statement;
use std::collections::BTreeSet;
use std::rc::Rc;

/// The instances of a statement or a kill.
#[derive(Clone)]
pub(super) struct Instances<'c> {
    pub leaf: Leaf<'c>,
    /// Empty until [`name`] has been called.
    pub name: String,
    /// The loop of each dimension, outermost first.
    pub bands: Vec<Band>,
    pub constraints: Vec<Condition>,
    /// The iterators of its segment, as expressions of its own dimensions. One more follows for each
    /// loop over [copies](super::unrolled).
    pub iterators: Vec<Affine>,
    pub references: Vec<Reference>,
}

#[derive(Clone)]
pub(super) enum Leaf<'c> {
    Statement(Rc<Statement<'c>>),
    /// Of this array.
    Kill(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Band {
    /// A position in [`Source::loops`], or past them for a loop that the source does not have.
    pub id: usize,
    pub is_parallel: bool,
}

/// What instances may do to an array.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Reference {
    /// A position in [`Source::accesses`], unless the source has no such access.
    pub access: Option<usize>,
    pub array: usize,
    /// Of [`Instances::iterators`]. Any element may be meant where there is none.
    pub subscripts: Vec<Option<Affine>>,
    pub writes: bool,
}

impl<'c> Instances<'c> {
    pub fn new(
        leaf: Leaf<'c>,
        source: &Source,
        segment: usize,
        references: Vec<Reference>,
    ) -> Self {
        let segment = &source.segments[segment];
        let band = |&id: &usize| Band {
            id,
            is_parallel: source.loops[id].is_parallel,
        };
        Self {
            leaf,
            name: String::new(),
            bands: segment.loops.iter().map(band).collect(),
            constraints: segment.constraints.clone(),
            iterators: (0..segment.loops.len()).map(Affine::iterator).collect(),
            references,
        }
    }

    /// An expression of the segment's iterators, in its own dimensions.
    pub fn own(&self, expr: &Affine) -> Option<Affine> {
        expr.substitute(&|atom| match atom {
            Atom::Iterator(depth) => Some(self.iterators[*depth].clone()),
            _ => None,
        })
    }

    /// The affine subscripts of its references.
    pub fn subscripts(&self) -> impl Iterator<Item = &Affine> {
        (self.references.iter()).flat_map(|each| each.subscripts.iter().flatten())
    }

    /// What it does by the access at this position in [`Source::accesses`].
    pub fn reference(&self, access: usize) -> Option<&Reference> {
        (self.references.iter()).find(|each| each.access == Some(access))
    }

    pub fn touches(&self, array: usize) -> bool {
        self.references.iter().any(|each| each.array == array)
    }

    /// How many loops are around both.
    pub fn shared_depth(&self, other: &Instances) -> usize {
        let pairs = self.bands.iter().zip(&other.bands);
        pairs.take_while(|(a, b)| a.id == b.id).count()
    }

    /// With `change` applied to each expression of its dimensions.
    pub fn map(&self, change: &impl Fn(&Affine) -> Option<Affine>) -> Option<Self> {
        let changed = Self {
            constraints: Option::from_iter(self.constraints.iter().map(|each| each.map(change)))?,
            iterators: Option::from_iter(self.iterators.iter().map(change))?,
            ..self.clone()
        };
        let mut subscripts = self.subscripts();
        subscripts
            .all(|e| changed.own(e).is_some())
            .then_some(changed)
    }

    /// `S0[i0, i1]`
    pub fn tuple(&self) -> String {
        tuple(&self.name, self.bands.len())
    }
}

/// Numbers the statements and the kills.
pub(super) fn name(all: &mut [Instances]) {
    let mut counts = [0, 0];
    for each in all {
        let kind = usize::from(matches!(each.leaf, Leaf::Kill(_)));
        each.name = format!("{}{}", ["S", "K"][kind], counts[kind]);
        counts[kind] += 1;
    }
}

fn tuple(name: &str, depth: usize) -> String {
    format!("{name}[{}]", join((0..depth).map(Atom::Iterator), ", "))
}

/// The parameters that a SCoP declares, which start each set and relation.
pub(super) struct Space {
    /// Their numbers in [`Source::params`]. In the text they count from 0.
    pub params: Vec<usize>,
    prefix: String,
}

impl Space {
    pub fn new<'a>(variables: impl IntoIterator<Item = &'a Atom>) -> Self {
        let params = BTreeSet::from_iter(variables.into_iter().filter_map(|atom| match atom {
            Atom::Param(number) => Some(*number),
            _ => None,
        }));
        let prefix = match params.len() {
            0 => String::new(),
            count => format!("[{}] -> ", join((0..count).map(Atom::Param), ", ")),
        };
        let params = params.into_iter().collect();
        Self { params, prefix }
    }

    /// With the numbers that its parameters have in the text.
    pub fn renumbered(&self, expr: &Affine) -> Option<Affine> {
        expr.substitute(&|atom| match atom {
            Atom::Param(number) => {
                Some(Atom::Param(self.params.binary_search(number).ok()?).into())
            }
            _ => None,
        })
    }

    /// The union of sets or relations.
    pub fn union(&self, pieces: impl IntoIterator<Item = impl ToString>) -> String {
        format!("{}{{ {} }}", self.prefix, join(pieces, "; "))
    }

    /// `S0[i0] : 0 <= i0 < p0`
    pub fn piece(&self, name: &str, depth: usize, constraints: &[Condition]) -> String {
        let all = Condition::All(constraints.to_vec()).map(&|expr| self.renumbered(expr));
        match all.expect("renaming changes no coefficient") {
            _ if constraints.is_empty() => tuple(name, depth),
            all => format!("{} : {all}", tuple(name, depth)),
        }
    }

    pub fn domain(&self, each: &Instances) -> String {
        self.piece(&each.name, each.bands.len(), &each.constraints)
    }

    /// The schedule tree that runs `statements` as the source does: a band for each loop.
    pub fn source_order(&self, statements: &[Instances]) -> String {
        let domain = self.union(statements.iter().map(|each| self.domain(each)));
        format!(r#"{{ domain: "{domain}"{} }}"#, self.child(statements, 0))
    }

    /// The `child` entry for statements that share their first `depth` loops; nothing for a leaf.
    fn child(&self, statements: &[Instances], depth: usize) -> String {
        let band_of = |statement: &Instances| statement.bands.get(depth).copied();
        let in_one_loop =
            |a: &Instances, b: &Instances| band_of(a).is_some() && band_of(a) == band_of(b);
        let parts: Vec<_> = statements.chunk_by(in_one_loop).collect();
        if parts.len() > 1 {
            let filters = parts.into_iter().map(|part| {
                let filter = self.union(part.iter().map(Instances::tuple));
                format!(r#"{{ filter: "{filter}"{} }}"#, self.child(part, depth))
            });
            format!(", child: {{ sequence: [ {} ] }}", join(filters, ", "))
        } else if let Some(band) = statements.first().and_then(band_of) {
            let iterator = Atom::Iterator(depth);
            let pieces = statements
                .iter()
                .map(|each| format!("{} -> [({iterator})]", each.tuple()));
            let schedule = format!("{}[{{ {} }}]", self.prefix, join(pieces, "; "));
            let coincident = match band.is_parallel {
                true => ", coincident: [ 1 ]",
                false => "",
            };
            format!(
                r#", child: {{ schedule: "{schedule}"{coincident}{} }}"#,
                self.child(statements, depth + 1)
            )
        } else {
            String::new()
        }
    }
}
