//! Reads PTX text into a syntax tree. Nothing here knows what an instruction means.

mod lexer;
mod parser;
mod types;

pub use parser::{parse, parse_header};
pub use types::Type;

use std::fmt;

/// Why a module cannot be loaded.
#[derive(Debug)]
pub struct Error {
    pub line: u32,
    pub message: String,
}

impl Error {
    pub fn new(line: u32, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { line, message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PTX line {}: {}", self.line, self.message)
    }
}

/// What a module asks of the driver and the card.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub version: (u32, u32),
    /// `NN` of `sm_NN`.
    pub target: u32,
    /// A target such as `sm_90a` runs on that card alone.
    pub exact_target: bool,
}

pub struct Module<'s> {
    pub header: Header,
    pub variables: Vec<Variable<'s>>,
    /// Definitions only; prototypes are dropped.
    pub functions: Vec<Function<'s>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Global,
    Const,
    Shared,
    Local,
    Param,
}

pub struct Variable<'s> {
    pub line: u32,
    pub name: &'s str,
    pub space: StateSpace,
    pub element: Type,
    pub align: usize,
    /// In bytes; `None` for an array of open size.
    pub size: Option<usize>,
    pub initializer: Vec<Initial<'s>>,
}

/// One element of an initializer.
pub enum Initial<'s> {
    Literal(Literal),
    /// The address of a variable, or with `mask` one byte of it.
    Address {
        name: &'s str,
        offset: i64,
        mask: u64,
    },
}

pub struct Function<'s> {
    pub line: u32,
    pub name: &'s str,
    pub is_kernel: bool,
    pub results: Vec<Variable<'s>>,
    pub parameters: Vec<Variable<'s>>,
    /// `.maxntid`
    pub max_block: Option<[u32; 3]>,
    /// `.reqntid`
    pub required_block: Option<[u32; 3]>,
    /// `.minnctapersm`
    pub min_blocks: Option<u32>,
    /// `.maxnreg`
    pub max_registers: Option<u32>,
    pub body: Vec<Statement<'s>>,
}

pub enum Statement<'s> {
    Scope(Vec<Statement<'s>>),
    /// `name`, or with a count the family `name0`, `name1`, ...
    Registers {
        name: &'s str,
        count: Option<u64>,
        ty: Type,
    },
    Variable(Variable<'s>),
    Label(&'s str),
    BranchTargets(&'s str, Vec<&'s str>),
    Instruction(Instruction<'s>),
}

pub struct Instruction<'s> {
    pub line: u32,
    pub guard: Option<Operand<'s>>,
    /// With its modifiers: `ld.global.f32`.
    pub opcode: &'s str,
    pub operands: Vec<Operand<'s>>,
}

pub enum Operand<'s> {
    /// A register, variable, label or function, and what is added to it.
    Name(&'s str, i64),
    /// `!p`
    Not(&'s str),
    Literal(Literal),
    /// `[a]`
    Address(Box<Operand<'s>>),
    /// `{a, b}`, or `(a, b)` in a call. A tensor's `[map, {x, y}]` is read as `{[map], {x, y}}`.
    List(Vec<Operand<'s>>),
    /// `a|p`
    Pair(&'s str, &'s str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Integer(u64),
    F32(u32),
    F64(u64),
}

impl Literal {
    /// The literal's bits where a value of type `ty` is expected.
    pub fn bits(self, ty: Type) -> u64 {
        use crate::float::Format::{F32, F64};
        match (self, ty) {
            (Self::Integer(value), Type::Predicate) => (value != 0).into(),
            (Self::Integer(value), Type::Float(F32)) => (value as i64 as f32).to_bits().into(),
            (Self::Integer(value), Type::Float(F64)) => (value as i64 as f64).to_bits(),
            (Self::F32(bits), Type::Float(F64)) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::F64(bits), Type::Float(format)) if format != F64 => {
                format.nearest(f64::from_bits(bits))
            }
            (Self::F32(bits), _) => bits.into(),
            (Self::Integer(bits) | Self::F64(bits), _) => bits,
        }
    }
}
