//! A 512³ matrix product meets its targets on the emulator's counters, however it is spelled.

use crate::support::{Folder, for_each};

const SIZE: u64 = 512;
const ORDERS: [&str; 6] = ["ijk", "ikj", "jik", "jki", "kij", "kji"];

/// `C += A * B`.
#[derive(Clone, Copy, Debug)]
struct Product {
    element: &'static str,
    /// The loops, from the outermost.
    order: &'static str,
    /// Bits 0, 1 and 2 transpose `A`, `B` and `C`.
    transposed: u8,
    has_static_shape: bool,
}

impl Product {
    fn source(self) -> String {
        let Self { element, .. } = self;
        let (memref, bound) = match self.has_static_shape {
            true => (format!("memref<{SIZE}x{SIZE}x{element}>"), SIZE.to_string()),
            false => (format!("memref<?x?x{element}>"), "%n".to_owned()),
        };
        let access = |bit: u8, array, row, column| match self.transposed >> bit & 1 {
            0 => format!("%{array}[%{row}, %{column}] : {memref}"),
            _ => format!("%{array}[%{column}, %{row}] : {memref}"),
        };
        let [a, b, c] = [
            access(0, 'A', 'i', 'k'),
            access(1, 'B', 'k', 'j'),
            access(2, 'C', 'i', 'j'),
        ];
        let loops = String::from_iter(
            self.order
                .chars()
                .map(|index| format!("affine.for %{index} = 0 to {bound} {{\n")),
        );
        format!(
            "func.func @product(%n: index, %A: {memref}, %B: {memref}, %C: {memref}) {{
               {loops}
                 %a = affine.load {a}
                 %b = affine.load {b}
                 %c = affine.load {c}
                 %term = arith.mulf %a, %b : {element}
                 %sum = arith.addf %c, %term : {element}
                 affine.store %sum, {c}
               }} }} }}
               return
             }}"
        )
    }

    fn check(self) {
        let folder = Folder::new();
        folder.write("input.mlir", self.source());
        folder
            .polyacc(&format!(
                "verify input.mlir --arg 0={SIZE} --device emulator --report report.json"
            ))
            .succeeds();

        let report = folder.report();
        let total = |counter| report.total(counter) as f64;
        let flops = 2.0 * SIZE.pow(3) as f64;
        let traffic = 32.0 * total("global_sectors") / flops;
        let conflicts = total("shared_wavefronts") / total("shared_requests");
        let density = flops / (64.0 * total("instructions"));
        let figures = format!(
            "{self:?}: {traffic:.4} B/flop, {conflicts:.3} wavefronts/request, {density:.3} of peak"
        );
        println!("{figures}");
        let is_single = self.element == "f32";
        assert!(traffic <= if is_single { 0.08 } else { 0.16 }, "{figures}");
        assert!(
            total("shared_wavefronts") <= 1.1 * total("shared_requests"),
            "{figures}"
        );
        assert!(!is_single || density >= 0.65, "{figures}");
        assert!(is_single || total("mma_flops") >= 0.9 * flops, "{figures}");
        assert!(total("flops") <= 1.1 * flops, "{figures}");
    }
}

fn check_all(products: impl Iterator<Item = Product>) {
    for_each(
        products.map(|product| (format!("{product:?}"), product)),
        Product::check,
    );
}

/// Each transposition once, each order at least once, and both types with both kinds of shape.
#[test]
fn a_covering_sample_meets_the_targets() {
    check_all((0..8_u8).map(|transposed| Product {
        element: ["f32", "f64"][transposed.count_ones() as usize % 2],
        order: ORDERS[usize::from(transposed) % ORDERS.len()],
        transposed,
        has_static_shape: transposed & 2 != 0,
    }));
}

#[test]
#[ignore = "192 products take many minutes"]
fn every_spelling_meets_the_targets() {
    let mut products = Vec::new();
    for element in ["f32", "f64"] {
        for order in ORDERS {
            for transposed in 0..8 {
                products.extend([false, true].map(|has_static_shape| Product {
                    element,
                    order,
                    transposed,
                    has_static_shape,
                }));
            }
        }
    }
    check_all(products.into_iter());
}
