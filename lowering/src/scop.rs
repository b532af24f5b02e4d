//! Reads a `polyacc.scop` into the polyhedral model.

mod mix;
pub(crate) mod products;
mod scalar;
mod texts;

pub(crate) use texts::Texts;

use crate::operations::is_speculatable;
use crate::options::FloatMode;
use crate::reduce::atomic_operation;
use crate::views;
use polyacc_dialects::ir::{FilePosition, file_position, shape};
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl::{Map, Schedule, Set};
use polyacc_polyhedral::tree::{Node, TreeError};
use polyacc_polyhedral::{
    Access, AccessKind, Array, ArrayId, Assumption, Kill, Operator, Parts, Precision, Scop,
    Statement, Storage,
};

/// A `polyacc.scop`, with the IR that each part of its model stands for.
pub(crate) struct Model<'c> {
    pub op: Op<'c>,
    pub scop: Scop,
    pub schedule: Option<Schedule>,
    pub parameters: Vec<Value<'c>>,
    pub arrays: Vec<Buffer<'c>>,
    pub statements: Vec<Op<'c>>,
    /// Its `polyacc.assume` operations, which the polyhedral model cannot express.
    pub conditions: Vec<Op<'c>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Buffer<'c> {
    pub element: Type<'c>,
    /// A temporary has none.
    pub host: Option<Value<'c>>,
}

impl<'c> Model<'c> {
    /// Reports what is wrong with a model that was written or edited by hand.
    pub fn read(op: Op<'c>, fp: FloatMode) -> Result<Self, Failed> {
        Self::read_among(op, fp, &Texts::default())
    }

    /// The same, for one of many.
    pub fn read_among(op: Op<'c>, fp: FloatMode, texts: &Texts) -> Result<Self, Failed> {
        let (mut parameters, mut arrays, mut buffers) = (vec![], vec![], vec![]);
        let (mut bodies, mut births, mut assumptions, mut conditions) =
            (vec![], vec![], vec![], vec![]);
        for part in op.body().ops() {
            match part.name() {
                "polyacc.param" if text(part, "name")? == format!("p{}", parameters.len()) => {
                    parameters.push(part.operand(0));
                }
                "polyacc.param" => {
                    return Err(part.error(format!("expected the name `p{}`", parameters.len())));
                }
                "polyacc.array" | "polyacc.temporary" => {
                    let (array, buffer) = array(part)?;
                    arrays.push(array);
                    buffers.push(buffer);
                }
                "polyacc.forbid" => assumptions.push(Assumption {
                    forbidden: texts.parse(part, "set", Set::parse)?,
                    reason: text(part, "reason")?.to_owned(),
                }),
                "polyacc.assume" => conditions.push(part),
                "polyacc.kill" => births.push(part),
                "polyacc.stmt" => bodies.push(part),
                other => return Err(part.error(format!("`{other}` is no part of a SCoP's model"))),
            }
        }
        let statements = bodies
            .iter()
            .map(|&body| statement(body, &arrays, &buffers, fp, texts));
        let kills = births.into_iter().map(|birth| {
            let array = array_named(birth, &arrays, text(birth, "array")?)?;
            Ok(Kill {
                domain: texts.parse(birth, "domain", Set::parse)?,
                array,
            })
        });
        let parts = Parts {
            context: texts.parse(op, "context_set", Set::parse)?,
            source_order: texts.parse(op, "source_order", Schedule::parse)?,
            statements: statements.collect::<Result<_, _>>()?,
            kills: kills.collect::<Result<_, _>>()?,
            assumptions,
            arrays,
        };
        let schedule = op
            .has_attr("schedule")
            .then(|| texts.parse(op, "schedule", Schedule::parse));
        Ok(Self {
            op,
            scop: Scop::new(parameters.len() as u32, parts).map_err(|error| op.error(error))?,
            schedule: schedule.transpose()?,
            parameters,
            arrays: buffers,
            statements: bodies,
            conditions,
        })
    }
}

impl Model<'_> {
    /// The root of the tree that orders its instances.
    pub fn tree(&self) -> Result<Node, TreeError> {
        let schedule = self.schedule.as_ref().unwrap_or(&self.scop.source_order);
        Node::root_of(&self.scop.restricted(schedule)?)
    }

    /// An array as its user knows it.
    pub fn describe(&self, array: ArrayId) -> String {
        let noun = match self.scop.arrays[array.0].rank {
            0 => "scalar",
            _ => "array",
        };
        let host = self.arrays[array.0].host;
        host.map_or_else(|| "a temporary".into(), |host| describe(host, noun))
    }
}

/// The name of the function that `op` is in.
pub(crate) fn function_of(op: Op<'_>) -> &str {
    op.ancestors()
        .find_map(|op| op.string("sym_name"))
        .unwrap_or_default()
}

/// A value as its user knows it. `noun` is what it is called if it is no argument.
pub(crate) fn describe(mut value: Value, noun: &str) -> String {
    while let Some(cast) = value.defining_op().filter(|op| {
        matches!(
            op.name(),
            "arith.index_cast" | "memref.cast" | crate::parts::VIEW
        )
    }) {
        value = cast.operand(0);
    }
    let size = value.defining_op().filter(|op| op.is("memref.dim"));
    if let Some((op, dimension)) = size.and_then(|op| Some((op, op.operand(1).as_constant()?))) {
        return format!("size {dimension} of {}", describe(op.operand(0), "array"));
    }
    let buffer = views::owner(value);
    if buffer != views::root(value) {
        return format!("a view of {}", describe(buffer, noun));
    }
    let block = value.block().filter(|_| value.defining_op().is_none());
    let position = block.and_then(|block| {
        block
            .arguments()
            .iter()
            .position(|&argument| argument == value)
    });
    match (
        value.defining_op().or(block.and_then(Block::parent)),
        position,
    ) {
        (Some(owner), Some(_)) if crate::attempts::is_attempt(owner) => {
            polyacc_dialects::ir::location_name(value.location())
                .map_or(format!("an unnamed {noun}"), |name| {
                    format!("`{}`", name.escape_debug())
                })
        }
        (Some(owner), Some(position)) if owner.is("func.func") => format!("argument {position}"),
        (Some(op), _) => format!("the {noun} at {}", place(op.location())),
        (None, _) => format!("a {noun}"),
    }
}

/// `file:line:col`, or as much of it as is known.
pub(crate) fn place(location: Location) -> String {
    match file_position(location) {
        Some(FilePosition {
            file: Some(file),
            line,
            column,
        }) => format!("{file}:{line}:{column}"),
        Some(FilePosition { line, .. }) => format!("line {line}"),
        None => "an unknown place".into(),
    }
}

/// A statement's reads and writes, in the order of [`Statement::accesses`].
pub(crate) fn accesses(statement: Op) -> Vec<Op> {
    let is_access = |op: &Op| op.is("polyacc.read") || op.is("polyacc.write");
    statement.walk().into_iter().filter(is_access).collect()
}

/// The operands that are an access's data-dependent subscripts.
pub(crate) fn subscripts(access: Op) -> Vec<Value> {
    access
        .operands()
        .split_off(usize::from(access.is("polyacc.write")))
}

/// The dimension of each of its [`subscripts`].
pub(crate) fn indirect_dimensions(access: Op) -> Vec<u32> {
    let dimensions = access.integers("indirect").unwrap_or_default().into_iter();
    dimensions
        .map(|dimension| u32::try_from(dimension).unwrap_or(u32::MAX))
        .collect()
}

pub(crate) fn accessed_type(access: Op) -> Type {
    access
        .results()
        .into_iter()
        .chain(access.operands())
        .next()
        .expect("one value")
        .ty()
}

fn text<'c>(op: Op<'c>, name: &str) -> Result<&'c str, Failed> {
    op.string(name)
        .ok_or_else(|| op.error(format!("`{name}` is not UTF-8 text")))
}

/// The size of an element in memory, if a kernel can hold one.
pub(crate) fn element_bytes(element: Type) -> Option<u32> {
    match element.to_string().as_str() {
        "i1" | "i8" => Some(1),
        "i16" | "f16" | "bf16" => Some(2),
        "i32" | "f32" => Some(4),
        "i64" | "f64" | "index" => Some(8),
        // Wider ones may be loaded as vectors, which would pack them.
        _ => crate::operations::width(element)
            .filter(|&width| width < 16)
            .map(|width| width.div_ceil(8)),
    }
}

fn array(op: Op) -> Result<(Array, Buffer), Failed> {
    let host = op.operands().first().copied();
    let (element, rank, storage) = match host.and_then(|host| MemRefType::try_from(host.ty()).ok())
    {
        Some(ty) => {
            let storage = if op.has_attr("dead_after") {
                Storage::DeadAfter
            } else {
                Storage::Live
            };
            (
                Some(ty.element()),
                shape(ty.into()).map(|dims| dims.len() as i64),
                storage,
            )
        }
        None => (
            op.type_attr("element_type"),
            op.integer("rank"),
            Storage::Temporary,
        ),
    };
    let rank = rank.and_then(|rank| u32::try_from(rank).ok());
    let (Some(element), Some(element_bytes), Some(rank)) =
        (element, element.and_then(element_bytes), rank)
    else {
        return Err(op.error("a kernel cannot hold an array of this type"));
    };
    let name = text(op, "name")?.to_owned();
    let cells = u32::try_from(op.integer("cells").unwrap_or(0))
        .ok()
        .filter(|&cells| cells <= rank);
    let cells = cells.ok_or_else(|| op.error("`cells` is not between 0 and the rank"))?;
    Ok((
        Array {
            name,
            rank,
            element_bytes,
            storage,
            cells,
        },
        Buffer { element, host },
    ))
}

fn array_named(user: Op, arrays: &[Array], name: &str) -> Result<ArrayId, Failed> {
    let position = arrays.iter().position(|array| array.name == name);
    position
        .map(ArrayId)
        .ok_or_else(|| user.error(format!("there is no array `{name}`")))
}

fn access(
    op: Op,
    arrays: &[Array],
    buffers: &[Buffer],
    fp: FloatMode,
    texts: &Texts,
) -> Result<Access, Failed> {
    let (function, ty) = (texts.parse(op, "relation", Map::parse)?, accessed_type(op));
    let name = function
        .range_name()
        .map_err(|error| op.error(error))?
        .unwrap_or_default();
    let array = array_named(op, arrays, &name)?;
    if buffers[array.0].element != ty {
        return Err(op.error(format!("the elements of `{name}` have another type")));
    }
    let indirect = indirect_dimensions(op);
    let always = op.parent().is_some_and(|parent| parent.is("polyacc.stmt"));
    let kind = match op.name() {
        "polyacc.read" => AccessKind::Read,
        _ if always && indirect.is_empty() => AccessKind::MustWrite,
        _ => AccessKind::MayWrite,
    };
    let reduction = op.string("reduction").map(|name| {
        let usable =
            |&operator: &Operator| indirect.is_empty() || atomic_operation(operator, ty).is_some();
        Operator::named(name)
            .filter(usable)
            .ok_or_else(|| op.error(format!("`{name}` is no reduction of this access")))
    });
    let reduction = reduction
        .transpose()?
        .filter(|_| fp != FloatMode::Strict || !ty.is_float());
    Ok(Access {
        array,
        kind,
        function,
        indirect,
        reduction,
    })
}

/// Whether `op` may run on arbitrary values.
pub(crate) fn is_harmless(op: Op) -> bool {
    match op.name() {
        "polyacc.read" => subscripts(op).is_empty(),
        "polyacc.write" => {
            subscripts(op).is_empty() && op.parent().is_some_and(|parent| parent.is("polyacc.stmt"))
        }
        // What is in it is judged on its own.
        "scf.if" | "scf.yield" => true,
        _ => is_speculatable(op),
    }
}

fn statement(
    body: Op,
    arrays: &[Array],
    buffers: &[Buffer],
    fp: FloatMode,
    texts: &Texts,
) -> Result<Statement, Failed> {
    let contents = &body.walk()[1..];
    let statement = Statement {
        name: text(body, "name")?.to_owned(),
        domain: texts.parse(body, "domain", Set::parse)?,
        accesses: accesses(body)
            .into_iter()
            .map(|op| access(op, arrays, buffers, fp, texts))
            .collect::<Result<_, _>>()?,
        operations: contents.len() as u32,
        mix: mix::mix(body),
        speculatable: contents.iter().copied().all(is_harmless),
        asserts: contents.iter().any(|op| op.is("cf.assert")),
        products: products::sum_of_products(body).filter(|own| match own.precision {
            Precision::Byte => true,
            Precision::Single => fp == FloatMode::Fast,
            _ => fp != FloatMode::Strict,
        }),
        value: (fp == FloatMode::Fast)
            .then(|| scalar::written(body))
            .flatten(),
        updates: crate::schedule::updates(body, fp),
    };
    if statement.depth().ok() != Some(body.body().arguments().len() as u32) {
        return Err(body.error("expected one block argument for each dimension of the domain"));
    }
    Ok(statement)
}
