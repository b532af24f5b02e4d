// What MLIR's C API cannot do. src/glue.rs is the other side of this file.

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>

using namespace mlir;

extern "C" {
struct PolyaccOption {
  MlirStringRef name, help;
};

// A pass or a pipeline. It lives as long as the process. The callbacks take
// one value for each option, which is empty if the option is not set.
struct PolyaccEntry {
  MlirStringRef name, summary;
  const PolyaccOption *options;
  size_t optionCount;
  // Replies with an error if it fails, else with a pipeline's expansion.
  bool (*configure)(const PolyaccEntry *, const MlirStringRef *values,
                    MlirStringCallback reply, void *replyData);
  bool (*run)(const PolyaccEntry *, const MlirStringRef *values, MlirOperation);
};

void polyaccInsertDialect(MlirDialectRegistry registry);
}

namespace {
using ErrorHandler = function_ref<LogicalResult(const Twine &)>;

// The options of an entry, declared in a pass or in a pipeline's option set.
template <typename Option> class Settings {
public:
  template <typename Owner>
  Settings(Owner &owner, const PolyaccEntry *entry) : entry(entry) {
    for (const PolyaccOption &option :
         ArrayRef(entry->options, entry->optionCount))
      options.emplace_back(owner, unwrap(option.name),
                           llvm::cl::desc(unwrap(option.help)));
  }

  FailureOr<std::string> configure(ErrorHandler onError) const {
    std::string reply;
    auto append = [](MlirStringRef text, void *reply) {
      static_cast<std::string *>(reply)->append(text.data, text.length);
    };
    if (entry->configure(entry, values().data(), append, &reply))
      return reply;
    (void)onError(unwrap(entry->name) + ": " + reply + "\n");
    return failure();
  }

  bool run(Operation *op) const {
    return entry->run(entry, values().data(), wrap(op));
  }

private:
  SmallVector<MlirStringRef> values() const {
    SmallVector<MlirStringRef> values;
    for (const Option &option : options)
      values.push_back(wrap(StringRef(option.getValue())));
    return values;
  }

  const PolyaccEntry *entry;
  std::deque<Option> options;
};

class RustPass : public OperationPass<ModuleOp> {
public:
  explicit RustPass(const PolyaccEntry *entry)
      : OperationPass(TypeID::getFromOpaquePointer(entry)), entry(entry),
        settings(*this, entry) {}

  StringRef getName() const override { return unwrap(entry->name); }
  StringRef getArgument() const override { return unwrap(entry->name); }
  StringRef getDescription() const override { return unwrap(entry->summary); }

  // No dialect may be loaded while a pass runs, and ours run upstream's.
  void getDependentDialects(DialectRegistry &registry) const override {
    registerAllDialects(registry);
    polyaccInsertDialect(wrap(&registry));
  }

  LogicalResult initializeOptions(StringRef text,
                                  ErrorHandler onError) override {
    return success(succeeded(Pass::initializeOptions(text, onError)) &&
                   succeeded(settings.configure(onError)));
  }

private:
  std::unique_ptr<Pass> clonePass() const override {
    return std::make_unique<RustPass>(entry);
  }

  void runOnOperation() override {
    if (!settings.run(getOperation()))
      signalPassFailure();
  }

  const PolyaccEntry *entry;
  Settings<Option<std::string>> settings;
};

struct PipelineOptions : detail::PassOptions {
  explicit PipelineOptions(const PolyaccEntry *entry)
      : settings(*this, entry) {}
  Settings<Option<std::string>> settings;
};
} // namespace

extern "C" {
void polyaccRegisterDialects(MlirDialectRegistry registry) {
  registerAllDialects(*unwrap(registry));
  registerAllExtensions(*unwrap(registry));
  registerAllToLLVMIRTranslations(*unwrap(registry));
  polyaccInsertDialect(registry);
}

void polyaccRegisterPass(const PolyaccEntry *entry) {
  registerPass([entry] { return std::make_unique<RustPass>(entry); });
}

void polyaccRegisterPipeline(const PolyaccEntry *entry) {
  auto build = [entry](OpPassManager &manager, StringRef text,
                       ErrorHandler onError) -> LogicalResult {
    PipelineOptions options(entry);
    std::string errors;
    llvm::raw_string_ostream stream(errors);
    if (failed(options.parseFromString(text, stream)))
      return onError(errors);
    FailureOr<std::string> passes = options.settings.configure(onError);
    if (failed(passes))
      return failure();
    if (failed(parsePassPipeline(*passes, manager, stream)))
      return onError(errors);
    return success();
  };
  registerPassPipeline(unwrap(entry->name), unwrap(entry->summary), build,
                       [entry](auto show) { show(PipelineOptions(entry)); });
}

int polyaccOptMain(int argc, char **argv) {
  DialectRegistry registry;
  polyaccRegisterDialects(wrap(&registry));
  return asMainReturnCode(
      MlirOptMain(argc, argv, "polyacc optimizer driver\n", registry));
}

void polyaccEmitWarning(MlirLocation location, MlirStringRef message) {
  emitWarning(unwrap(location), unwrap(message));
}

void polyaccEmitRemark(MlirLocation location, MlirStringRef message) {
  emitRemark(unwrap(location), unwrap(message));
}

void polyaccDropNuw(MlirOperation root) {
  unwrap(root)->walk([](Operation *each) {
    TypeSwitch<Operation *>(each)
        .Case<LLVM::AddOp, LLVM::MulOp>([](auto op) {
          op.setOverflowFlags(bitEnumClear(op.getOverflowFlags(),
                                           LLVM::IntegerOverflowFlags::nuw));
        })
        .Case([](LLVM::GEPOp op) {
          op.setNoWrapFlags(
              bitEnumClear(op.getNoWrapFlags(), LLVM::GEPNoWrapFlags::nuw));
        });
  });
}

bool polyaccIsPure(MlirOperation op) { return isPure(unwrap(op)); }

MlirStringRef polyaccMissingResource(MlirAttribute attribute) {
  auto elements = dyn_cast<DenseResourceElementsAttr>(unwrap(attribute));
  if (!elements || elements.getRawHandle().getBlob())
    return wrap(StringRef());
  return wrap(elements.getRawHandle().getKey());
}
}
