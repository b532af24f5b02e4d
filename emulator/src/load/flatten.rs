//! Resolves a kernel's names and inlines its calls.

use super::ir::{Block, BlockId, Instruction, Kernel, Operand};
use crate::isa::Special;
use crate::lanes::WARP_SIZE;
use crate::memory::{Segment, Space};
use crate::ptx::{self, Error, Function, Literal, StateSpace, Statement, Type, Variable};
use std::collections::HashMap;

/// Bounds on what inlining may make of a small text.
const MAX_INSTRUCTIONS: usize = 2_000_000;
const MAX_DEPTH: usize = 200;

type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
enum Meaning<'s> {
    Value(Operand),
    Label(BlockId),
    BranchTargets(&'s [&'s str]),
}

#[derive(Default)]
struct Scope<'s> {
    names: HashMap<&'s str, Meaning<'s>>,
    /// `%r<9>`: members get a register when they are first used.
    families: HashMap<&'s str, (u64, Type)>,
}

/// One inlined function, or the kernel.
struct Frame<'s> {
    function: &'s Function<'s>,
    scopes: Vec<Scope<'s>>,
    return_to: Option<BlockId>,
}

struct Flattener<'s> {
    module: &'s ptx::Module<'s>,
    global_addresses: &'s HashMap<String, u64>,
    kernel: Kernel<'s>,
    current: BlockId,
    instructions: usize,
    /// The functions being inlined, outermost first.
    callers: Vec<&'s str>,
    depth: usize,
    /// The end of the local variables that are in scope.
    stack_top: usize,
    /// Shared variables by the address of their declaration: one each, however often inlined.
    shared_addresses: HashMap<*const Variable<'s>, u64>,
    dynamic_alignment: usize,
}

pub fn flatten<'s>(
    module: &'s ptx::Module<'s>,
    function: &'s Function<'s>,
    global_addresses: &'s HashMap<String, u64>,
) -> Result<Kernel<'s>> {
    let mut flattener = Flattener {
        module,
        global_addresses,
        kernel: Kernel {
            blocks: vec![Block::default()],
            registers: Vec::new(),
            parameters: Segment::default(),
            shared: Segment::default(),
            local: Segment::default(),
            dynamic_shared: 0,
        },
        current: 0,
        instructions: 0,
        callers: Vec::new(),
        depth: 0,
        stack_top: 0,
        shared_addresses: HashMap::new(),
        dynamic_alignment: 1,
    };
    let mut parameters = Scope::default();
    for parameter in &function.parameters {
        let address = append(&mut flattener.kernel.parameters, parameter)?;
        let value = Operand::Variable(Space::Param, address);
        parameters
            .names
            .insert(parameter.name, Meaning::Value(value));
    }
    flattener.function(function, parameters, None)?;

    let Flattener {
        mut kernel,
        dynamic_alignment,
        ..
    } = flattener;
    kernel.dynamic_shared = (kernel
        .shared
        .append("dynamic shared memory", 0, dynamic_alignment))
    .ok_or_else(|| Error::new(function.line, "shared memory is past the card's limit"))?;
    Ok(kernel)
}

fn size_of(variable: &Variable<'_>) -> Result<usize> {
    let message = || format!("`{}` has no size", variable.name);
    variable
        .size
        .ok_or_else(|| Error::new(variable.line, message()))
}

fn no_room(variable: &Variable<'_>) -> Error {
    Error::new(
        variable.line,
        format!("`{}` is past the card's limit", variable.name),
    )
}

fn append(segment: &mut Segment, variable: &Variable<'_>) -> Result<u64> {
    (segment.append(variable.name, size_of(variable)?, variable.align))
        .ok_or_else(|| no_room(variable))
}

impl<'s> Flattener<'s> {
    fn new_block(&mut self) -> BlockId {
        self.kernel.blocks.push(Block::default());
        self.kernel.blocks.len() - 1
    }

    fn new_register(&mut self, ty: Type) -> Meaning<'s> {
        self.kernel.registers.push(ty);
        Meaning::Value(Operand::Register(self.kernel.registers.len() - 1))
    }

    fn function(
        &mut self,
        function: &'s Function<'s>,
        parameters: Scope<'s>,
        return_to: Option<BlockId>,
    ) -> Result<()> {
        let mut frame = Frame {
            function,
            scopes: vec![parameters],
            return_to,
        };
        self.callers.push(function.name);
        self.scope(&function.body, &mut frame)?;
        self.callers.pop();
        // A function may end without `ret`.
        let ret = ptx::Instruction {
            line: function.line,
            guard: None,
            opcode: "ret",
            operands: Vec::new(),
        };
        self.instruction(&ret, &mut frame)
    }

    fn scope(&mut self, statements: &'s [Statement<'s>], frame: &mut Frame<'s>) -> Result<()> {
        if self.depth == MAX_DEPTH {
            let message = format!("calls and scopes nest more than {MAX_DEPTH} deep");
            return Err(Error::new(frame.function.line, message));
        }
        let stack_top = self.stack_top;
        self.depth += 1;
        let scope = self.declarations(statements, frame.function.line)?;
        frame.scopes.push(scope);
        for statement in statements {
            match statement {
                Statement::Scope(inner) => self.scope(inner, frame)?,
                Statement::Label(name) => {
                    let block = self.label(name, frame.function.line, frame)?;
                    self.kernel.blocks[self.current].next = Some(block);
                    self.current = block;
                }
                Statement::Instruction(instruction) => self.instruction(instruction, frame)?,
                _ => {}
            }
        }
        frame.scopes.pop();
        self.depth -= 1;
        self.stack_top = stack_top;
        Ok(())
    }

    fn declarations(&mut self, statements: &'s [Statement<'s>], line: u32) -> Result<Scope<'s>> {
        let mut scope = Scope::default();
        for statement in statements {
            let (name, meaning) = match *statement {
                Statement::Registers {
                    name,
                    count: Some(count),
                    ty,
                } => {
                    scope.families.insert(name, (count, ty));
                    continue;
                }
                Statement::Registers { name, ty, .. } => (name, self.new_register(ty)),
                Statement::Variable(ref variable) => (variable.name, self.variable(variable)?),
                Statement::Label(name) => (name, Meaning::Label(self.new_block())),
                Statement::BranchTargets(name, ref labels) => {
                    (name, Meaning::BranchTargets(labels))
                }
                Statement::Scope(_) | Statement::Instruction(_) => continue,
            };
            if scope.names.insert(name, meaning).is_some() {
                return Err(Error::new(
                    line,
                    format!("this function declares `{name}` twice"),
                ));
            }
        }
        Ok(scope)
    }

    fn variable(&mut self, variable: &'s Variable<'s>) -> Result<Meaning<'s>> {
        let global = |space| match self.global_addresses.get(variable.name) {
            Some(&address) => Ok(Operand::Variable(space, address)),
            None => {
                let message = format!(
                    "`{}` is not defined at the top of the module",
                    variable.name
                );
                Err(Error::new(variable.line, message))
            }
        };
        Ok(Meaning::Value(match variable.space {
            StateSpace::Global => global(Space::Global)?,
            StateSpace::Const => global(Space::Const)?,
            StateSpace::Shared => self.shared_variable(variable)?,
            StateSpace::Local => Operand::Variable(Space::Local, self.push_on_stack(variable)?),
            StateSpace::Param => Operand::Variable(Space::Argument, self.push_on_stack(variable)?),
        }))
    }

    fn shared_variable(&mut self, variable: &'s Variable<'s>) -> Result<Operand> {
        if variable.size.is_none() {
            self.dynamic_alignment = self.dynamic_alignment.max(variable.align).max(16);
            return Ok(Operand::DynamicShared(0));
        }
        let address = match self.shared_addresses.get(&std::ptr::from_ref(variable)) {
            Some(&address) => address,
            None => append(&mut self.kernel.shared, variable)?,
        };
        self.shared_addresses.insert(variable, address);
        Ok(Operand::Variable(Space::Shared, address))
    }

    fn push_on_stack(&mut self, variable: &Variable<'_>) -> Result<u64> {
        let (start, size) = (
            self.stack_top.next_multiple_of(variable.align),
            size_of(variable)?,
        );
        self.stack_top = start + size;
        (self.kernel.local.place(variable.name, start, size)).ok_or_else(|| no_room(variable))
    }

    fn lookup(&mut self, name: &'s str, line: u32, frame: &mut Frame<'s>) -> Result<Meaning<'s>> {
        let (family, index) = name.split_at(name.trim_end_matches(char::is_numeric).len());
        for scope in frame.scopes.iter_mut().rev() {
            if let Some(meaning) = scope.names.get(name) {
                return Ok(meaning.clone());
            }
            if let Some(&(count, ty)) = scope.families.get(family)
                && index.parse().is_ok_and(|index: u64| index < count)
            {
                let register = self.new_register(ty);
                scope.names.insert(name, register.clone());
                return Ok(register);
            }
        }
        if let Some(variable) = self
            .module
            .variables
            .iter()
            .find(|found| found.name == name)
        {
            return self.variable(variable);
        }
        let built_in = match name {
            "_" => Some(Operand::Sink),
            "WARP_SZ" => Some(Operand::Literal(Literal::Integer(WARP_SIZE as u64))),
            _ => Special::named(name).map(Operand::Special),
        };
        built_in.map(Meaning::Value).ok_or_else(|| {
            Error::new(
                line,
                format!("`{name}` is not a known register, variable or label"),
            )
        })
    }

    fn label(&mut self, name: &'s str, line: u32, frame: &mut Frame<'s>) -> Result<BlockId> {
        match self.lookup(name, line, frame)? {
            Meaning::Label(block) => Ok(block),
            _ => Err(Error::new(line, format!("`{name}` is not a label"))),
        }
    }

    fn operand(
        &mut self,
        operand: &ptx::Operand<'s>,
        line: u32,
        frame: &mut Frame<'s>,
    ) -> Result<Operand> {
        let misused = |name| Error::new(line, format!("`{name}` cannot be used in this way"));
        let mut value = |name| match self.lookup(name, line, frame)? {
            Meaning::Value(value) => Ok(value),
            _ => Err(misused(name)),
        };
        Ok(match *operand {
            ptx::Operand::Literal(literal) => Operand::Literal(literal),
            ptx::Operand::Name(name, offset) => match value(name)? {
                Operand::Variable(space, address) => {
                    Operand::Variable(space, address.wrapping_add_signed(offset))
                }
                Operand::DynamicShared(_) => Operand::DynamicShared(offset as u64),
                other if offset == 0 => other,
                _ => return Err(misused(name)),
            },
            ptx::Operand::Not(name) => match value(name)? {
                Operand::Register(register) => Operand::Not(register),
                _ => return Err(misused(name)),
            },
            ptx::Operand::Pair(first, second) => {
                Operand::Pair(Box::new([value(first)?, value(second)?]))
            }
            ptx::Operand::Address(ref inner) => match **inner {
                ptx::Operand::Name(name, offset) => Operand::Address(value(name)?.into(), offset),
                ref other => Operand::Address(self.operand(other, line, frame)?.into(), 0),
            },
            ptx::Operand::List(ref parts) => Operand::Vector(self.operands(parts, line, frame)?),
        })
    }

    fn operands(
        &mut self,
        operands: &[ptx::Operand<'s>],
        line: u32,
        frame: &mut Frame<'s>,
    ) -> Result<Vec<Operand>> {
        operands
            .iter()
            .map(|operand| self.operand(operand, line, frame))
            .collect()
    }

    fn instruction(&mut self, source: &ptx::Instruction<'s>, frame: &mut Frame<'s>) -> Result<()> {
        let line = source.line;
        self.instructions += 1;
        if self.instructions > MAX_INSTRUCTIONS {
            let message = format!("the kernel has over {MAX_INSTRUCTIONS} instructions");
            return Err(Error::new(line, message));
        }
        let guard = source
            .guard
            .as_ref()
            .map(|guard| self.operand(guard, line, frame));
        let mut flat = Instruction {
            line,
            guard: guard.transpose()?,
            opcode: source.opcode,
            operands: Vec::new(),
            targets: Vec::new(),
            parameter_space: if frame.function.is_kernel {
                Space::Param
            } else {
                Space::Argument
            },
        };
        match (flat.mnemonic(), &source.operands[..]) {
            ("call", _) => return self.call(flat, &source.operands, frame),
            ("ret", []) => flat.targets.extend(frame.return_to),
            ("exit", []) => {}
            ("bra", &[ptx::Operand::Name(label, 0)]) => {
                flat.targets.push(self.label(label, line, frame)?);
            }
            ("brx", &[ref index, ptx::Operand::Name(table, 0)]) => {
                let Meaning::BranchTargets(labels) = self.lookup(table, line, frame)? else {
                    return Err(Error::new(
                        line,
                        format!("`{table}` is not a list of targets"),
                    ));
                };
                flat.operands.push(self.operand(index, line, frame)?);
                for label in labels {
                    flat.targets.push(self.label(label, line, frame)?);
                }
            }
            _ => {
                flat.operands = self.operands(&source.operands, line, frame)?;
                self.kernel.blocks[self.current].instructions.push(flat);
                return Ok(());
            }
        }
        self.end_block(flat);
        Ok(())
    }

    /// Adds an instruction that transfers control, and goes on in a new block.
    fn end_block(&mut self, transfer: Instruction<'s>) {
        let next = self.new_block();
        let block = &mut self.kernel.blocks[self.current];
        block.next = transfer.guard.is_some().then_some(next);
        block.instructions.push(transfer);
        self.current = next;
    }

    /// Makes a call of a function that the driver provides into one instruction.
    fn system_call<'o>(
        &mut self,
        mut call: Instruction<'s>,
        name: &str,
        parameters: impl Iterator<Item = &'o ptx::Operand<'s>>,
        frame: &mut Frame<'s>,
    ) -> Result<()>
    where
        's: 'o,
    {
        match name {
            "__assertfail" => call.opcode = "trap",
            "vprintf" => {
                call.opcode = "vprintf";
                for parameter in parameters {
                    let variable = self.operand(parameter, call.line, frame)?;
                    call.operands.push(Operand::Address(variable.into(), 0));
                }
            }
            _ => {
                return Err(Error::new(
                    call.line,
                    format!("the module does not define `{name}`"),
                ));
            }
        }
        self.kernel.blocks[self.current].instructions.push(call);
        Ok(())
    }

    /// Makes `call` a branch to a copy of the callee, whose parameters are the caller's arguments.
    fn call(
        &mut self,
        mut call: Instruction<'s>,
        operands: &[ptx::Operand<'s>],
        frame: &mut Frame<'s>,
    ) -> Result<()> {
        use ptx::Operand::{List, Name};
        let line = call.line;
        let (results, name, arguments): (&[_], _, &[_]) = match operands {
            [Name(name, 0)] => (&[], *name, &[]),
            [Name(name, 0), List(arguments)] => (&[], *name, arguments),
            [List(results), Name(name, 0)] => (results, *name, &[]),
            [List(results), Name(name, 0), List(arguments)] => (results, *name, arguments),
            _ => return Err(Error::new(line, "only direct calls are supported")),
        };
        let functions = &self.module.functions;
        let Some(callee) = functions
            .iter()
            .find(|found| found.name == name && !found.is_kernel)
        else {
            return self.system_call(call, name, results.iter().chain(arguments), frame);
        };
        if self.callers.contains(&name) {
            return Err(Error::new(
                line,
                format!("recursion is not supported, as in `{name}`"),
            ));
        }
        let mismatch = || Error::new(line, format!("the call does not match `{name}`"));
        if (results.len(), arguments.len()) != (callee.results.len(), callee.parameters.len()) {
            return Err(mismatch());
        }
        let mut parameters = Scope::default();
        let formals = callee.results.iter().chain(&callee.parameters);
        for (formal, actual) in formals.zip(results.iter().chain(arguments)) {
            let actual @ Operand::Variable(Space::Argument, _) =
                self.operand(actual, line, frame)?
            else {
                return Err(mismatch());
            };
            parameters.names.insert(formal.name, Meaning::Value(actual));
        }

        let body = self.new_block();
        call.targets.push(body);
        self.end_block(call);
        let after = std::mem::replace(&mut self.current, body);
        self.function(callee, parameters, Some(after))?;
        self.current = after;
        Ok(())
    }
}
