//! Arrays that are views of the kernel's arguments.

use super::Printer;
use super::arguments::array_name;
use crate::case::joined;
use crate::element::Element;
use crate::program::Layout;

/// The type of a view of a dense array whose sizes are dynamic.
pub fn view_type(rank: usize, element: Element) -> String {
    let (sizes, strides) = ("?x".repeat(rank), "?, ".repeat(rank - 1));
    format!("memref<{sizes}{element}, strided<[{strides}1], offset: ?>>")
}

impl Printer<'_> {
    pub fn take_views(&mut self) {
        for (number, array) in self.program.arrays.iter().enumerate() {
            if !self.inventory.uses_array(number) {
                continue;
            }
            let (name, whole) = (array_name(number), self.dense_type(number));
            let (argument, all) = (format!("{name}_whole"), joined(0..array.rank, ", "));
            let view = match self.layout(number) {
                Layout::Window => self.window(&argument, array.rank, &whole),
                Layout::Collapsed => format!("collapse_shape {argument} [[{all}]] : {whole} into"),
                Layout::Expanded => {
                    let sizes = joined(&self.extents[number].sizes[0], ", ");
                    format!(
                        "expand_shape {argument} [[{all}]] output_shape [{sizes}] : {whole} into"
                    )
                }
                _ => continue,
            };
            self.line(format!(
                "{name} = memref.{view} {}",
                self.array_type(number)
            ));
        }
    }

    /// All but the first layer in each dimension.
    fn window(&mut self, argument: &str, rank: usize, whole: &str) -> String {
        let one = self.constant(1, Element::Index);
        let sizes = (0..rank).map(|dimension| {
            let size = self.dimension(argument, dimension, whole);
            self.arith("subi", &size, &one, Element::Index)
        });
        let (sizes, strides) = (joined(sizes, ", "), joined(vec![1; rank], ", "));
        let offsets = joined(vec![one; rank], ", ");
        format!("subview {argument}[{offsets}] [{sizes}] [{strides}] : {whole} to")
    }

    pub fn dimension(&mut self, name: &str, dimension: usize, memref: &str) -> String {
        let dimension = self.constant(dimension as i64, Element::Index);
        self.op(format!("memref.dim {name}, {dimension} : {memref}"))
    }
}
