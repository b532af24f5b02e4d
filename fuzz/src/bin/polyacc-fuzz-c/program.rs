//! A seed to a whole program: functions with loops, and host code that calls them.

use crate::nest::Nest;
use crate::random::Random;

pub fn generate(seed: u64) -> String {
    let random = &mut Random::new(seed);
    // Where floats may be reordered, they hold small whole numbers.
    let (element, reorders) = random.pick(&[
        ("double", false),
        ("double", true),
        ("double", true),
        ("float", false),
        ("unsigned", false),
        ("unsigned long", false),
        ("unsigned char", false),
    ]);
    let level = random.pick(&["-O1", "-O2", "-O2", "-O2", "-O3", "-Os"]);
    let flag = random.pick(&["-w", "-w", "-g", "-fPIC", "-fwrapv", "-fno-strict-aliasing"]);
    let arithmetic = if reorders {
        "-ffast-math"
    } else {
        "-fno-fast-math"
    };

    let count = random.within(1..=3);
    let is_integer = element.starts_with("unsigned");
    let mut code = String::from_iter((0..count).map(|number| function(random, number, is_integer)));
    code += &host_code(random, count);
    let fold = if reorders {
        "((T)((long)(x) % 31))"
    } else {
        "(x)"
    };
    let sum = if is_integer { "unsigned long" } else { element };
    let sizes = [0; 2].map(|_| random.pick(&[0, 1, 2, 5, 9, 16, 17, 20, 23, 24, 31, 32, 33]));
    let sizes = if random.percent(25) {
        format!("{}, {}", sizes[0], sizes[1])
    } else {
        format!("{} + zero, {} + zero", sizes[0], sizes[1])
    };
    format!(
        "// {level} {flag} {arithmetic} -w\n\
         typedef {element} T;\ntypedef {sum} S;\n#define IS_EXACT {}\n#define FOLD(x) {fold}\n{}\n\
         #define NAME(name) noting_##name\n#define AT(x) (*noted(&(x)))\n#pragma clang optimize off\n{code}#pragma clang optimize on\n\
         #undef NAME\n#undef AT\n#define NAME(name) name\n#define AT(x) (x)\n{code}\n\
         int main(int count, char **arguments) {{\n  int zero = count - 1;\n  prepare();\n  \
         noting_run(ample[0] + AMPLE, ample[1] + AMPLE, ample[2] + AMPLE, ample[3] + AMPLE, {sizes});\n  \
         place({});\n  run(arrays[0], arrays[1], arrays[2], arrays[3], {sizes});\n  show();\n}}\n",
        u8::from(reorders),
        include_str!("harness.h"),
        random.below(16),
    )
}

fn function(random: &mut Random, number: i64, is_integer: bool) -> String {
    let linkage = random.pick(&["static", "static", "__attribute__((noinline))"]);
    let scope = if random.percent(25) { "all->" } else { "" };
    let body = String::from_iter(
        (0..random.within(1..=3)).map(|_| Nest::new(random, scope, is_integer).text()),
    );
    format!(
        "{linkage} S NAME(f{number})(struct arguments *all, T *a, T *b, T *c, int n, int m, const int *index, const int *start) {{\n  \
         S sum = 1;\n  T best = 0, last = 0;\n  long place = 0;\n{body}  return sum + best + last + place;\n}}\n"
    )
}

fn host_code(random: &mut Random, functions: i64) -> String {
    let step = |random: &mut Random, kind: usize| {
        let mut arrays = ["w", "x", "y", "z"].map(String::from);
        random.shuffle(&mut arrays);
        let [a, b, c, _] = &mut arrays;
        match kind {
            0 => format!("{{ T *old = {a}; {a} = {b}; {b} = old; }}"),
            1 => format!("total += AT({a}[{}]);", random.below(30)),
            2 => format!("AT({a}[{}]) = round + 2;", random.below(30)),
            3 => "if (round == 1) show();".into(),
            4 => format!("if (AT({a}[1]) > 9) continue;"),
            5 => "printf(\"%a\\n\", total == total ? (double)total + 1 : 0);".into(),
            6 => format!(
                "for (int i = 1; i < n; i++) AT({a}[i]) = FOLD(AT({a}[i - 1]) * AT({a}[i]) + 1);"
            ),
            7 => format!(
                "(void)AT({a}[n * m]), (void)AT({b}[n * m]), memmove({a}, {b}, n * m * sizeof(T));"
            ),
            8 => format!("(void)AT({a}[n * m]), memset({a}, 0, n * m * sizeof(T));"),
            _ => {
                if random.percent(12) {
                    *c = format!("&AT({a}[{}])", random.pick(&[0, 0, 1, 40]));
                }
                let call = format!("NAME(f{})", random.within(0..=functions - 1));
                let sizes = random.pick(&["n, m", "n, m", "m, n", "n, n"]);
                let total = random.pick(&["total += ", "total += ", ""]);
                format!(
                    "{total}{call}(&(struct arguments){{{a}, {b}, {c}, {sizes}}}, {a}, {b}, {c}, {sizes}, indices, starts);"
                )
            }
        }
    };
    let mut kinds = Vec::from_iter(
        (0..random.within(0..=5))
            .map(|_| random.below(13))
            .chain([9]),
    );
    random.shuffle(&mut kinds);
    let steps = String::from_iter(
        kinds
            .into_iter()
            .map(|kind| format!("    {}\n", step(random, kind))),
    );
    format!(
        "static void NAME(run)(T *w, T *x, T *y, T *z, int n, int m) {{\n  S total = 0;\n  \
         for (int round = 0; round < {}; round++) {{\n{steps}  }}\n  printf(\"%a\\n\", total == total ? (double)total + 1 : 0);\n}}\n",
        random.pick(&["1", "2", "2 + n % 2"])
    )
}
