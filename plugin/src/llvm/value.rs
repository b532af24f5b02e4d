//! Values, types and blocks, to be read.

use std::ffi::{c_char, c_void};
use std::fmt;

use llvm_sys::core::*;
use llvm_sys::debuginfo::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMTypeKind};

use super::{Module, chain, text};

#[repr(C)]
struct Text(*const c_char, usize);

type Visit = extern "C" fn(&mut Vec<(Option<Value>, i64)>, LLVMValueRef, i64);

#[allow(improper_ctypes, reason = "C++ only hands the list back")]
unsafe extern "C" {
    fn polyaccOperation(value: LLVMValueRef) -> Text;
    fn polyaccPredicate(compare: LLVMValueRef) -> Text;
    fn polyaccVariable(value: LLVMValueRef, user: LLVMValueRef) -> Text;
    fn polyaccHas(value: LLVMValueRef, fact: Fact) -> bool;
    fn polyaccOffsets(
        address: LLVMValueRef,
        module: LLVMModuleRef,
        visit: Visit,
        list: &mut Vec<(Option<Value>, i64)>,
    ) -> bool;
    fn polyaccObjectBytes(object: LLVMValueRef, module: LLVMModuleRef) -> i64;
    fn polyaccStructure(access: LLVMValueRef) -> *const c_void;
}

/// What LLVM may know of a value.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Fact {
    NoSignedWrap,
    /// Its operand is not negative.
    NotNegative,
    /// It is not negative itself.
    Natural,
    Disjoint,
    SameSign,
    Reassociates,
    NoNans,
    /// Neither volatile nor atomic.
    Plain,
    Speculatable,
    Pure,
    /// A call that returns, and touches nothing that the program can see but `errno`.
    SparesMemory,
    ReadOnly,
    Captured,
    /// A function that no other definition can take the place of.
    Final,
    /// Control reaches it or leaves it in a way that no branch shows.
    Exceptional,
    /// An access to the descriptor of a Fortran array.
    InDescriptor,
    /// An exception may leave its function from there.
    MayThrow,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value(pub(super) LLVMValueRef);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Type(pub(super) LLVMTypeRef);

#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Block(pub(super) LLVMBasicBlockRef);

pub struct Location {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl From<Text> for &'static str {
    fn from(Text(data, length): Text) -> Self {
        str::from_utf8(text(data, length)).unwrap_or_default()
    }
}

impl Value {
    pub(super) fn new(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    fn as_kind(
        self,
        cast: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef,
    ) -> Option<LLVMValueRef> {
        Self::new(unsafe { cast(self.0) }).map(|own| own.0)
    }

    /// Such as `add`, or for a call of an intrinsic `llvm.smax`. It is empty if nothing computes the value.
    pub fn operation(self) -> &'static str {
        unsafe { polyaccOperation(self.0) }.into()
    }

    pub fn is(self, operation: &str) -> bool {
        self.operation() == operation
    }

    pub fn has(self, fact: Fact) -> bool {
        unsafe { polyaccHas(self.0, fact) }
    }

    pub fn name(self) -> String {
        let mut length = 0;
        let data = unsafe { LLVMGetValueName2(self.0, &mut length) };
        String::from_utf8_lossy(text(data, length)).into_owned()
    }

    /// What the source calls it or what it is taken from, near the instruction `user`.
    pub fn source_name(self, user: Self) -> Option<String> {
        let variable: &str = unsafe { polyaccVariable(self.0, user.0) }.into();
        match self.operation() {
            _ if !variable.is_empty() => Some(variable.into()),
            "freeze" | "getelementptr" | "load" | "sext" | "zext" => {
                self.operand(0).source_name(user)
            }
            _ => self.as_kind(LLVMIsAGlobalVariable).map(|_| self.name()),
        }
    }

    pub fn ty(self) -> Type {
        Type(unsafe { LLVMTypeOf(self.0) })
    }

    /// Those of a call are its arguments.
    pub fn operands(self) -> Vec<Self> {
        let count = match self.is_call() {
            true => unsafe { LLVMGetNumArgOperands(self.0) },
            false if self.operation().is_empty() => 0,
            false => unsafe { LLVMGetNumOperands(self.0) }.cast_unsigned(),
        };
        (0..count).map(|position| self.operand(position)).collect()
    }

    pub fn operand(self, position: u32) -> Self {
        Self(unsafe { LLVMGetOperand(self.0, position) })
    }

    pub fn users(self) -> Vec<Self> {
        let uses = chain(unsafe { LLVMGetFirstUse(self.0) }, LLVMGetNextUse);
        uses.map(|own| Self(unsafe { LLVMGetUser(own) })).collect()
    }

    /// `None` unless it is an instruction.
    pub fn block(self) -> Option<Block> {
        self.as_kind(LLVMIsAInstruction)
            .map(|own| Block(unsafe { LLVMGetInstructionParent(own) }))
    }

    /// The pointer that it is an offset from, as far as its spelling tells.
    pub fn object(self) -> Self {
        if self.is("getelementptr") {
            self.operand(0).object()
        } else {
            self
        }
    }

    pub fn is_argument(self) -> bool {
        self.as_kind(LLVMIsAArgument).is_some()
    }

    pub fn is_undefined(self) -> bool {
        unsafe { LLVMIsUndef(self.0) != 0 }
    }

    pub fn is_call(self) -> bool {
        self.as_kind(LLVMIsACallInst)
            .or(self.as_kind(LLVMIsAInvokeInst))
            .is_some()
    }

    /// The function that a call names.
    pub fn callee(self) -> Option<Self> {
        let called = self
            .is_call()
            .then(|| Self(unsafe { LLVMGetCalledValue(self.0) }))?;
        called.as_kind(LLVMIsAFunction).map(Self)
    }

    /// The name of that, if it is defined elsewhere.
    pub fn library_callee(self) -> Option<String> {
        self.callee()
            .filter(|own| unsafe { LLVMIsDeclaration(own.0) } != 0)
            .map(Self::name)
    }

    /// With its sign.
    pub fn as_integer(self) -> Option<i64> {
        if self.as_kind(LLVMIsAConstantPointerNull).is_some() {
            return Some(0);
        }
        let constant = self
            .as_kind(LLVMIsAConstantInt)
            .filter(|_| self.ty().width().is_some())?;
        Some(unsafe { LLVMConstIntGetSExtValue(constant) })
    }

    pub fn as_float(self) -> Option<f64> {
        let constant = self
            .as_kind(LLVMIsAConstantFP)
            .filter(|_| self.ty().float_name().is_some())?;
        Some(unsafe { LLVMConstRealGetDouble(constant, &mut 0) })
    }

    /// Of a comparison, such as `slt`.
    pub fn predicate(self) -> &'static str {
        self.as_kind(LLVMIsACmpInst)
            .map_or("", |own| unsafe { polyaccPredicate(own) }.into())
    }

    /// Of a phi.
    pub fn incoming(self) -> Vec<(Self, Block)> {
        let count = self
            .as_kind(LLVMIsAPHINode)
            .map_or(0, |phi| unsafe { LLVMCountIncoming(phi) });
        let pair = |at| unsafe {
            (
                Self(LLVMGetIncomingValue(self.0, at)),
                Block(LLVMGetIncomingBlock(self.0, at)),
            )
        };
        (0..count).map(pair).collect()
    }

    /// What a phi is when control comes from `block`.
    pub fn coming_from(self, block: Block) -> Self {
        let found = self.incoming().into_iter().find(|&(_, own)| own == block);
        found.expect("a phi has a value for each predecessor").0
    }

    /// The address of a load or a store, and the type of what it moves.
    pub fn access(self) -> Option<(Self, Type)> {
        match self.operation() {
            "load" => Some((self.operand(0), self.ty())),
            "store" => Some((self.operand(1), self.operand(0).ty())),
            _ => None,
        }
    }

    /// The value of each case of a `switch`, and where that goes.
    pub fn cases(self) -> Vec<(Self, Block)> {
        let targets = self.block().map_or(Vec::new(), Block::successors);
        let value = |position: u32| Self(unsafe { LLVMGetSwitchCaseValue(self.0, position) });
        (1..)
            .zip(targets.into_iter().skip(1))
            .map(|(position, target)| (value(position), target))
            .collect()
    }

    pub fn alignment(self) -> i64 {
        self.access()
            .map_or(1, |_| unsafe { LLVMGetAlignment(self.0) }.into())
    }

    /// Equal for accesses to fields of structures of one type.
    pub fn structure(self) -> Option<usize> {
        self.access()
            .map(|_| unsafe { polyaccStructure(self.0) }.addr())
            .filter(|&own| own != 0)
    }

    /// The bytes that a `getelementptr` adds, as indices with their scales. A constant has no index.
    pub fn offsets(self, module: Module) -> Option<Vec<(Option<Self>, i64)>> {
        extern "C" fn add(list: &mut Vec<(Option<Value>, i64)>, index: LLVMValueRef, scale: i64) {
            list.push((Value::new(index), scale));
        }
        let (mut list, is_scalar) = (
            Vec::new(),
            self.is("getelementptr") && self.ty().is_pointer(),
        );
        (is_scalar && unsafe { polyaccOffsets(self.0, module.0, add, &mut list) }).then_some(list)
    }

    /// The size of a global, or of a local variable.
    pub fn object_bytes(self, module: Module) -> Option<i64> {
        self.as_kind(LLVMIsAGlobalVariable)
            .or(self.as_kind(LLVMIsAAllocaInst))?;
        Some(unsafe { polyaccObjectBytes(self.0, module.0) }).filter(|&bytes| bytes >= 0)
    }

    pub fn location(self) -> Option<Location> {
        self.block()?;
        let (mut length, line) = (0, unsafe { LLVMGetDebugLocLine(self.0) });
        let file = (line > 0).then(|| unsafe { LLVMGetDebugLocFilename(self.0, &mut length) })?;
        let file = String::from_utf8_lossy(text(file, length as usize)).into_owned();
        Some(Location {
            file,
            line,
            column: unsafe { LLVMGetDebugLocColumn(self.0) },
        })
    }

    /// The calls whose inlining brought an instruction here, from the innermost.
    pub fn call_sites(self) -> Vec<Location> {
        let own = (self.location()).map(|_| unsafe { LLVMInstructionGetDebugLoc(self.0) });
        let caller = |&place: &LLVMMetadataRef| {
            Some(unsafe { LLVMDILocationGetInlinedAt(place) }).filter(|call| !call.is_null())
        };
        let location = |call| unsafe {
            let (file, mut length) = (LLVMDIScopeGetFile(LLVMDILocationGetScope(call)), 0);
            let name = (!file.is_null()).then(|| LLVMDIFileGetFilename(file, &mut length))?;
            Some(Location {
                file: String::from_utf8_lossy(text(name, length as usize)).into_owned(),
                line: Some(LLVMDILocationGetLine(call)).filter(|&line| line > 0)?,
                column: LLVMDILocationGetColumn(call),
            })
        };
        let calls = std::iter::successors(own, caller).skip(1);
        calls.filter_map(location).collect()
    }

    /// Of a function.
    pub fn blocks(self) -> Vec<Block> {
        chain(
            unsafe { LLVMGetFirstBasicBlock(self.0) },
            LLVMGetNextBasicBlock,
        )
        .map(Block)
        .collect()
    }

    /// Of a function.
    pub fn instructions(self) -> Vec<Self> {
        self.blocks()
            .into_iter()
            .flat_map(Block::instructions)
            .collect()
    }

    /// Of a function.
    pub fn parameters(self) -> Vec<Self> {
        chain(unsafe { LLVMGetFirstParam(self.0) }, LLVMGetNextParam)
            .map(Self)
            .collect()
    }

    /// Whether a function, or else its parameter at `position`, has the attribute `name`.
    pub fn has_attribute(self, position: Option<usize>, name: &str) -> bool {
        let index = position.map_or(LLVMAttributeFunctionIndex, |position| position as u32 + 1);
        unsafe {
            let kind = LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len());
            !LLVMGetEnumAttributeAtIndex(self.0, index, kind).is_null()
        }
    }

    /// Whether the machine that a function is compiled for fuses `llvm.fmuladd`.
    pub fn fuses_multiply_add(self) -> bool {
        const NAME: &str = "target-features";
        let (index, mut length) = (LLVMAttributeFunctionIndex, 0);
        let features = unsafe {
            LLVMGetStringAttributeAtIndex(self.0, index, NAME.as_ptr().cast(), NAME.len() as u32)
        };
        let data = (!features.is_null())
            .then(|| unsafe { LLVMGetStringAttributeValue(features, &mut length) });
        let features = data.map_or(&[][..], |data| text(data, length as usize));
        !cfg!(target_arch = "x86_64")
            || features
                .split(|&byte| byte == b',')
                .any(|own| own == b"+fma")
    }
}

impl Type {
    fn kind(self) -> LLVMTypeKind {
        unsafe { LLVMGetTypeKind(self.0) }
    }

    pub fn is_pointer(self) -> bool {
        self.kind() == LLVMTypeKind::LLVMPointerTypeKind
            && unsafe { LLVMGetPointerAddressSpace(self.0) } == 0
    }

    /// Of a pointer, or of an integer that is no wider.
    pub fn width(self) -> Option<u32> {
        let integer = (self.kind() == LLVMTypeKind::LLVMIntegerTypeKind)
            .then(|| unsafe { LLVMGetIntTypeWidth(self.0) });
        integer
            .filter(|&bits| bits <= 64)
            .or(self.is_pointer().then_some(64))
    }

    /// As MLIR calls it.
    pub fn float_name(self) -> Option<&'static str> {
        match self.kind() {
            LLVMTypeKind::LLVMHalfTypeKind => Some("f16"),
            LLVMTypeKind::LLVMBFloatTypeKind => Some("bf16"),
            LLVMTypeKind::LLVMFloatTypeKind => Some("f32"),
            LLVMTypeKind::LLVMDoubleTypeKind => Some("f64"),
            _ => None,
        }
    }

    /// Of a vector.
    pub fn lanes(self) -> Option<u32> {
        (self.kind() == LLVMTypeKind::LLVMVectorTypeKind)
            .then(|| unsafe { LLVMGetVectorSize(self.0) })
    }

    /// An integer type of the same context.
    pub fn integer(self, bits: u32) -> Self {
        Self(unsafe { LLVMIntTypeInContext(LLVMGetTypeContext(self.0), bits) })
    }
}

impl Block {
    pub fn instructions(self) -> Vec<Value> {
        chain(
            unsafe { LLVMGetFirstInstruction(self.0) },
            LLVMGetNextInstruction,
        )
        .map(Value)
        .collect()
    }

    pub fn phis(self) -> Vec<Value> {
        let all = chain(
            unsafe { LLVMGetFirstInstruction(self.0) },
            LLVMGetNextInstruction,
        );
        all.map(Value).take_while(|own| own.is("phi")).collect()
    }

    pub fn terminator(self) -> Value {
        Value(unsafe { LLVMGetBasicBlockTerminator(self.0) })
    }

    pub fn successors(self) -> Vec<Self> {
        let end = self.terminator().0;
        (0..unsafe { LLVMGetNumSuccessors(end) })
            .map(|at| Self(unsafe { LLVMGetSuccessor(end, at) }))
            .collect()
    }

    /// One for each edge.
    pub fn predecessors(self) -> Vec<Self> {
        let users = Value(unsafe { LLVMBasicBlockAsValue(self.0) }).users();
        users.into_iter().filter_map(Value::block).collect()
    }

    /// Whether all ways from it end in a call that does not return, or in an exception.
    pub fn is_dead_end(self) -> bool {
        let next = |block: &Self| {
            block
                .successors()
                .first()
                .copied()
                .filter(|_| block.branch().is_none())
        };
        std::iter::successors(Some(self), next)
            .take(4)
            .any(|own| own.terminator().is("unreachable"))
    }

    /// The test of a branch that ends it, and where that goes if it holds and if not.
    pub fn branch(self) -> Option<(Value, [Self; 2])> {
        let targets = self
            .successors()
            .try_into()
            .ok()
            .filter(|_| self.terminator().is("br"))?;
        Some((self.terminator().operand(0), targets))
    }

    pub fn function(self) -> Value {
        Value(unsafe { LLVMGetBasicBlockParent(self.0) })
    }
}
