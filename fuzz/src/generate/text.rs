//! What the families that write MLIR as text share. Their programs are not shrunk.

use polyacc_lowering::Arch;

use crate::case::{Argument, Buffer, Settings, View};
use crate::element::Element;
use crate::random::Random;

#[derive(Default)]
pub struct Code {
    pub text: String,
    /// What stands for each type in a line, such as `$T`.
    types: Vec<(&'static str, String)>,
    values: usize,
}

impl Code {
    /// A type may mention those after it.
    pub fn new(types: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        Self {
            types: types.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        let expand = |line: String, (name, ty): &(&str, String)| line.replace(name, ty);
        self.text += &format!(
            "  {}\n",
            self.types.iter().fold(line.as_ref().into(), expand)
        );
    }

    pub fn fresh(&mut self) -> String {
        self.values += 1;
        format!("%v{}", self.values)
    }

    /// Returns the name of its result.
    pub fn op(&mut self, text: impl AsRef<str>) -> String {
        let name = self.fresh();
        self.line(format!("{name} = {}", text.as_ref()));
        name
    }

    /// Starts `@kernel`, with the indices `%c0` to `%c3`.
    pub fn open_kernel(&mut self, arguments: &str) {
        self.line(format!("func.func @kernel({arguments}) {{"));
        (0..4)
            .for_each(|number| self.line(format!("%c{number} = arith.constant {number} : index")));
    }

    pub fn close_kernel(mut self) -> String {
        self.line("return\n}");
        self.text
    }
}

/// All of a buffer's first elements, in row-major order.
pub fn dense(buffer: usize, sizes: &[i64]) -> Argument {
    let strides = (1..=sizes.len()).map(|inner| sizes[inner..].iter().product());
    Argument::Memref(View {
        buffer,
        start: 0,
        offset: 0,
        sizes: sizes.into(),
        strides: strides.collect(),
    })
}

/// Of numbers whose sums and products are exact.
pub fn small_numbers(element: Element, length: i64) -> Buffer {
    Buffer {
        element,
        length: length as usize,
        values: Some(-4..=4),
    }
}

pub fn settings(random: &mut Random) -> Settings {
    let options = match random.percent(15) {
        true => vec!["target=cpu".into()],
        false => super::scrambled(random),
    };
    Settings {
        arch: Arch::new(random.pick(&[80, 90])).expect("these are supported"),
        options,
        ..Settings::default()
    }
}
