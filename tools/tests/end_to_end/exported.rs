//! Writes networks in linalg, as exporters do: an operation for each step, and one fill for each shape.

use std::collections::BTreeMap;

#[derive(Clone)]
struct Tensor {
    name: String,
    shape: Vec<i64>,
}

impl Tensor {
    fn ty(&self) -> String {
        let sizes = String::from_iter(self.shape.iter().map(|size| format!("{size}x")));
        format!("tensor<{sizes}f32>")
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

#[derive(Default)]
struct Function {
    arguments: Vec<Tensor>,
    lines: Vec<String>,
    /// By their type, and what they are filled with.
    outputs: BTreeMap<(Vec<i64>, Option<&'static str>), Tensor>,
}

impl Function {
    fn argument(&mut self, shape: &[i64]) -> Tensor {
        let (name, shape) = (format!("%a{}", self.arguments.len()), shape.to_vec());
        self.arguments.push(Tensor { name, shape });
        self.arguments[self.arguments.len() - 1].clone()
    }

    /// In `text`, `$T` stands for the result's type.
    fn op(&mut self, shape: &[i64], text: String) -> Tensor {
        let (name, shape) = (format!("%v{}", self.lines.len()), shape.to_vec());
        let result = Tensor { name, shape };
        let text = text.replace("$T", &result.ty());
        self.lines.push(format!("  {} = {text}", result.name));
        result
    }

    fn output(&mut self, shape: &[i64], fill: Option<&'static str>) -> String {
        let key = (shape.to_vec(), fill);
        if !self.outputs.contains_key(&key) {
            let text = match fill {
                Some(value) => format!(
                    "linalg.fill ins({value} : f32) {} -> $T",
                    self.output(shape, None)
                ),
                None => "tensor.empty() : $T".into(),
            };
            let output = self.op(shape, text);
            self.outputs.insert(key.clone(), output);
        }
        format!("outs({} : $T)", self.outputs[&key].name)
    }

    fn operands(
        &mut self,
        inputs: &[&Tensor],
        shape: &[i64],
        fill: Option<&'static str>,
    ) -> String {
        let names = list(inputs.iter().map(|input| &input.name));
        let types = list(inputs.iter().map(|input| input.ty()));
        format!("ins({names} : {types}) {}", self.output(shape, fill))
    }

    fn named(
        &mut self,
        name: &str,
        inputs: &[&Tensor],
        shape: &[i64],
        fill: &'static str,
    ) -> Tensor {
        let operands = self.operands(inputs, shape, Some(fill));
        self.op(shape, format!("linalg.{name} {operands} -> $T"))
    }

    /// `body` makes `%r` of `%x0`, `%x1` and so on, and of `%out`. A size of 1 is broadcast, or reduced to.
    fn generic(
        &mut self,
        inputs: &[&Tensor],
        shape: &[i64],
        fill: Option<&'static str>,
        body: &str,
    ) -> Tensor {
        let loops = if fill.is_some() {
            &inputs[0].shape
        } else {
            shape
        };
        let dims = list((0..loops.len()).map(|dim| format!("d{dim}")));
        let map = |own: &[i64]| {
            let subscript = |(dim, &size): (usize, &i64)| match size == loops[dim] {
                true => format!("d{dim}"),
                false => "0".into(),
            };
            let subscripts = list((loops.len() - own.len()..).zip(own).map(subscript));
            format!("affine_map<({dims}) -> ({subscripts})>")
        };
        let maps = list(
            inputs
                .iter()
                .map(|input| map(&input.shape))
                .chain([map(shape)]),
        );
        let kind = |(one, other)| {
            if one == other {
                "\"parallel\""
            } else {
                "\"reduction\""
            }
        };
        let kinds = list(loops.iter().zip(shape).map(kind));
        let arguments = String::from_iter((0..inputs.len()).map(|at| format!("%x{at}: f32, ")));
        let operands = self.operands(inputs, shape, fill);
        let head = format!("{{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {operands}");
        let block = format!("^bb0({arguments}%out: f32):\n    {body}\n    linalg.yield %r : f32");
        self.op(
            shape,
            format!("linalg.generic {head} {{\n  {block}\n  }} -> $T"),
        )
    }

    fn map(&mut self, inputs: &[&Tensor], body: &str) -> Tensor {
        self.generic(inputs, &inputs[0].shape, None, body)
    }

    fn binary(&mut self, name: &str, left: &Tensor, right: &Tensor) -> Tensor {
        self.map(&[left, right], &format!("%r = arith.{name} %x0, %x1 : f32"))
    }

    /// Along its last `dims` dimensions.
    fn reduce(&mut self, name: &str, x: &Tensor, dims: usize, start: &'static str) -> Tensor {
        let shape = [&x.shape[..x.shape.len() - dims], &vec![1; dims]].concat();
        self.generic(
            &[x],
            &shape,
            Some(start),
            &format!("%r = arith.{name} %x0, %out : f32"),
        )
    }

    fn mean(&mut self, x: &Tensor, dims: usize) -> Tensor {
        let count: i64 = x.shape.iter().rev().take(dims).product();
        let sum = self.reduce("addf", x, dims, "%zero");
        self.map(
            &[&sum],
            &format!("%n = arith.constant {count}.0 : f32 %r = arith.divf %x0, %n : f32"),
        )
    }

    fn transpose(&mut self, x: &Tensor, order: &[usize]) -> Tensor {
        let shape = Vec::from_iter(order.iter().map(|&dim| x.shape[dim]));
        let operands = self.operands(&[x], &shape, None);
        self.op(
            &shape,
            format!("linalg.transpose {operands} permutation = {order:?}"),
        )
    }

    fn reshape(&mut self, x: &Tensor, groups: &str, shape: &[i64]) -> Tensor {
        let (name, sizes) = match shape.len() < x.shape.len() {
            true => ("collapse", String::new()),
            false => ("expand", format!("output_shape {shape:?}")),
        };
        self.op(
            shape,
            format!(
                "tensor.{name}_shape {} {groups} {sizes} : {} into $T",
                x.name,
                x.ty()
            ),
        )
    }

    fn linear(&mut self, x: &Tensor, features: i64) -> Tensor {
        let (weights, bias) = (
            self.argument(&[features, x.shape[1]]),
            self.argument(&[features]),
        );
        let weights = self.transpose(&weights, &[1, 0]);
        let product = self.named("matmul", &[x, &weights], &[x.shape[0], features], "%zero");
        self.binary("addf", &product, &bias)
    }

    fn add_and_normalise(&mut self, x: &Tensor, residual: &Tensor) -> Tensor {
        let x = self.binary("addf", x, residual);
        let mean = self.mean(&x, 1);
        let centred = self.binary("subf", &x, &mean);
        let squares = self.binary("mulf", &centred, &centred);
        let variance = self.mean(&squares, 1);
        let factor = self.map(
            &[&variance],
            "%v = arith.addf %x0, %tiny : f32 %r = math.rsqrt %v : f32",
        );
        let [scale, shift] = [(); 2].map(|()| self.argument(&x.shape[1..]));
        let x = self.binary("mulf", &centred, &factor);
        let x = self.binary("mulf", &x, &scale);
        self.binary("addf", &x, &shift)
    }

    fn encoder(&mut self, x: &Tensor, mask: &Tensor, heads: i64) -> Tensor {
        let (length, features) = (x.shape[0], x.shape[1]);
        let [queries, keys, values] = [[1, 0, 2], [1, 2, 0], [1, 0, 2]].map(|order| {
            let all = self.linear(x, features);
            let split = self.reshape(&all, "[[0], [1, 2]]", &[length, heads, features / heads]);
            self.transpose(&split, &order)
        });
        let scores = self.named(
            "batch_matmul",
            &[&queries, &keys],
            &[heads, length, length],
            "%zero",
        );
        let scores = self.map(
            &[&scores],
            "%n = arith.constant 8.0 : f32 %r = arith.divf %x0, %n : f32",
        );
        let scores = self.binary("addf", &scores, mask);
        let largest = self.reduce("maximumf", &scores, 1, "%least");
        let scores = self.binary("subf", &scores, &largest);
        let powers = self.map(&[&scores], "%r = math.exp %x0 : f32");
        let total = self.reduce("addf", &powers, 1, "%zero");
        let shares = self.binary("divf", &powers, &total);
        let mixed = self.named("batch_matmul", &[&shares, &values], &values.shape, "%zero");
        let mixed = self.transpose(&mixed, &[1, 0, 2]);
        let mixed = self.reshape(&mixed, "[[0], [1, 2]]", &x.shape);
        let attended = self.linear(&mixed, features);
        let x = self.add_and_normalise(&attended, x);
        let wide = self.linear(&x, 4 * features);
        let wide = self.map(
            &[&wide],
            "%e = math.erf %x0 : f32 %r = math.fma %e, %x0, %x0 : f32",
        );
        let narrow = self.linear(&wide, features);
        self.add_and_normalise(&narrow, &x)
    }

    fn window(
        &mut self,
        name: &str,
        [x, window]: [&Tensor; 2],
        channels: i64,
        stride: i64,
        start: &'static str,
    ) -> Tensor {
        let (margin, mut x) = (window.shape[window.shape.len() - 1] / 2, x.clone());
        let side = (x.shape[2] - 1) / stride + 1;
        if margin > 0 {
            let (margins, padded) = ([0, 0, margin, margin], x.shape[2] + 2 * margin);
            let block = format!(
                "^bb0(%i: index, %j: index, %k: index, %l: index): tensor.yield {start} : f32"
            );
            let text = format!(
                "tensor.pad {} low{margins:?} high{margins:?} {{ {block} }} : {} to $T",
                x.name,
                x.ty()
            );
            x = self.op(&[x.shape[0], x.shape[1], padded, padded], text);
        }
        let name = format!(
            "{name} {{dilations = dense<1> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>}}"
        );
        self.named(
            &name,
            &[&x, window],
            &[x.shape[0], channels, side, side],
            start,
        )
    }

    fn convolve(&mut self, x: &Tensor, channels: i64, size: i64, stride: i64) -> Tensor {
        let filters = self.argument(&[channels, x.shape[1], size, size]);
        let x = self.window(
            "conv_2d_nchw_fchw",
            [x, &filters],
            channels,
            stride,
            "%zero",
        );
        let [scale, shift] = [(); 2].map(|()| self.argument(&[channels, 1, 1]));
        self.map(
            &[&x, &scale, &shift],
            "%p = arith.mulf %x0, %x1 : f32 %r = arith.addf %p, %x2 : f32",
        )
    }

    fn relu(&mut self, x: &Tensor) -> Tensor {
        self.map(
            &[x],
            "%c = arith.cmpf ugt, %x0, %zero : f32 %r = arith.select %c, %x0, %zero : f32",
        )
    }

    fn bottleneck(&mut self, x: &Tensor, channels: i64, stride: i64) -> Tensor {
        let y = self.convolve(x, channels, 1, 1);
        let y = self.relu(&y);
        let y = self.convolve(&y, channels, 3, stride);
        let y = self.relu(&y);
        let y = self.convolve(&y, 4 * channels, 1, 1);
        let x = match x.shape == y.shape {
            true => x.clone(),
            false => self.convolve(x, 4 * channels, 1, stride),
        };
        let sum = self.binary("addf", &y, &x);
        self.relu(&sum)
    }

    fn text(&self, result: &Tensor) -> String {
        let arguments = list(
            self.arguments
                .iter()
                .map(|own| format!("{}: {}", own.name, own.ty())),
        );
        let (lines, name, ty) = (self.lines.join("\n"), &result.name, result.ty());
        format!(
            "func.func @forward({arguments}) -> {ty} {{
  %zero = arith.constant 0.0 : f32
  %tiny = arith.constant 1.0e-5 : f32
  %least = arith.constant 0xFF800000 : f32
{lines}
  return {name} : {ty}
}}\n"
        )
    }
}

/// BERT-base has 12 layers of 768 features.
pub fn bert(layers: usize, length: i64, features: i64) -> String {
    let mut f = Function::default();
    let (x, mask) = (f.argument(&[length, features]), f.argument(&[length]));
    let result = (0..layers).fold(x, |x, _| f.encoder(&x, &mask, features / 64));
    f.text(&result)
}

/// ResNet-50 has `[3, 4, 6, 3]` blocks, and starts with a side of 224 and 64 channels.
pub fn resnet(blocks: &[usize], side: i64, channels: i64) -> String {
    let mut f = Function::default();
    let image = f.argument(&[1, 3, side, side]);
    let x = f.convolve(&image, channels, 7, 2);
    let (x, window) = (f.relu(&x), f.op(&[3, 3], "tensor.empty() : $T".into()));
    let mut x = f.window("pooling_nchw_max", [&x, &window], channels, 2, "%least");
    for (stage, &count) in blocks.iter().enumerate() {
        for block in 0..count {
            x = f.bottleneck(
                &x,
                channels << stage,
                if stage > 0 && block == 0 { 2 } else { 1 },
            );
        }
    }
    let means = f.mean(&x, 2);
    let means = f.reshape(&means, "[[0], [1, 2, 3]]", &x.shape[..2]);
    let classes = f.linear(&means, 1000);
    f.text(&classes)
}

/// Layers of a product, a bias and a ReLU.
pub fn perceptron(layers: usize, features: i64) -> String {
    let mut f = Function::default();
    let x = f.argument(&[features, features]);
    let result = (0..layers).fold(x, |x, _| {
        let y = f.linear(&x, features);
        f.relu(&y)
    });
    f.text(&result)
}
