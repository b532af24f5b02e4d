//! The number of points of a set, or of its tiles, as a formula.
//!
//! A search counts thousands of projections, so this eliminates variables itself, by Fourier–Motzkin
//! over the rationals. Sums over a dimension are by a quadrature that is exact for cubics: a triangle is
//! half its box, and a tetrahedron a sixth.

use std::collections::BTreeMap;

use num_integer::gcd;
use polyacc_cost::Formula;

use crate::analysis::flat::Tiling;
use crate::analysis::reference::Element;
use crate::code::Var;
use crate::isl::{Dim, Result, Set};

/// A set of more convex pieces counts as its hull.
const MAX_PIECES: usize = 8;
/// The least parameters for which a hull holds.
const LARGE: i32 = 8;
/// Elimination can square the number of constraints. Dropping some only counts too many points.
const MAX_ROWS: usize = 32;
/// Nested quadratures multiply their nodes. Past this many, a dimension gets only its middle.
const MAX_NODES: usize = 16;

/// The size of the tiles along each dimension that a count tells apart: 1 for its points.
pub type Kept = BTreeMap<u32, i64>;

/// `dims` point by point, and `tilings` tile by tile along any other dimension.
pub fn kept(dims: impl IntoIterator<Item = u32>, tilings: &[Tiling]) -> Kept {
    let tiles = tilings.iter().map(|tiling| (tiling.dim, tiling.size));
    tiles.chain(dims.into_iter().map(|dim| (dim, 1))).collect()
}

/// The coefficients of the variables, those of the parameters and a constant, whose sum is not negative.
type Row = Vec<i64>;

#[derive(Clone)]
struct Polytope {
    /// The set's dimensions come first, and then any parameter that is not the SCoP's.
    variables: usize,
    /// The numbers of the others.
    parameters: Vec<u32>,
    rows: Vec<Row>,
    /// The distance between the values of each dimension.
    strides: Vec<i64>,
}

/// A set, ready to be counted.
pub struct Points {
    dims: u32,
    hull: Polytope,
    /// If not, that is only the widest piece.
    has_hull: bool,
    /// Empty if the hull is all that is known.
    pieces: Vec<Polytope>,
}

impl Points {
    pub fn new(set: &Set) -> Result<Self> {
        let (pieces, dims) = (set.pieces()?, set.dim(Dim::Set)?);
        if pieces.len() <= 1 {
            return Ok(Self {
                dims,
                hull: Polytope::new(
                    &pieces
                        .first()
                        .map_or_else(|| set.rough_hull(), |only| Ok(only.clone()))?,
                )?,
                has_hull: true,
                pieces: Vec::new(),
            });
        }
        // For small parameters a border may lie outside the loops beside it, and their bounds would be lost.
        let mut large = set.clone();
        for (position, name) in (0..).zip(set.parameter_names()?) {
            if matches!(Var::from_isl_name(&name), Some(Var::Param(_))) {
                large = large.lower_bound_si(Dim::Param, position, LARGE)?;
            }
        }
        let mut hull = Polytope::new(&if large.is_empty()? { set } else { &large }.rough_hull()?)?;
        (hull.rows).retain(|row| row[..hull.variables].iter().any(|&factor| factor != 0));
        let is_bounded = hull.is_bounded(dims);
        let few = pieces
            .iter()
            .filter(|_| pieces.len() <= MAX_PIECES || !is_bounded);
        let pieces = few
            .take(MAX_PIECES)
            .map(Polytope::new)
            .collect::<Result<Vec<_>>>()?;
        let widest = pieces.iter().max_by_key(|piece| piece.free_rows());
        Ok(Self {
            dims,
            hull: widest.filter(|_| !is_bounded).cloned().unwrap_or(hull),
            has_hull: is_bounded,
            pieces,
        })
    }

    pub fn all(&self) -> Formula {
        self.count(&kept(0..self.dims, &[]))
    }

    pub fn count(&self, kept: &Kept) -> Formula {
        let hull = self.hull.count(kept);
        if self.pieces.is_empty() {
            return hull;
        }
        // Pieces may overlap, and more so their projections.
        let each = self.pieces.iter().map(|piece| piece.count(kept));
        match self.has_hull {
            true => hull.min(each.sum::<Formula>()),
            false => each.fold(hull, |most, own| most.max(own)),
        }
    }

    /// Whether one constraint has both dimensions.
    pub fn couples(&self, one: u32, other: u32) -> bool {
        (self.hull.rows.iter()).any(|row| row[one as usize] != 0 && row[other as usize] != 0)
    }

    /// A point near its centre.
    pub fn middle(&self) -> Vec<Formula> {
        let mut point = vec![Formula::default(); self.hull.variables];
        for level in self.hull.levels(&kept(0..self.dims, &[])).0 {
            let (low, high) = self.hull.bounds(&level, &point);
            point[level.variable] = (low + high).floor_div(2);
        }
        point.truncate(self.dims as usize);
        point
    }

    /// The dimensions along which `element` is another, once `fixed` are. Of those that move a subscript
    /// alike, as a stencil's point and its weight do, only the longest counts.
    pub fn distinguishing(&self, element: &Element, fixed: &[u32]) -> Vec<u32> {
        let mut dims = fixed.to_vec();
        for subscript in &element.subscripts {
            let mut alike = BTreeMap::<_, Vec<u32>>::new();
            for dim in (0..self.dims).filter(|dim| !dims.contains(dim)) {
                match subscript.stride(Var::Time(dim)) {
                    _ if subscript.is_indirect() => alike.entry(None).or_default().push(dim),
                    Some(0) => {}
                    stride => alike
                        .entry(stride.map(i64::unsigned_abs))
                        .or_default()
                        .push(dim),
                }
            }
            let length = |&dim: &u32| {
                let known = self.hull.count(&kept([dim], &[])).as_constant();
                known.map_or(u64::MAX, |length| length as u64)
            };
            dims.extend(alike.into_values().filter_map(|own| match own[..] {
                [only] => Some(only),
                _ => own.into_iter().max_by_key(length),
            }));
        }
        dims
    }
}

/// One loop of a nest that scans a polytope.
struct Level {
    variable: usize,
    /// Those that bound it, in the variables of the loops around it.
    rows: Vec<Row>,
}

impl Polytope {
    fn new(piece: &Set) -> Result<Self> {
        let (dims, mut strides) = (piece.dim(Dim::Set)?, Vec::new());
        for dim in (0..dims).filter(|_| piece.has_divs().unwrap_or(false)) {
            let outer = piece.project_out(Dim::Set, dim + 1, dims - dim - 1)?;
            strides.push(
                outer
                    .get_stride(dim.cast_signed())?
                    .to_integer()?
                    .unwrap_or(1),
            );
        }
        let (mut columns, mut own) = (Vec::from_iter(0..dims as usize), BTreeMap::new());
        for (column, name) in (dims as usize..).zip(piece.parameter_names()?) {
            match Var::from_isl_name(&name) {
                Some(Var::Param(number)) => drop(own.insert(number, column)),
                _ => columns.push(column),
            }
        }
        let variables = columns.len();
        columns.extend(own.values().copied().chain([variables + own.len()]));
        let reordered = |row: Row| columns.iter().map(|&column| row[column]).collect();
        let rows = piece.remove_divs()?.inequalities()?;
        Ok(Self {
            variables,
            parameters: own.into_keys().collect(),
            rows: rows.into_iter().map(reordered).collect(),
            strides,
        })
    }

    fn is_bounded(&self, dims: u32) -> bool {
        self.levels(&kept(0..dims, &[])).0.iter().all(|level| {
            let has = |sign| {
                level
                    .rows
                    .iter()
                    .any(|row| row[level.variable].signum() == sign)
            };
            has(1) && has(-1)
        })
    }

    /// The constraints on its variables that are not half of an equality.
    fn free_rows(&self) -> usize {
        let is_free = |row: &&Row| {
            row[..self.variables].iter().any(|&factor| factor != 0) && !is_equality(row, &self.rows)
        };
        self.rows.iter().filter(is_free).count()
    }

    /// The loops over `kept`, outermost first, and what the other variables ask of the parameters.
    fn levels(&self, kept: &Kept) -> (Vec<Level>, Vec<Row>) {
        let mut rows = self.rows.clone();
        for variable in (0..self.variables).rev() {
            match kept.get(&(variable as u32)) {
                None => rows = eliminate(&rows, variable),
                Some(1) => {}
                Some(&size) => rows = tiled(&rows, variable, size),
            }
        }
        let is_condition = |row: &Row| row[..self.variables].iter().all(|&factor| factor == 0);
        let conditions = Vec::from_iter(rows.iter().filter(|row| is_condition(row)).cloned());
        let mut levels = Vec::new();
        for variable in kept.keys().rev().map(|&dim| dim as usize) {
            let own = rows.iter().filter(|row| row[variable] != 0).cloned();
            levels.insert(
                0,
                Level {
                    variable,
                    rows: own.collect(),
                },
            );
            rows = eliminate(&rows, variable);
        }
        (levels, conditions)
    }

    fn count(&self, kept: &Kept) -> Formula {
        let (levels, conditions) = self.levels(kept);
        let mut point = vec![Formula::default(); self.variables];
        let exists = conditions
            .iter()
            .map(|row| (self.outside(row) * -1).at_most(0));
        exists.product::<Formula>() * self.sum(&levels, kept, &mut point, 1)
    }

    /// The part of `row` that has no variable.
    fn outside(&self, row: &Row) -> Formula {
        let terms = self.parameters.iter().zip(&row[self.variables..]);
        terms
            .map(|(&number, &factor)| Formula::input(number) * factor)
            .sum::<Formula>()
            + row[row.len() - 1]
    }

    /// The first and last value of a loop, at a `point` of those around it that need not be an integer.
    fn bounds(&self, level: &Level, point: &[Formula]) -> (Formula, Formula) {
        let slack = |row: &Row| {
            let divisor = row[level.variable].abs();
            let (outer, outside) = (&row[..level.variable], self.outside(row));
            let terms = point
                .iter()
                .zip(outer)
                .map(|(value, &factor)| value * factor);
            let inside = terms.sum::<Formula>() / divisor;
            match divisor {
                1 => inside + outside,
                _ if outer.iter().all(|factor| factor % divisor == 0) => {
                    inside + outside.floor_div(divisor)
                }
                // What rounding down takes on average.
                _ => inside + (outside - (divisor - 1) as f64 / 2.0) / divisor,
            }
        };
        let side = |sign: i64| {
            let own = level
                .rows
                .iter()
                .filter(|row| row[level.variable].signum() == sign);
            own.map(slack)
                .reduce(|one, other| one.min(other))
                .unwrap_or_default()
        };
        (side(1) * -1, side(-1))
    }

    fn sum(&self, levels: &[Level], kept: &Kept, point: &mut [Formula], nodes: usize) -> Formula {
        let Some((level, inner)) = levels.split_first() else {
            return 1.into();
        };
        let ((low, high), variable) = (self.bounds(level, point), level.variable);
        let mut trips = (&high - &low + 1).max(0);
        let count = if let Some(row) = level.rows.iter().find(|row| is_equality(row, &level.rows)) {
            // The variable has one value, at the outer points where that is an integer.
            trips = 1.into();
            let is_known = self.strides.iter().take(variable).any(|&stride| stride > 1);
            &trips / if is_known { 1 } else { row[variable].abs() }
        } else {
            let stride = self.strides.get(variable).copied().unwrap_or(1);
            match kept[&(variable as u32)] {
                size if size < stride => (&trips * size).ceil_div(stride),
                _ => trips.clone(),
            }
        };

        let bounded = |own: &&Level| own.rows.iter().any(|row| row[variable] != 0);
        let dependents = Vec::from_iter(inner.iter().filter(bounded));
        let offsets =
            if dependents.is_empty() || 2 * nodes > MAX_NODES || trips.as_constant() == Some(1.0) {
                vec![Formula::default()]
            } else if dependents.iter().all(|own| own.rows.len() <= 2) || 4 * nodes > MAX_NODES {
                let spread = ((&trips * &trips - 1).max(0) / 12).sqrt();
                vec![&spread * -1, spread]
            } else {
                // A minimum makes a kink, which equal parts follow better.
                let spread = ((&trips * &trips - 1).max(0)).sqrt();
                [-0.375, -0.125, 0.125, 0.375]
                    .map(|share| &spread * share)
                    .into()
            };
        let (middle, mut total) = ((low + high) / 2, Formula::default());
        for offset in &offsets {
            point[variable] = &middle + offset;
            total += self.sum(inner, kept, point, nodes * offsets.len());
        }
        count * total / offsets.len() as i64
    }
}

fn is_equality(row: &Row, all: &[Row]) -> bool {
    (all.iter()).any(|other| row.iter().zip(other).all(|(own, other)| *own == -other))
}

/// The constraints without `variable`.
fn eliminate(rows: &[Row], variable: usize) -> Vec<Row> {
    let side = |sign| {
        rows.iter()
            .filter(move |row| row[variable].signum() == sign)
    };
    let combined = side(1).flat_map(|lower| {
        side(-1).filter_map(move |upper| {
            let sum = |(own, other): (&i64, &i64)| {
                (own.checked_mul(-upper[variable])?)
                    .checked_add(other.checked_mul(lower[variable])?)
            };
            lower.iter().zip(upper).map(sum).collect()
        })
    });
    tightened(side(0).cloned().chain(combined))
}

/// The constraints on the number of the tile of `size` that `variable` is in, in its place.
fn tiled(rows: &[Row], variable: usize, size: i64) -> Vec<Row> {
    let relaxed = |row: &Row| {
        let (mut row, factor) = (row.clone(), row[variable]);
        let constant = row.last_mut()?;
        *constant = constant.checked_add(factor.max(0).checked_mul(size - 1)?)?;
        row[variable] = factor.checked_mul(size)?;
        Some(row)
    };
    tightened(rows.iter().filter_map(relaxed))
}

/// Each in lowest terms, and of parallel ones only the tightest.
fn tightened(rows: impl Iterator<Item = Row>) -> Vec<Row> {
    let mut constants = BTreeMap::<Row, i64>::new();
    for mut factors in rows.filter(|row| !row.contains(&i64::MIN)) {
        let (constant, divisor) = (
            factors.pop().unwrap_or(0),
            factors.iter().copied().fold(0, gcd),
        );
        if divisor > 0 || constant < 0 {
            factors
                .iter_mut()
                .for_each(|factor| *factor /= divisor.max(1));
            let tightest = constants.entry(factors).or_insert(i64::MAX);
            *tightest = constant.div_euclid(divisor.max(1)).min(*tightest);
        }
    }
    let whole = |(factors, constant): (Row, i64)| [factors, vec![constant]].concat();
    let mut rows = Vec::from_iter(constants.into_iter().map(whole));
    rows.sort_by_key(|row| row.iter().filter(|&&factor| factor != 0).count());
    rows.truncate(MAX_ROWS);
    rows
}

#[cfg(test)]
mod tests {
    use polyacc_cost::{Specification, encode, evaluate};

    use super::*;

    fn count(set: &str, kept: &[(u32, i64)], parameters: &[i64]) -> f64 {
        let set = Set::parse(&format!("[p0, p1, b0] -> {{ {set} }}")).unwrap();
        let formula = Points::new(&set)
            .unwrap()
            .count(&kept.iter().copied().collect());
        let (words, rates) = (encode([&formula]), Specification::usual().rates());
        evaluate(&words, parameters, &rates).next().unwrap()
    }

    #[test]
    fn points_are_counted_as_they_are() {
        let (two, three) = (&[(0, 1), (1, 1)][..], &[(0, 1), (1, 1), (2, 1)][..]);
        for (set, kept, expected, tolerance) in [
            ("[i, j] : 0 <= i < p0 and 0 <= j < p1", two, 100 * 40, 0.0),
            ("[i, j] : 0 <= j <= i < p0", two, 5050, 1e-9),
            ("[i, j, k] : 0 <= k < j < i < p0", three, 161_700, 1e-9),
            (
                "[i, j] : 0 <= i < p0 and i mod 3 = 0 and 0 <= j < 5",
                two,
                170,
                0.0,
            ),
            ("[i, j] : 0 <= i < p0 and j = 2i + 1", two, 100, 0.0),
            ("[i, j] : 0 <= j < p0 and i = 2j", two, 100, 0.01),
            ("[w, i] : 0 <= i < p0 and 0 <= w - i < p1", two, 4000, 0.1),
            ("[i, j] : 0 <= i < p0 and (j = 0 or j = p0)", two, 200, 0.0),
            (
                "[i, j] : 0 <= i < p0 and (j = -1 or 0 <= j < p1)",
                two,
                4100,
                0.0,
            ),
            ("[i, j] : 0 <= j <= i < p0", &[(0, 32), (1, 32)], 10, 1e-9),
            ("[i, j] : 0 <= j < i < p0", &[(1, 1)], 99, 0.0),
            ("[i, j] : 0 <= i < p0 and p0 <= j < p1", &[(0, 1)], 0, 0.0),
            (
                "[i] : 0 <= i < p0 and 0 <= i - 8b0 < 8",
                &[(0, 1)],
                100,
                0.0,
            ),
        ] {
            let (found, expected) = (count(set, kept, &[100, 40]), f64::from(expected));
            assert!(
                (found - expected).abs() <= tolerance * expected,
                "{set}: {found}"
            );
        }
    }
}
