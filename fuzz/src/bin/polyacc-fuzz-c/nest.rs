//! One loop nest of C. No counter is negative, and every access goes through `AT`.

use crate::random::Random;

pub struct Nest<'a> {
    random: &'a mut Random,
    /// What comes before the name of an array or a size.
    scope: &'static str,
    is_integer: bool,
    /// The one that is written, and those that are mostly read.
    arrays: [String; 3],
    /// Those of the open loops.
    counters: Vec<&'static str>,
    /// The length of a row.
    pitch: String,
    /// Whether subscripts are affine, and the loops plain.
    is_tame: bool,
}

impl<'a> Nest<'a> {
    pub fn new(random: &'a mut Random, scope: &'static str, is_integer: bool) -> Self {
        let mut arrays = ["a", "b", "c"].map(|name| format!("{scope}{name}"));
        random.shuffle(&mut arrays);
        let pitch = random
            .pick(&[
                "@m",
                "@m",
                "@m",
                "@n",
                "(@m + 2)",
                "(@n + @m + 3)",
                "40",
                "7",
            ])
            .replace('@', scope);
        let is_tame = random.percent(50);
        Self {
            random,
            scope,
            is_integer,
            arrays,
            counters: Vec::new(),
            pitch,
            is_tame,
        }
    }

    pub fn text(&mut self) -> String {
        let (depth, walked) = (
            self.random.pick(&[1, 2, 2, 2, 3]),
            self.random.pick(&self.arrays),
        );
        format!(
            "  {{\n    T *p = {walked};\n{}  }}\n",
            self.a_loop(depth).replace('@', self.scope)
        )
    }

    /// One of `tame`, or perhaps of `wild`.
    fn either(&mut self, tame: &[&str], wild: &[&str]) -> String {
        let choices = if self.is_tame || self.random.percent(60) {
            tame
        } else {
            wild
        };
        self.random.pick(choices).into()
    }

    fn counter(&mut self) -> &'static str {
        self.random.pick(&self.counters)
    }

    fn a_loop(&mut self, depth: usize) -> String {
        let (own, size) = (
            ["i", "j", "k", "l"][self.counters.len()],
            ["@n", "@m", "@n", "@m"][self.counters.len()],
        );
        let ty = self.either(
            &["int", "int", "long", "size_t", "unsigned"],
            &["short", "unsigned char", "unsigned"],
        );
        let mut bounds = vec![
            ("0", size),
            ("0", size),
            ("0", size),
            ("1", size),
            ("0", "3"),
            ("2", "19"),
        ];
        if !self.counters.is_empty() {
            bounds.extend([("0", "#"), ("# + 1", size), ("#", size)]);
            if !self.is_tame {
                bounds.extend([
                    ("start[#]", "start[# + 1]"),
                    ("#", "MIN(# + 4, @m)"),
                    ("0", "index[#] % 5"),
                ]);
            }
        }
        let (first, end) = self.random.pick(&bounds);
        let head = match self.random.below(12) {
            0 => format!("for ({ty} {own} = {first}; {own} <= {end}; {own}++)"),
            1 => format!(
                "for ({ty} {own} = {first}; {own} < {end}; {own} += {})",
                self.random.within(2..=3)
            ),
            2 => format!("for (long {own} = (long)({end}) - 1; {own} >= (long)({first}); {own}--)"),
            3 if first == "0" => format!("for ({ty} {own} = 0; {own} != {end}; ++{own})"),
            4 if first == "0" => format!("for ({ty} {own} = {end}; {own}-- > 0;)"),
            5 => format!("for ({ty} {own} = {first}; {own} + 1 < {end}; {own}++)"),
            _ => format!("for ({ty} {own} = {first}; {own} < {end}; {own}++)"),
        };
        let head = head.replace('#', self.counters.last().unwrap_or(&""));
        self.counters.push(own);
        let indent = "  ".repeat(self.counters.len() + 1);
        let statements = |nest: &mut Self, least| {
            String::from_iter(
                (0..nest.random.within(least..=least + 1))
                    .map(|_| format!("{indent}  {}\n", nest.statement())),
            )
        };
        let body = match depth {
            1 => statements(self, 1),
            _ if self.random.percent(30) => {
                let (inner, term) = (
                    ["j", "k", "l"][self.counters.len() - 1],
                    self.random.pick(&["@m", "@n", own]),
                );
                self.counters.push(inner);
                let value = self.value();
                self.counters.pop();
                let target = self.target();
                let (start, sum) =
                    self.random
                        .pick(&[("S own = 0", "own"), ("S own = $", "own"), ("$ = 0", "$")]);
                format!("{indent}  {start};\n{indent}  for (int {inner} = 0; {inner} < {term}; {inner}++) {sum} += {value};\n{indent}  $ = FOLD({sum});\n").replace('$', &target)
            }
            _ if self.random.percent(30) => {
                statements(self, 0) + &self.a_loop(depth - 1) + &statements(self, 0)
            }
            _ => self.a_loop(depth - 1),
        };
        self.counters.pop();
        format!("{indent}{head} {{\n{body}{indent}}}\n")
    }

    fn subscript(&mut self, counter: &str) -> String {
        let tame = [
            "#",
            "#",
            "#",
            "# + 1",
            "# + 2",
            "(long)# - 1",
            "2 * #",
            "300 - #",
        ];
        let wild = [
            "index[#]",
            "# / 2",
            "(# + 3) % (@m + 1)",
            "MIN(# + 1, @m)",
            "(# > 0 ? # - 1 : 0)",
            "(unsigned char)(# + 240)",
            "(# & 6)",
            "# * #",
        ];
        self.either(&tame, &wild).replace('#', counter)
    }

    fn element(&mut self, array: &str, counters: &[&str]) -> String {
        let mut subscripts =
            Vec::from_iter(counters.iter().map(|own| self.subscript(own))).into_iter();
        let first = subscripts.next().unwrap_or_default();
        format!(
            "AT({array}[{}])",
            subscripts.fold(first, |all, own| format!(
                "({all}) * {} + ({own})",
                self.pitch
            ))
        )
    }

    fn read(&mut self) -> String {
        let array = self.arrays[if self.random.percent(8) {
            0
        } else {
            1 + self.random.below(2)
        }]
        .clone();
        let mut counters = self.counters.clone();
        if self.random.percent(30) {
            self.random.shuffle(&mut counters);
        }
        counters.truncate(self.random.pick(&[1, 2, 2, 2]));
        self.element(&array, &counters)
    }

    fn target(&mut self) -> String {
        let counters = Vec::from_iter(self.counters.iter().copied().take(2));
        match self.random.percent(70) {
            true => format!(
                "AT({}[{}])",
                self.arrays[0],
                counters.join(&format!(" * {} + ", self.pitch))
            ),
            false => self.element(&self.arrays[0].clone(), &counters),
        }
    }

    fn value(&mut self) -> String {
        let (one, other, counter) = (self.read(), self.read(), self.counter());
        let value = match self.random.below(9) {
            0 => one,
            1 => format!("{one} * {other}"),
            2 => format!("{one} + (T){counter}"),
            3 => format!("{one} > 7 ? {other} : 3"),
            4 => format!("{counter} > 0 ? {one} : {other}"),
            5 if self.is_integer => format!("{one} ^ {other} >> 1"),
            6 => format!("{one} + {other} - {}", self.read()),
            _ => format!("2 * {one} + {other}"),
        };
        format!("FOLD({value})")
    }

    fn statement(&mut self) -> String {
        let (target, value, one, other) =
            (self.target(), self.value(), self.counter(), self.counter());
        let store = format!("{target} = {value};");
        match self.random.below(if self.is_tame { 12 } else { 22 }) {
            0 | 1 => format!("{target} = FOLD({target} + {value});"),
            2 => format!("{target} += {value};"),
            3 => format!("sum += {value};"),
            4 => format!(
                "if ({}) {store}",
                self.random
                    .pick(&[
                        "# > 0",
                        "# != ?",
                        "# < ?",
                        "# + ? < @n",
                        "# % 3 == 1",
                        "# > 1 && ? + 1 < @m",
                        "@m > 8"
                    ])
                    .replace('#', one)
                    .replace('?', other)
            ),
            5 => format!("{{ T own = {value}; if (own > best) best = own; }}"),
            6 => format!("{{ T own = {value}; {target} = own; last = own; }}"),
            12 => format!("if ({} > 11) {store}", self.read()),
            13 => format!("if ({} < 5) continue;", self.read()),
            14 => format!("{{ T own = {value}; if (own > best) best = own, place = {one}; }}"),
            15 => format!("AT(*p) = {value}, p++;"),
            16 => format!(
                "{target} = FOLD(AT(*p) + last), p++, last = {};",
                self.read()
            ),
            17 => format!(
                "switch (index[{one}] % 6) {{ case 0: {store} break; case 2: case 3: sum += 2; case 4: {target} = 5; }}"
            ),
            18 => format!(
                "{{ int own = index[{one}] + 1, steps = 0; while (own > 1) own /= 3, steps++; {target} = steps; }}"
            ),
            19 => format!("assert({one} < @n + @m + 99); {store}"),
            20 => format!(
                "{{ T own[48]; for (int x = 0; x < @m + 3; x++) own[x] = FOLD({value} + x); {target} = own[{one} % 3] + own[@m]; }}"
            ),
            21 => format!("if ({one} > @m + 2) break;"),
            _ => store,
        }
    }
}
