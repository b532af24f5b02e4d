//! Attention runs as one kernel, in each of its usual forms.

use crate::support::{Folder, for_each};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mask {
    None,
    /// Added to the scores.
    Bias,
    /// The loops over keys stop at the row.
    Triangle,
    /// Minus infinity outside a window, so that a row's first tiles of keys may have no finite score.
    Window,
}

#[derive(Clone, Copy, Debug)]
struct Attention {
    element: &'static str,
    /// The heads, rows and keys.
    sizes: [u64; 3],
    depth: u64,
    has_static_shape: bool,
    mask: Mask,
    /// Whether it multiplies by the reciprocal of a row's sum.
    has_reciprocal: bool,
    fp: &'static str,
}

const PLAIN: Attention = Attention {
    element: "f16",
    sizes: [2, 192, 256],
    depth: 64,
    has_static_shape: true,
    mask: Mask::None,
    has_reciprocal: false,
    fp: "reorder",
};

impl Attention {
    fn source(self) -> String {
        let Self { element, depth, .. } = self;
        let spell = |dynamic: [&str; 3]| {
            [0, 1, 2].map(|own| match self.has_static_shape {
                true => self.sizes[own].to_string(),
                false => dynamic[own].to_owned(),
            })
        };
        let ([heads, rows, keys], [h, m, n]) = (spell(["%h", "%m", "%n"]), spell(["?"; 3]));
        let (of_rows, of_keys) = (
            format!("memref<{h}x{m}x{depth}x{element}>"),
            format!("memref<{h}x{n}x{depth}x{element}>"),
        );
        let [scores, weights, totals, sums, bias] = [
            format!("{h}x{m}x{n}xf32"),
            format!("{h}x{m}x{n}x{element}"),
            format!("{h}x{m}xf32"),
            format!("{h}x{m}x{depth}xf32"),
            format!("{m}x{n}xf32"),
        ]
        .map(|shape| format!("memref<{shape}>"));
        let (three, two) = match self.has_static_shape {
            true => ("", ""),
            false => ("%h, %m, %n", "%h, %m"),
        };
        let keys = match self.mask {
            Mask::Triangle => "affine_map<(i) -> (i + 1)>(%i)".to_owned(),
            _ => keys,
        };
        let masked = match self.mask {
            Mask::Bias => {
                format!("%bias = affine.load %B[%i, %j] : {bias}\n%x = arith.addf %y, %bias : f32")
            }
            Mask::Window => "%gap = arith.subi %i, %j : index
                 %far = arith.constant 40 : index
                 %near = arith.cmpi ult, %gap, %far : index
                 %x = arith.select %near, %y, %lowest : f32"
                .to_owned(),
            _ => "%x = arith.subf %y, %scale : f32".to_owned(),
        };
        let normalised = match self.has_reciprocal {
            true => "%inverse = arith.divf %one, %l : f32\n%p = arith.mulf %e, %inverse : f32",
            false => "%p = arith.divf %e, %l : f32",
        };
        let product = |left: &str, right: &str| match element {
            "f32" => format!("%term = arith.mulf {left}, {right} : f32"),
            _ => format!(
                "%left = arith.extf {left} : {element} to f32
                 %right = arith.extf {right} : {element} to f32
                 %term = arith.mulf %left, %right : f32"
            ),
        };
        let narrow = |value: &str| match element {
            "f32" => format!("arith.mulf {value}, %one : f32"),
            _ => format!("arith.truncf {value} : f32 to {element}"),
        };
        let (first, second) = (product("%q", "%k"), product("%p", "%v"));
        let [weight, output] = ["%p", "%o"].map(narrow);
        let each_row = format!("affine.for %b = 0 to {heads} {{ affine.for %i = 0 to {rows} {{");
        format!(
            "func.func @attention(%h: index, %m: index, %n: index, %Q: {of_rows}, %K: {of_keys}, %V: {of_keys},
                                  %B: {bias}, %R: {of_rows}) {{
               %zero = arith.constant 0.0 : f32
               %one = arith.constant 1.0 : f32
               %scale = arith.constant 0.75 : f32
               %lowest = arith.constant 0xFF800000 : f32
               %S = memref.alloc({three}) : {scores}
               %P = memref.alloc({three}) : {weights}
               %M = memref.alloc({two}) : {totals}
               %L = memref.alloc({two}) : {totals}
               %O = memref.alloc({two}) : {sums}
               {each_row} affine.for %j = 0 to {keys} {{
                 affine.store %zero, %S[%b, %i, %j] : {scores}
                 affine.for %d = 0 to {depth} {{
                   %q = affine.load %Q[%b, %i, %d] : {of_rows}
                   %k = affine.load %K[%b, %j, %d] : {of_keys}
                   %s = affine.load %S[%b, %i, %j] : {scores}
                   {first}
                   %sum = arith.addf %s, %term : f32
                   affine.store %sum, %S[%b, %i, %j] : {scores}
                 }}
                 %s = affine.load %S[%b, %i, %j] : {scores}
                 %y = arith.mulf %s, %scale : f32
                 {masked}
                 affine.store %x, %S[%b, %i, %j] : {scores}
               }} }} }}
               {each_row}
                 affine.store %lowest, %M[%b, %i] : {totals}
                 affine.for %j = 0 to {keys} {{
                   %s = affine.load %S[%b, %i, %j] : {scores}
                   %old = affine.load %M[%b, %i] : {totals}
                   %new = arith.maximumf %old, %s : f32
                   affine.store %new, %M[%b, %i] : {totals}
                 }}
                 affine.store %zero, %L[%b, %i] : {totals}
                 affine.for %j = 0 to {keys} {{
                   %s = affine.load %S[%b, %i, %j] : {scores}
                   %max = affine.load %M[%b, %i] : {totals}
                   %shifted = arith.subf %s, %max : f32
                   %e = math.exp %shifted : f32
                   affine.store %e, %S[%b, %i, %j] : {scores}
                   %old = affine.load %L[%b, %i] : {totals}
                   %new = arith.addf %old, %e : f32
                   affine.store %new, %L[%b, %i] : {totals}
                 }}
                 affine.for %j = 0 to {keys} {{
                   %e = affine.load %S[%b, %i, %j] : {scores}
                   %l = affine.load %L[%b, %i] : {totals}
                   {normalised}
                   %weight = {weight}
                   affine.store %weight, %P[%b, %i, %j] : {weights}
                 }}
               }} }}
               {each_row} affine.for %d = 0 to {depth} {{
                 affine.store %zero, %O[%b, %i, %d] : {sums}
                 affine.for %j = 0 to {keys} {{
                   %p = affine.load %P[%b, %i, %j] : {weights}
                   %v = affine.load %V[%b, %j, %d] : {of_keys}
                   %o = affine.load %O[%b, %i, %d] : {sums}
                   {second}
                   %sum = arith.addf %o, %term : f32
                   affine.store %sum, %O[%b, %i, %d] : {sums}
                 }}
                 %o = affine.load %O[%b, %i, %d] : {sums}
                 %output = {output}
                 affine.store %output, %R[%b, %i, %d] : {of_rows}
               }} }} }}
               memref.dealloc %S : {scores}
               memref.dealloc %P : {weights}
               memref.dealloc %M : {totals}
               memref.dealloc %L : {totals}
               memref.dealloc %O : {sums}
               return
             }}"
        )
    }

    /// Checks the answer, and returns the folder with the report.
    fn run(self) -> Folder {
        let (folder, [heads, rows, keys], fp) = (Folder::new(), self.sizes, self.fp);
        folder.write("input.mlir", self.source());
        let options = format!("input.mlir --fp {fp} --arg 0={heads} --arg 1={rows} --arg 2={keys}");
        folder
            .polyacc(&format!(
                "verify {options} --device emulator --report report.json"
            ))
            .succeeds();
        let method = match fp {
            "fast" => "with the online softmax",
            _ => "computing the scores 3 times",
        };
        folder
            .polyacc(&format!("explain {options}"))
            .succeeds()
            .prints(method);
        assert_eq!(folder.report().total("launches"), 1);
        folder
    }
}

#[test]
fn the_scores_stay_out_of_global_memory() {
    for (fp, products, most) in [("reorder", 4, 6.0), ("fast", 2, 3.0)] {
        let report = Attention {
            sizes: [8, 512, 512],
            fp,
            ..PLAIN
        }
        .run()
        .report();
        let passes = (32 * report.total("global_sectors")) as f64 / f64::from(4 * 8 * 512 * 64 * 2);
        assert!(passes <= most, "{fp}: {passes}");
        assert_eq!(report.total("mma_flops"), products * 2 * 8 * 512 * 512 * 64);
    }
}

#[test]
fn masks_and_ragged_sizes_are_right() {
    let ragged = Attention {
        sizes: [2, 150, 171],
        depth: 40,
        ..PLAIN
    };
    let forms = [
        Attention {
            mask: Mask::Bias,
            has_reciprocal: true,
            ..PLAIN
        },
        Attention {
            mask: Mask::Triangle,
            element: "bf16",
            ..PLAIN
        },
        Attention {
            mask: Mask::Window,
            ..ragged
        },
        Attention {
            has_static_shape: false,
            ..ragged
        },
    ];
    let all = ["reorder", "fast"]
        .into_iter()
        .flat_map(|fp| forms.map(|form| Attention { fp, ..form }));
    let single = Attention {
        element: "f32",
        fp: "fast",
        depth: 32,
        ..PLAIN
    };
    for_each(
        all.chain([single]).map(|form| (format!("{form:?}"), form)),
        |form| drop(form.run()),
    );
}
