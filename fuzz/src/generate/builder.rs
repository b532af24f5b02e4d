//! What families write their nests with. It picks spellings and layouts, and now and then a quirk:
//! a change that takes a nest just off its pattern.

use std::mem;
use std::ops::RangeInclusive;

use crate::case::Settings;
use crate::element::Element::{self, *};
use crate::program::affine::MAX_SIZES;
use crate::program::{
    Affine, Alias, Array, Binary, Condition, Division, Expr, Form, Layout, Loop, Node, Program,
    Reference, Size, Spelling, Subscript, Unary,
};
use crate::random::Random;

pub struct Builder {
    pub random: Random,
    /// Its body is the block that is being written.
    program: Program,
    /// The percentage of chances that a quirk takes.
    quirkiness: usize,
    /// The percentages of loops in the affine dialect, and of static sizes.
    affine_share: usize,
    static_share: usize,
    depth: usize,
    /// The loop variables, as the family sees them.
    pub variables: Vec<Affine>,
    /// The arrays in scope, without tables.
    visible: Vec<usize>,
    twists: Vec<Twist>,
    /// The number of the problem, which new arrays get as one more subscript.
    problem: Option<Affine>,
}

/// What happens to the subscripts of every access to an array.
struct Twist {
    order: Vec<usize>,
    scales: Vec<i64>,
    offset: i64,
    /// A subscript that the family does not know of, and its position.
    problem: Option<(usize, Affine)>,
}

impl Builder {
    pub fn new(mut random: Random, settings: Settings, element: Element) -> Self {
        let static_share = random.pick(&[0, 0, 50, 100, 100]);
        Self {
            program: Program {
                settings,
                element,
                counter: random.pick(&[Index, Index, I32, I64]),
                sizes: Vec::new(),
                calls: if static_share == 100 { 1 } else { 3 },
                arrays: Vec::new(),
                body: Vec::new(),
            },
            quirkiness: random.pick(&[0, 0, 2, 4, 10]),
            affine_share: random.pick(&[100, 100, 100, 70, 0]),
            static_share,
            random,
            depth: 0,
            variables: Vec::new(),
            visible: Vec::new(),
            twists: Vec::new(),
            problem: None,
        }
    }

    pub fn finish(self) -> (Program, Random) {
        (self.program, self.random)
    }

    pub fn element(&self) -> Element {
        self.program.element
    }

    /// Makes it likely that a family's own strategy is reached, unless the program has begun.
    pub fn favour(&mut self, element: Element) {
        if self.program.arrays.is_empty() && self.random.percent(85) {
            let settings = &mut self.program.settings;
            settings
                .options
                .retain(|option| option.starts_with("scramble="));
            (settings.arch, settings.fp) = (Settings::default().arch, Settings::default().fp);
            (settings.isl_budget, self.program.element) = (None, element);
            self.quirkiness /= 4;
        }
    }

    pub fn quirk(&mut self) -> bool {
        self.random.percent(self.quirkiness)
    }

    /// A size in `range`, often next to a multiple of a tile. Some calls get a tiny one.
    pub fn size(&mut self, range: RangeInclusive<i64>) -> Affine {
        let count = self.program.sizes.len();
        if count == MAX_SIZES {
            return Affine::size(self.random.below(count));
        }
        let random = &mut self.random;
        let values = [3, 10, 45].map(|tiny_share| {
            let (value, tile) = (
                random.within(range.clone()),
                random.pick(&[8, 16, 32, 64, 128]),
            );
            let near_tile = value / tile * tile + random.within(-1..=1);
            if random.percent(tiny_share) {
                random.within(0..=3)
            } else if range.contains(&near_tile) && random.percent(70) {
                near_tile
            } else {
                value
            }
        });
        let is_static = random.percent(self.static_share);
        self.program.sizes.push(Size {
            values: values.into(),
            is_static,
        });
        Affine::size(count)
    }

    pub fn array(&mut self, rank: usize) -> usize {
        let mut element = self.element();
        if self.quirk() {
            element = self
                .random
                .pick(&[I1, I8, I16, I32, I64, F16, Bf16, F32, F64]);
        }
        self.array_of(rank, element)
    }

    pub fn array_of(&mut self, rank: usize, element: Element) -> usize {
        let number = self.declare(rank, element);
        let is_alike = |&other: &usize| self.program.arrays[other].element == element;
        let alike = Vec::from_iter(self.visible.iter().copied().filter(is_alike));
        if !alike.is_empty() && self.random.percent(2) {
            let of = self.random.pick(&alike);
            let distance = self.random.pick(&[None, None, Some(0), Some(1), Some(40)]);
            self.program.arrays[number].alias = Some(Alias { of, distance });
        }
        self.visible.push(number);
        number
    }

    /// A new array, or one that is there already, so that nests feed each other.
    pub fn operand(&mut self, rank: usize) -> usize {
        let has_rank = |&other: &usize| {
            let Twist { order, problem, .. } = &self.twists[other];
            order.len() == rank && problem.is_none_or(|(_, own)| Some(own) == self.problem)
        };
        let known = Vec::from_iter(self.visible.iter().copied().filter(has_rank));
        if !known.is_empty() && self.random.percent(15) {
            self.random.pick(&known)
        } else {
            self.array(rank)
        }
    }

    /// An array that lives to the end of the current block, or else an argument.
    pub fn temporary(&mut self, rank: usize) -> usize {
        let array = self.array(rank);
        self.perhaps_local(array)
    }

    pub fn temporary_of(&mut self, rank: usize, element: Element) -> usize {
        let array = self.array_of(rank, element);
        self.perhaps_local(array)
    }

    /// An array that lives to the end of the current block.
    pub fn local(&mut self, rank: usize, element: Element) -> usize {
        let array = self.array_of(rank, element);
        self.program.body.insert(0, Node::Birth(array));
        array
    }

    fn perhaps_local(&mut self, array: usize) -> usize {
        if self.random.percent(80) {
            let is_outermost = self.random.percent(40);
            let position = self.program.body.len();
            self.program
                .body
                .insert(if is_outermost { 0 } else { position }, Node::Birth(array));
        }
        array
    }

    pub fn scalar(&mut self) -> Reference {
        let array = self.temporary(0);
        self.at(array, &[])
    }

    /// An element of a new table of subscripts below `limit`.
    pub fn table(&mut self, limit: i64, subscripts: &[Affine]) -> Reference {
        let element = self.random.pick(&[I32, I64, Index]);
        let array = self.declare(subscripts.len(), element);
        self.program.arrays[array].table = Some(limit);
        self.at(array, subscripts)
    }

    fn declare(&mut self, rank: usize, element: Element) -> usize {
        let mut twist = Twist {
            order: (0..rank).collect(),
            scales: vec![1; rank],
            offset: 0,
            problem: None,
        };
        if let Some(problem) = self.problem.filter(|_| rank > 0 && self.random.percent(90)) {
            twist.problem = Some((if self.random.percent(80) { 0 } else { rank }, problem));
        }
        if rank > 0 && self.quirk() {
            match self.random.below(3) {
                0 => self.random.shuffle(&mut twist.order),
                1 => twist.scales[self.random.below(rank)] = self.random.pick(&[-1, -1, 2, 3]),
                _ => twist.offset = self.random.within(1..=5),
            }
        }
        let rank = rank + usize::from(twist.problem.is_some());
        self.twists.push(twist);
        let random = &mut self.random;
        let layout = match random.below(30) {
            0..3 => Layout::Strided {
                is_transposed: random.percent(40),
                stride: random.pick(&[1, 1, 2, -1]),
            },
            3 => Layout::Linearised,
            4 => Layout::Window,
            5 => Layout::Rows,
            6 => random.pick(&[Layout::Expanded, Layout::Collapsed]),
            _ => Layout::Dense,
        };
        self.program.arrays.push(Array {
            rank,
            element,
            layout,
            is_static: random.percent(self.static_share.max(15)),
            slack: random.pick(&[0, 0, 0, 1, 5]),
            table: None,
            alias: None,
            has_short_rows: false,
        });
        self.program.arrays.len() - 1
    }

    pub fn at(&mut self, array: usize, subscripts: &[Affine]) -> Reference {
        let Twist {
            order,
            scales,
            offset,
            problem,
        } = &self.twists[array];
        let twisted = order
            .iter()
            .map(|&from| subscripts[from] * scales[from] + *offset);
        let mut twisted = Vec::from_iter(twisted);
        if let Some((position, problem)) = *problem {
            twisted.insert(position, problem);
        }
        let subscripts = twisted.into_iter().map(|affine| {
            if self.quirk() && self.random.percent(30) {
                self.bend(affine)
            } else {
                Subscript::Affine(affine)
            }
        });
        Reference {
            array,
            subscripts: subscripts.collect(),
        }
    }

    /// The element of a vector that `index` holds the subscript of.
    pub fn picked(&mut self, vector: usize, index: Reference) -> Reference {
        let mut element = self.at(vector, &[0.into()]);
        let is_second = matches!(self.twists[vector].problem, Some((0, _)));
        element.subscripts[usize::from(is_second)] = Subscript::Data(index);
        element
    }

    /// `A[0, index]` in a new matrix whose rows are too short for some of the indices.
    pub fn stray(&mut self, index: Reference) -> Reference {
        let problem = self.problem.take();
        let array = self.declare(2, self.element());
        self.problem = problem;
        let matrix = &mut self.program.arrays[array];
        (matrix.layout, matrix.has_short_rows) = (Layout::Dense, true);
        let subscripts = vec![Subscript::Affine(0.into()), Subscript::Data(index)];
        Reference { array, subscripts }
    }

    pub fn is_for_the_cpu(&self) -> bool {
        self.program.settings.has_cpu_code()
    }

    pub fn load(&mut self, array: usize, subscripts: &[Affine]) -> Expr {
        Expr::Load(self.at(array, subscripts))
    }

    fn bend(&mut self, affine: Affine) -> Subscript {
        let divisions = [
            Division::Floor,
            Division::Modulo,
            Division::Quotient,
            Division::Remainder,
        ];
        Subscript::Affine(match self.random.below(12) {
            0..5 => affine + self.random.pick(&[-3, -2, -1, -1, 1, 1, 2, 4]),
            5 => affine * self.random.pick(&[2, 3]),
            6 => self.any_size() - affine - 1,
            7 => affine + self.any_variable() * self.random.pick(&[1, -1]),
            8 => affine + self.any_size(),
            _ => {
                let dividend = affine + self.random.pick(&[0, 0, 1, -5]);
                return Subscript::Divided(
                    dividend,
                    self.random.pick(&divisions),
                    self.random.pick(&[2, 3, 4, 7, 16]),
                );
            }
        })
    }

    pub fn any_size(&mut self) -> Affine {
        match self.program.sizes.len() {
            0 => self.size(2..=40),
            count => Affine::size(self.random.below(count)),
        }
    }

    pub fn any_variable(&mut self) -> Affine {
        if self.variables.is_empty() {
            return self.random.within(0..=3).into();
        }
        self.random.pick(&self.variables)
    }

    /// Some element of some array in scope.
    pub fn any_element(&mut self) -> Reference {
        if self.visible.is_empty() {
            self.array(1);
        }
        let array = self.random.pick(&self.visible);
        self.element_of(array)
    }

    pub fn element_of(&mut self, array: usize) -> Reference {
        let mut variables = self.variables.clone();
        if self.random.percent(50) {
            self.random.shuffle(&mut variables);
        }
        let subscripts = (0..self.program.arrays[array].rank).map(|dimension| {
            let affine = variables
                .get(dimension)
                .copied()
                .unwrap_or_else(|| self.any_variable());
            if self.random.percent(20) {
                self.bend(affine)
            } else {
                Subscript::Affine(affine)
            }
        });
        Reference {
            array,
            subscripts: subscripts.collect(),
        }
    }

    pub fn any_condition(&mut self) -> Condition {
        let (first, second) = (self.any_variable(), self.any_variable());
        match self.random.below(9) {
            0 => Condition::NotNegative(first - self.random.within(1..=9)),
            1 => Condition::NotNegative(first - second + self.random.within(-1..=3)),
            2 => Condition::NotNegative(self.any_size() - first - second),
            3 => Condition::Zero(first - second + self.random.within(0..=1)),
            4 => Condition::Multiple(
                first + second * self.random.within(0..=1),
                self.random.within(2..=3),
            ),
            5 => Condition::NotNegative(self.any_size() - first - self.random.within(2..=5)),
            _ => self.any_element().load().exceeds(0),
        }
    }

    /// An operator that may be reordered.
    pub fn any_reduction(&mut self) -> Binary {
        use Binary::*;
        if self.random.percent(55) {
            return Add;
        }
        self.random.pick(&[
            Subtract,
            Multiply,
            Min,
            Max,
            OtherMax,
            SelectLess,
            SelectGreater,
            And,
            Or,
            Xor,
        ])
    }

    /// Some arithmetic on `value` alone.
    pub fn any_function(&mut self, value: Expr) -> Expr {
        match self.random.below(10) {
            0 | 1 => value * Expr::Alpha,
            2 => value + self.random.within(1..=3),
            3 => value.combine(Binary::Max, 0),
            4 => value.apply(Unary::Absolute),
            5 => value.apply(Unary::Call),
            6 => value + Expr::Position(self.any_variable()).apply(Unary::Wrap),
            7 => Expr::Choice(self.any_condition(), value.into(), Expr::Constant(1).into()),
            _ => value.apply(Unary::Wrap),
        }
    }

    /// A quotient. Among floats it is mostly replaced by something exact, since a true one leaves
    /// only `fp=strict`.
    pub fn divide(&mut self, dividend: Expr, divisor: Expr) -> Expr {
        if self.element().is_float() && self.random.percent(75) {
            (dividend * divisor.apply(Unary::Unit)).apply(Unary::Wrap)
        } else {
            dividend / divisor
        }
    }

    pub fn set(&mut self, target: &Reference, value: impl Into<Expr>) {
        let mut value = value.into();
        if self.quirk() {
            value = self.any_function(value);
        }
        let assignment = Node::Assign(target.clone(), value);
        let node = if self.quirk() {
            Node::If(self.any_condition(), vec![assignment], Vec::new())
        } else {
            assignment
        };
        self.program.body.push(node);
    }

    pub fn assign(&mut self, array: usize, subscripts: &[Affine], value: impl Into<Expr>) {
        let target = self.at(array, subscripts);
        self.set(&target, value);
    }

    pub fn combined(so_far: &Reference, operator: Binary, term: Expr) -> Expr {
        match operator {
            Binary::Multiply => so_far.load() * term.apply(Unary::Unit),
            _ => so_far.load().combine(operator, term),
        }
    }

    pub fn update(&mut self, target: &Reference, operator: Binary, term: Expr) {
        let value = match operator {
            Binary::Add if self.random.percent(30) => term + target.load(),
            _ => Self::combined(target, operator, term),
        };
        self.set(target, value);
    }

    /// Writes a loop by `fill`, whose updates go to `target` itself or through a scalar.
    pub fn accumulate(&mut self, target: &Reference, fill: impl FnOnce(&mut Self, &Reference)) {
        if self.random.percent(60) {
            return fill(self, target);
        }
        let scalar = self.scalar();
        self.set(&scalar, target.load());
        fill(self, &scalar);
        self.set(target, scalar.load());
    }

    fn block(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<Node> {
        let (outer, visible) = (mem::take(&mut self.program.body), self.visible.len());
        fill(self);
        let nodes = mem::replace(&mut self.program.body, outer);
        let is_born = |array: usize| {
            nodes
                .iter()
                .any(|node| matches!(node, Node::Birth(born) if *born == array))
        };
        let inner = self.visible.split_off(visible);
        self.visible
            .extend(inner.into_iter().filter(|&array| !is_born(array)));
        nodes
    }

    pub fn branch(
        &mut self,
        test: Condition,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        let node = Node::If(test, self.block(then), self.block(otherwise));
        self.program.body.push(node);
    }

    /// A loop over problems that each have their own part of most arrays.
    pub fn batch(&mut self, fill: impl FnOnce(&mut Self)) {
        let count = self.size(1..=5);
        self.each(0, count, |b, problem| {
            let outer = b.problem.replace(problem);
            fill(b);
            b.problem = outer;
        });
    }

    /// A loop from `lower` up to just below `upper`.
    pub fn each(
        &mut self,
        lower: impl Into<Affine>,
        upper: impl Into<Affine>,
        fill: impl FnOnce(&mut Self, Affine),
    ) {
        self.bounded(vec![lower.into()], vec![upper.into()], None, fill);
    }

    /// The same values from the top down.
    pub fn each_down(
        &mut self,
        lower: impl Into<Affine>,
        upper: Affine,
        fill: impl FnOnce(&mut Self, Affine),
    ) {
        let lower = lower.into();
        self.each(lower, upper, |b, variable| {
            fill(b, lower + upper - 1 - variable)
        });
    }

    pub fn bounded(
        &mut self,
        mut lower: Vec<Affine>,
        mut upper: Vec<Affine>,
        data_bound: Option<Reference>,
        fill: impl FnOnce(&mut Self, Affine),
    ) {
        let (mut variable, mut step) = (Affine::variable(self.depth), 1);
        match if self.quirk() {
            self.random.below(10)
        } else {
            usize::MAX
        } {
            0..3 => lower[0] = lower[0] + self.random.within(1..=5),
            3 => upper[0] = upper[0] + self.random.pick(&[-2, -1, 1]),
            4 => step = self.random.within(2..=3),
            5 => variable = lower[0] + upper[0] - 1 - variable,
            6 => {
                let shift = self.random.pick(&[-7, -1, 1, 3]);
                lower
                    .iter_mut()
                    .chain(&mut upper)
                    .for_each(|bound| *bound = *bound + shift);
                variable = variable - shift;
            }
            7 => upper.push(self.any_variable() + self.random.pick(&[1, 9, 40])),
            8 => lower.push(self.any_variable() - self.random.pick(&[0, 9, 40])),
            9 if self.depth < 2 => {
                let tile = self.random.pick(&[4, 16, 32]);
                let points = vec![upper[0], variable + tile];
                return self.push_loop(lower, upper, None, tile, |b| {
                    b.bounded(vec![variable], points, data_bound, fill)
                });
            }
            _ => {}
        }
        self.stray_statement();
        self.push_loop(lower, upper, data_bound, step, |b| {
            b.variables.push(variable);
            fill(b, variable);
            b.stray_statement();
            b.variables.pop();
        });
    }

    fn push_loop(
        &mut self,
        lower: Vec<Affine>,
        upper: Vec<Affine>,
        data_bound: Option<Reference>,
        step: i64,
        fill: impl FnOnce(&mut Self),
    ) {
        let form = match self.random.below(40) {
            0..6 => Form::Carrying,
            6..9 => Form::Parallel,
            9 | 10 if step == 1 => Form::While,
            11 | 12 => Form::Reducing,
            13 | 14 => Form::Counting,
            15 => Form::Forall,
            _ => Form::For,
        };
        let spelling = Spelling {
            is_affine: self.random.percent(self.affine_share),
            form,
        };
        self.depth += 1;
        let body = self.block(fill);
        self.depth -= 1;
        self.program.body.push(Node::Loop(Loop {
            lower,
            upper,
            data_bound,
            step,
            spelling,
            body,
        }));
    }

    fn stray_statement(&mut self) {
        if self.quirk() && self.random.percent(50) {
            let (target, source) = (self.any_element(), self.any_element());
            self.set(&target, source.load() + 1);
        }
    }

    /// Loops from zero up to `sizes`, nested in `order`. With a `triangle` of `(a, b, gap)`,
    /// variable `a` plus `gap` is at most variable `b`.
    pub fn nest(
        &mut self,
        sizes: &[Affine],
        order: &[usize],
        triangle: Option<(usize, usize, i64)>,
        known: &mut [Option<Affine>],
        fill: &mut dyn FnMut(&mut Self, &mut [Option<Affine>]),
    ) {
        let Some((&next, rest)) = order.split_first() else {
            return fill(self, known);
        };
        let (mut lower, mut upper) = (Affine::from(0), sizes[next]);
        if let Some((low, high, gap)) = triangle {
            match (known[low], known[high]) {
                (Some(low), None) if next == high => lower = low + gap,
                (None, Some(high)) if next == low => upper = high - gap + 1,
                _ => {}
            }
        }
        self.each(lower, upper, |b, variable| {
            known[next] = Some(variable);
            b.nest(sizes, rest, triangle, known, fill);
            known[next] = None;
        });
    }

    /// A rectangular nest, mostly in the order of `sizes`.
    pub fn grid(&mut self, sizes: &[Affine], mut fill: impl FnMut(&mut Self, &[Affine])) {
        let mut order = Vec::from_iter(0..sizes.len());
        if self.random.percent(20) {
            self.random.shuffle(&mut order);
        }
        let known = &mut vec![None; sizes.len()];
        self.nest(sizes, &order, None, known, &mut |b, known| {
            fill(b, &Vec::from_iter(known.iter().flatten().copied()))
        });
    }

    /// Sizes for `rank` dimensions, up to some tens of thousands of points.
    pub fn shape(&mut self, rank: usize) -> Vec<Affine> {
        let range = match rank {
            1 => 30..=5000,
            2 => 10..=200,
            3 => 5..=40,
            _ => 2..=12,
        };
        (0..rank).map(|_| self.size(range.clone())).collect()
    }
}
