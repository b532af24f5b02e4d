// What LLVM's C interface lacks: a place in the pipeline, its analyses, and a
// few edits. Nothing here decides anything.

#include "llvm/Analysis/CaptureTracking.h"
#include "llvm/Analysis/GlobalsModRef.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/MemoryBuiltins.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/SSAUpdater.h"

using namespace llvm;

extern "C" bool polyaccRun(Module *module);

namespace {
struct Offload : PassInfoMixin<Offload> {
  PreservedAnalyses run(Module &module, ModuleAnalysisManager &) {
    if (!polyaccRun(&module))
      return PreservedAnalyses::all();
    // It would outlive `none`, and knows which globals have their address taken.
    auto preserved = PreservedAnalyses::none();
    preserved.abandon<GlobalsAA>();
    return preserved;
  }
};

struct Text {
  const char *data;
  size_t length;
};

// In the order of `Fact` in `src/llvm/value.rs`.
enum Fact {
  NoSignedWrap, NotNegative, Natural, Disjoint, SameSign, Reassociates, NoNans, Plain, Speculatable,
  Pure, SparesMemory, ReadOnly, Captured, Final, Exceptional, InDescriptor, MayThrow,
};

bool holds(Instruction *op, Fact fact) {
  auto *call = dyn_cast<CallBase>(op);
  switch (fact) {
  case NoSignedWrap:
    return isa<OverflowingBinaryOperator, TruncInst>(op) && op->hasNoSignedWrap();
  case NotNegative:
    return isa<PossiblyNonNegInst>(op) && op->hasNonNeg();
  case Natural:
    return op->getType()->isIntegerTy() && isKnownNonNegative(op, op->getDataLayout());
  case Disjoint:
    return isa<PossiblyDisjointInst>(op) && cast<PossiblyDisjointInst>(op)->isDisjoint();
  case SameSign:
    return isa<ICmpInst>(op) && cast<ICmpInst>(op)->hasSameSign();
  case Reassociates:
    return isa<FPMathOperator>(op) && op->hasAllowReassoc();
  case NoNans:
    return isa<FPMathOperator>(op) && op->hasNoNaNs();
  case Plain:
    return !op->isVolatile() && !op->isAtomic();
  case Speculatable:
    return isSafeToSpeculativelyExecute(op);
  case Pure:
    return !op->mayReadOrWriteMemory() && !op->mayHaveSideEffects();
  case SparesMemory:
    return call && call->doesNotThrow() && call->willReturn() &&
           call->getMemoryEffects()
               .getWithoutLoc(IRMemLocation::ErrnoMem)
               .onlyAccessesInaccessibleMem();
  case MayThrow:
    return op->mayThrow();
  case Captured:
    return PointerMayBeCaptured(op, true);
  case Exceptional:
    return op->isEHPad() || isa<IndirectBrInst, CallBrInst>(op) ||
           (call && (call->hasFnAttr(Attribute::ReturnsTwice) || call->isMustTailCall()));
  case InDescriptor: {
    MDNode *tag = op->getMetadata(LLVMContext::MD_tbaa);
    auto *base = tag ? dyn_cast<MDNode>(tag->getOperand(0)) : nullptr;
    return base && base->getNumOperands() > 0 && base->getOperand(0).equalsStr("descriptor member");
  }
  default:
    return false;
  }
}

template <typename T> void forgetEffects(T &user, unsigned arguments) {
  for (auto kind : {Attribute::Memory, Attribute::NoSync, Attribute::NoFree, Attribute::WillReturn})
    user.removeFnAttr(kind);
  for (unsigned position = 0; position < arguments; ++position)
    for (auto kind : {Attribute::Captures, Attribute::ReadNone, Attribute::ReadOnly,
                      Attribute::WriteOnly, Attribute::Initializes})
      user.removeParamAttr(position, kind);
}
} // namespace

extern "C" {
void polyaccDescribe(void *words) {
  static_assert(sizeof(PassPluginLibraryInfo) == 5 * sizeof(void *));
  // After inlining, and before loops are vectorised or unrolled.
  auto join = [](PassBuilder &builder) {
    builder.registerOptimizerEarlyEPCallback(
        [](ModulePassManager &passes, OptimizationLevel, ThinOrFullLTOPhase) {
          passes.addPass(Offload());
        });
  };
  new (words) PassPluginLibraryInfo{LLVM_PLUGIN_API_VERSION, "polyacc", "1", join};
}

DominatorTree *polyaccNewDominators(Function *function) { return new DominatorTree(*function); }
void polyaccDeleteDominators(DominatorTree *tree) { delete tree; }
bool polyaccDominates(DominatorTree *tree, BasicBlock *one, BasicBlock *other) {
  return tree->dominates(one, other);
}

// Each loop's blocks, with its header first, and whether the source calls it parallel.
// Outer loops come before inner ones.
void polyaccLoops(DominatorTree *tree, void (*visit)(void *, BasicBlock *const *, size_t, bool), void *data) {
  LoopInfo loops(*tree);
  for (Loop *loop : loops.getLoopsInPreorder())
    // LLVM also calls every loop parallel that has no access.
    visit(data, loop->getBlocks().data(), loop->getNumBlocks(),
          findOptionMDForLoop(loop, "llvm.loop.parallel_accesses") && loop->isAnnotatedParallel());
}

Text polyaccOperation(Value *value) {
  StringRef name;
  if (auto *intrinsic = dyn_cast<IntrinsicInst>(value))
    name = Intrinsic::getBaseName(intrinsic->getIntrinsicID());
  else if (unsigned code = Operator::getOpcode(value); code != Instruction::UserOp1)
    name = Instruction::getOpcodeName(code);
  return {name.data(), name.size()};
}

Text polyaccPredicate(CmpInst *compare) {
  StringRef name = CmpInst::getPredicateName(compare->getPredicate());
  return {name.data(), name.size()};
}

// A variable that holds the value, best of the function whose source has `user`.
Text polyaccVariable(Value *value, Instruction *user) {
  SmallVector<DbgVariableRecord *> records;
  findDbgUsers(value, records);
  DILocation *place = user->getDebugLoc();
  StringRef name;
  for (DbgVariableRecord *record : reverse(records)) {
    DILocalVariable *variable = record->getVariable();
    bool isNear = place && variable->getScope()->getSubprogram() == place->getScope()->getSubprogram();
    if (!variable->isArtificial() && !record->getExpression()->isComplex() && (isNear || name.empty()))
      name = variable->getName();
  }
  return {name.data(), name.size()};
}

bool polyaccHas(Value *value, Fact fact) {
  if (auto *op = dyn_cast<Instruction>(value))
    return holds(op, fact);
  if (auto *function = dyn_cast<Function>(value))
    return fact == Final && function->hasExactDefinition() && function->isDSOLocal();
  auto *global = dyn_cast<GlobalVariable>(value);
  return fact == ReadOnly && global && global->isConstant();
}

// Gives each index of an address computation its scale, and the constant a null index.
bool polyaccOffsets(GEPOperator *address, Module *module, void (*visit)(void *, Value *, int64_t), void *data) {
  SmallMapVector<Value *, APInt, 4> indices;
  APInt constant(64, 0);
  if (!address->collectOffset(module->getDataLayout(), 64, indices, constant))
    return false;
  for (auto &[index, scale] : indices)
    visit(data, index, scale.getSExtValue());
  visit(data, nullptr, constant.getSExtValue());
  return true;
}

int64_t polyaccObjectBytes(Value *object, Module *module) {
  uint64_t bytes;
  return getObjectSize(object, bytes, module->getDataLayout(), nullptr) ? bytes : -1;
}

// The type of the structure that an access has a field of, if its tag tells.
void *polyaccStructure(Instruction *access) {
  MDNode *tag = access->getMetadata(LLVMContext::MD_tbaa);
  return tag && tag->getOperand(0) != tag->getOperand(1) ? tag->getOperand(0).get() : nullptr;
}

BasicBlock *polyaccSplitPredecessors(BasicBlock *block, BasicBlock **predecessors, size_t count) {
  return SplitBlockPredecessors(block, ArrayRef(predecessors, count), ".polyacc");
}

// Ends a block with a return of nothing, in place of its branch.
Instruction *polyaccReturnFrom(BasicBlock *block) {
  changeToUnreachable(block->getTerminator());
  block->getTerminator()->eraseFromParent();
  return ReturnInst::Create(block->getContext(), block);
}

void polyaccDefineAgain(Instruction *op, Value *other, BasicBlock *block) {
  SSAUpdater updater;
  updater.Initialize(op->getType(), op->getName());
  updater.AddAvailableValue(op->getParent(), op);
  updater.AddAvailableValue(block, other);
  for (Use *use : to_vector(make_pointer_range(op->uses())))
    if (auto *user = cast<Instruction>(use->getUser()); isa<PHINode>(user) || user->getParent() != op->getParent())
      updater.RewriteUse(*use);
  updater.UpdateDebugValues(op);
}

void polyaccOnlyIf(Instruction *op, Value *test) {
  op->moveBefore(SplitBlockAndInsertIfThen(test, op, false)->getIterator());
}

Instruction *polyaccCleanUpAfter(CallInst *call) {
  Function *function = call->getFunction();
  IRBuilder<> b(BasicBlock::Create(call->getContext(), "", function));
  if (!function->hasPersonalityFn()) {
    auto personality = call->getModule()->getOrInsertFunction("__gcc_personality_v0", FunctionType::get(b.getInt32Ty(), true));
    function->setPersonalityFn(cast<Constant>(personality.getCallee()));
  }
  LandingPadInst *pad = b.CreateLandingPad(StructType::get(b.getPtrTy(), b.getInt32Ty()), 0);
  pad->setCleanup(true);
  changeToInvokeAndSplitBasicBlock(call, b.GetInsertBlock());
  return b.CreateResume(pad);
}

Function *polyaccClone(Function *function) {
  ValueToValueMapTy values;
  return CloneFunction(function, values);
}

void polyaccInline(CallBase *call) {
  InlineFunctionInfo info;
  InlineFunction(*call, info);
}

void polyaccForgetEffects(Function *function) {
  forgetEffects(*function, function->arg_size());
  for (User *user : function->users())
    if (auto *call = dyn_cast<CallBase>(user))
      forgetEffects(*call, call->arg_size());
}
}
