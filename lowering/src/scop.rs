//! Between a `polyacc.scop` and the polyhedral model.

use polyacc_dialects::ir::shape;
use polyacc_dialects::prelude::*;
use polyacc_polyhedral::isl::{Map, Schedule, Set};
use polyacc_polyhedral::{Access, AccessKind, Array, ArrayId, Scop, Statement, Storage};

/// A `polyacc.scop`, with the IR that each part of its model stands for.
pub(crate) struct Model<'c> {
    pub op: Op<'c>,
    pub scop: Scop,
    pub schedule: Option<Schedule>,
    pub parameters: Vec<Value<'c>>,
    pub arrays: Vec<Buffer<'c>>,
    pub statements: Vec<Op<'c>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Buffer<'c> {
    pub element: Type<'c>,
    /// A temporary has none.
    pub host: Option<Value<'c>>,
}

impl<'c> Model<'c> {
    /// Reports what is wrong with a model that was written or edited by hand.
    pub fn read(op: Op<'c>) -> Result<Self, Failed> {
        let (mut parameters, mut arrays, mut buffers, mut bodies) =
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
                "polyacc.stmt" => bodies.push(part),
                other => return Err(part.error(format!("`{other}` is no part of a SCoP's model"))),
            }
        }
        let statements = bodies
            .iter()
            .map(|&body| statement(body, &arrays, &buffers));
        let statements = statements.collect::<Result<_, _>>()?;
        let context = parsed(op, "context_set", Set::parse)?;
        let source_order = parsed(op, "source_order", Schedule::parse)?;
        let scop = Scop::new(
            parameters.len() as u32,
            context,
            arrays,
            statements,
            source_order,
        );
        let schedule = op
            .has_attr("schedule")
            .then(|| parsed(op, "schedule", Schedule::parse));
        Ok(Self {
            op,
            scop: scop.map_err(|error| op.error(error))?,
            schedule: schedule.transpose()?,
            parameters,
            arrays: buffers,
            statements: bodies,
        })
    }

    /// Points the accesses to the temporaries that `rewritten` has gained, and declares those.
    pub fn redirect_accesses(&self, context: &'c Context, rewritten: &Scop) -> Result<(), Failed> {
        let mut declared = Vec::from_iter(0..self.arrays.len());
        for (&body, statement) in self.statements.iter().zip(rewritten.statements()) {
            for (op, access) in accesses(body).into_iter().zip(&statement.accesses) {
                let ArrayId(id) = access.array;
                if id < self.arrays.len() {
                    continue;
                }
                let builder = Builder::before(context, self.statements[0]).at(op.location());
                let relation = access.function.to_text().map_err(|error| op.error(error))?;
                op.set_attr("relation", builder.string_attr(&relation));
                if !declared.contains(&id) {
                    declared.push(id);
                    let array = &rewritten.arrays()[id];
                    builder.temporary(&array.name, array.rank as usize, accessed_type(op));
                }
            }
        }
        Ok(())
    }
}

/// A statement's reads and writes, in the order of [`Statement::accesses`].
pub(crate) fn accesses(statement: Op) -> Vec<Op> {
    let is_access = |op: &Op| op.is("polyacc.read") || op.is("polyacc.write");
    statement.walk().into_iter().filter(is_access).collect()
}

fn accessed_type(access: Op) -> Type {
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

fn parsed<T>(
    op: Op,
    name: &str,
    parse: fn(&str) -> polyacc_polyhedral::isl::Result<T>,
) -> Result<T, Failed> {
    parse(text(op, name)?).map_err(|error| op.error(error))
}

/// The size of an element in memory, if a kernel can hold one.
pub(crate) fn element_bytes(element: Type) -> Option<u32> {
    match element.to_string().as_str() {
        "i1" | "i8" => Some(1),
        "i16" | "f16" | "bf16" => Some(2),
        "i32" | "f32" => Some(4),
        "i64" | "f64" | "index" => Some(8),
        _ => None,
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
    Ok((
        Array {
            name,
            rank,
            element_bytes,
            storage,
        },
        Buffer { element, host },
    ))
}

fn statement(body: Op, arrays: &[Array], buffers: &[Buffer]) -> Result<Statement, Failed> {
    let access = |op: Op| {
        let function = parsed(op, "relation", Map::parse)?;
        let name = function
            .range_name()
            .map_err(|error| op.error(error))?
            .unwrap_or_default();
        let position = arrays.iter().position(|array| array.name == name);
        let position = position.filter(|&position| buffers[position].element == accessed_type(op));
        let array =
            position.ok_or_else(|| op.error(format!("there is no array `{name}` of this type")))?;
        let kind = match op.name() {
            "polyacc.read" => AccessKind::Read,
            _ if op.parent() == Some(body) => AccessKind::MustWrite,
            _ => AccessKind::MayWrite,
        };
        Ok(Access {
            array: ArrayId(array),
            kind,
            function,
        })
    };
    let references = accesses(body);
    let contents = &body.walk()[1..];
    let harmless = |op: &Op| references.contains(op) || op.is_pure() && op.blocks().is_empty();
    let statement = Statement {
        name: text(body, "name")?.to_owned(),
        domain: parsed(body, "domain", Set::parse)?,
        accesses: references
            .iter()
            .map(|&op| access(op))
            .collect::<Result<_, _>>()?,
        operations: contents.len() as u32,
        speculatable: contents.iter().all(harmless),
    };
    if statement.depth().ok() != Some(body.body().arguments().len() as u32) {
        return Err(body.error("expected one block argument for each dimension of the domain"));
    }
    Ok(statement)
}
