//! Takes one instruction's modifiers and operands apart. Whatever is left over is an error.

use super::{Action, Context, Instruction, Machine, Op};
use crate::fault::Checked;
use crate::float::Rounding;
use crate::lanes::{Condition, Mask, Slot, lanes};
use crate::load::ir::{self, Operand};
use crate::memory::Space;
use crate::ptx::Type;

#[derive(Debug)]
pub enum Problem {
    Unknown,
    Operands,
    NeedsTarget(u32),
    NeedsSm90a,
}

pub type Decoded<T = Op> = Result<T, Problem>;

pub struct Decoder<'d, 'k> {
    pub source: &'d ir::Instruction<'d>,
    pub mnemonic: &'d str,
    pub context: &'d mut Context<'k>,
    /// For each active lane.
    pub flops: u32,
    modifiers: Vec<&'d str>,
    operands: &'d [Operand],
}

pub fn action(run: impl Fn(&mut Machine<'_>, Mask) -> Checked + Send + Sync + 'static) -> Action {
    Box::new(run)
}

impl<'d, 'k> Decoder<'d, 'k> {
    pub fn run(
        source: &'d ir::Instruction<'d>,
        context: &'d mut Context<'k>,
        decode: fn(&mut Self) -> Decoded,
    ) -> Decoded<Instruction> {
        let mut decoder = Self {
            source,
            mnemonic: source.mnemonic(),
            context,
            flops: 0,
            modifiers: source.opcode.split('.').skip(1).collect(),
            operands: &source.operands,
        };
        let op = decode(&mut decoder)?;
        if !decoder.modifiers.is_empty() {
            return Err(Problem::Unknown);
        }
        if !decoder.operands.is_empty() {
            return Err(Problem::Operands);
        }
        let guard = source
            .guard
            .as_ref()
            .map(|guard| decoder.condition_of(guard))
            .transpose()?;
        Ok(Instruction {
            op,
            guard,
            flops: decoder.flops,
            line: source.line,
        })
    }

    pub fn require_target(&self, target: u32) -> Decoded<()> {
        match self.context.target >= target {
            true => Ok(()),
            false => Err(Problem::NeedsTarget(target)),
        }
    }

    pub fn require_sm_90a(&self) -> Decoded<()> {
        match (self.context.target, self.context.exact_target) {
            (90, true) => Ok(()),
            _ => Err(Problem::NeedsSm90a),
        }
    }

    /// Takes the first modifier that `convert` makes something of.
    pub fn modifier<T>(&mut self, convert: impl Fn(&'d str) -> Option<T>) -> Option<T> {
        let mut modifiers = self.modifiers.iter().enumerate();
        let (index, value) = modifiers.find_map(|(index, name)| Some((index, convert(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn one_of(&mut self, names: &[&str]) -> Option<&'d str> {
        self.modifier(|name| names.contains(&name).then_some(name))
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.one_of(&[name]).is_some()
    }

    pub fn require(&mut self, name: &str) -> Decoded<()> {
        self.one_of(&[name]).map(drop).ok_or(Problem::Unknown)
    }

    pub fn take_all_modifiers(&mut self) {
        self.modifiers.clear();
    }

    pub fn ty(&mut self) -> Decoded<Type> {
        self.modifier(Type::from_name).ok_or(Problem::Unknown)
    }

    pub fn is_float(&self) -> bool {
        self.modifiers
            .iter()
            .any(|name| Type::from_name(name).and_then(Type::format).is_some())
    }

    /// `.rn` and its like, or with the suffix `"i"`, `.rni` and its like.
    pub fn rounding(&mut self, suffix: &str) -> Option<Rounding> {
        self.modifier(|name| match name.strip_suffix(suffix)? {
            "rn" => Some(Rounding::NearestEven),
            "rz" => Some(Rounding::TowardZero),
            "rm" => Some(Rounding::Down),
            "rp" => Some(Rounding::Up),
            _ => None,
        })
    }

    pub fn space(&mut self) -> Space {
        let parameter_space = self.source.parameter_space;
        let space = self.modifier(|name| match name {
            "global" => Some(Space::Global),
            "const" => Some(Space::Const),
            // A block is a cluster of its own.
            "shared" | "shared::cta" | "shared::cluster" => Some(Space::Shared),
            "local" => Some(Space::Local),
            "param" | "param::entry" | "param::func" => Some(parameter_space),
            _ => None,
        });
        space.unwrap_or(Space::Generic)
    }

    pub fn remaining_operands(&self) -> &'d [Operand] {
        self.operands
    }

    pub fn operand(&mut self) -> Decoded<&'d Operand> {
        self.operands.split_off_first().ok_or(Problem::Operands)
    }

    /// The `count` parts of `{a, b}`; the braces around a single one are optional.
    fn vector(&mut self, count: usize) -> Decoded<&'d [Operand]> {
        let parts = match self.operand()? {
            Operand::Vector(parts) => parts,
            single => std::slice::from_ref(single),
        };
        if parts.len() == count {
            Ok(parts)
        } else {
            Err(Problem::Operands)
        }
    }

    /// The space and address of an operand that names a variable.
    pub fn variable(&self, operand: &Operand) -> Option<(Space, u64)> {
        match *operand {
            Operand::Variable(space, address) => Some((space, address)),
            Operand::DynamicShared(offset) => Some((
                Space::Shared,
                self.context.dynamic_shared.wrapping_add(offset),
            )),
            _ => None,
        }
    }

    pub fn is_predicate(&self, operand: &Operand) -> bool {
        let types = self.context.register_types;
        matches!(*operand, Operand::Register(id) if types[id] == Type::Predicate)
    }

    pub fn literal(&mut self, bits: u64, ty: Type) -> Slot {
        self.context.rows.literal(bits, ty.is_wide())
    }

    pub fn source_of(&mut self, operand: &Operand, ty: Type) -> Decoded<Slot> {
        let slot = match *operand {
            Operand::Register(register) => self.context.rows.register(register),
            Operand::Special(special) if !special.is_clock() => self.context.rows.special(special),
            Operand::Literal(literal) => self.literal(literal.bits(ty), ty),
            _ => self.literal(self.variable(operand).ok_or(Problem::Operands)?.1, ty),
        };
        holding(slot, ty)
    }

    pub fn source(&mut self, ty: Type) -> Decoded<Slot> {
        let operand = self.operand()?;
        self.source_of(operand, ty)
    }

    pub fn sources(&mut self, ty: Type, count: usize) -> Decoded<Vec<Slot>> {
        self.vector(count)?
            .iter()
            .map(|part| self.source_of(part, ty))
            .collect()
    }

    fn result_of(&self, operand: &Operand, ty: Type) -> Decoded<Slot> {
        match *operand {
            Operand::Register(register) => holding(self.context.rows.register(register), ty),
            Operand::Sink => Ok(Slot {
                wide: ty.is_wide(),
                ..Slot::SINK
            }),
            _ => Err(Problem::Operands),
        }
    }

    pub fn result(&mut self, ty: Type) -> Decoded<Slot> {
        let operand = self.operand()?;
        self.result_of(operand, ty)
    }

    pub fn results(&mut self, ty: Type, count: usize) -> Decoded<Vec<Slot>> {
        self.vector(count)?
            .iter()
            .map(|part| self.result_of(part, ty))
            .collect()
    }

    /// `d` or `d|p`.
    pub fn result_and_predicate(&mut self, ty: Type) -> Decoded<(Slot, Slot)> {
        let (first, second) = match self.operand()? {
            Operand::Pair(pair) => (&pair[0], &pair[1]),
            single => (single, &Operand::Sink),
        };
        Ok((
            self.result_of(first, ty)?,
            self.result_of(second, Type::Predicate)?,
        ))
    }

    fn condition_of(&mut self, operand: &Operand) -> Decoded<Condition> {
        let (slot, negated) = match *operand {
            Operand::Not(register) => (self.context.rows.register(register), true),
            _ => (self.source_of(operand, Type::Predicate)?, false),
        };
        Ok(Condition { slot, negated })
    }

    pub fn condition(&mut self) -> Decoded<Condition> {
        let operand = self.operand()?;
        self.condition_of(operand)
    }

    /// An operand that must be written as a number.
    pub fn constant(&mut self) -> Decoded<u64> {
        match self.operand()? {
            Operand::Literal(literal) => Ok(literal.bits(Type::B64)),
            _ => Err(Problem::Operands),
        }
    }

    /// Takes a source of each type, and gives what reads them for one lane, extended to 64 bits.
    pub fn reader<const N: usize>(
        &mut self,
        types: [Type; N],
    ) -> Decoded<impl Fn(&Machine<'_>, usize) -> [u64; N] + Send + Sync + use<N>> {
        let mut slots = [Slot::SINK; N];
        for (slot, ty) in slots.iter_mut().zip(types) {
            *slot = self.source(ty)?;
        }
        Ok(move |machine: &Machine<'_>, lane| {
            std::array::from_fn(|at| types[at].extend(machine.registers.get(slots[at], lane)))
        })
    }

    /// An instruction `d, a, b, ...` whose meaning is a function of its extended sources.
    pub fn lanewise<const N: usize>(
        &mut self,
        result_type: Type,
        types: [Type; N],
        compute: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
    ) -> Decoded {
        let result = self.result(result_type)?;
        let read = self.reader(types)?;
        Ok(Op::Run(action(move |machine, active| {
            for lane in lanes(active) {
                let value = result_type.extend(compute(read(machine, lane)));
                machine.registers.set(result, lane, value);
            }
            Ok(())
        })))
    }
}

fn holding(slot: Slot, ty: Type) -> Decoded<Slot> {
    if slot.wide || !ty.is_wide() {
        Ok(slot)
    } else {
        Err(Problem::Operands)
    }
}
