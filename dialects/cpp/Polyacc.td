// The polyacc dialect.
//
// No operation but `parts` declares its side effects, so no upstream pass
// deletes, merges or moves one.

include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Polyacc_Dialect : Dialect {
  let name = "polyacc";
  let cppNamespace = "::polyacc";
  let summary = "Polyhedral models of loop nests, and their offload to a GPU";
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
  let useDefaultTypePrinterParser = 1;
}

class Polyacc_Op<string mnemonic, list<Trait> traits = []>
    : Op<Polyacc_Dialect, mnemonic, traits>;

def Scalar : AnyTypeOf<[AnyInteger, Index, AnyFloat], "integer, index or float">;
def ScalarTypeAttr : TypeAttrOf<Scalar>;

def Polyacc_PartsOp : Polyacc_Op<"parts", [Pure]> {
  let summary = "A view of a memref's elements as their scalar parts";
  let description = [{
    A complex number has two parts, and a vector one for each lane. They are a
    new last dimension, or else follow each other in a flat vector. The part of
    an 8-bit float, or of an integer that is not signless, is its bits.
  }];
  let arguments = (ins AnyStridedMemRef:$source);
  let results = (outs AnyStridedMemRef:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
}

//===----------------------------------------------------------------------===//
// The model of a static control part. Sets, relations and trees are isl text.
//===----------------------------------------------------------------------===//

def InScop : HasParent<"ScopOp">;
def InStmt : PredOpTrait<"it is inside a 'polyacc.stmt'",
    CPred<"$_op.getParentOfType<::polyacc::StmtOp>()">>;

def Polyacc_ScopOp : Polyacc_Op<"scop",
    [NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "A static control part: its model, and the code it came from";
  let description = [{
    Means what `original` means. `model` declares the parameters, arrays and
    statements; `source_order` orders the statements' instances as `original`
    does, and `schedule` is a better order, once one has been found.

    The operation is no affine scope, so what is valid in `original` is valid
    in any other region at the same place.
  }];
  let arguments = (ins StrAttr:$context_set, StrAttr:$source_order,
                       OptionalAttr<StrAttr>:$schedule);
  let regions = (region SizedRegion<1>:$model, SizedRegion<1>:$original);
  let assemblyFormat = [{
    `context` $context_set `source_order` $source_order (`schedule` $schedule^)?
    attr-dict-with-keyword $model `original` $original
  }];
}

def Polyacc_ParamOp : Polyacc_Op<"param", [InScop]> {
  let summary = "Gives a value from above the name of an isl parameter";
  let arguments = (ins StrAttr:$name, Index:$value);
  let assemblyFormat = "$name $value attr-dict `:` type($value)";
}

def Polyacc_ArrayOp : Polyacc_Op<"array", [InScop]> {
  let summary = "Gives a buffer from above the name of an isl tuple";
  let description = [{
    With `dead_after`, nothing reads what the SCoP leaves in the buffer.
  }];
  let arguments = (ins StrAttr:$name, MemRefOf<[Scalar]>:$host,
                       UnitAttr:$dead_after);
  let assemblyFormat = "$name $host attr-dict `:` type($host)";
}

def Polyacc_TemporaryOp : Polyacc_Op<"temporary", [InScop]> {
  let summary = "An array that is born and dies in the SCoP";
  let description = [{
    Its size follows from its accesses. `cells` counts its leading subscripts
    that only tell loop iterations apart.
  }];
  let arguments = (ins StrAttr:$name,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$rank,
                       ScalarTypeAttr:$element_type,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$cells);
  let assemblyFormat = "$name `rank` $rank attr-dict `:` $element_type";
}

def Polyacc_ForbidOp : Polyacc_Op<"forbid", [InScop]> {
  let summary = "The model holds only for parameters that make a set empty";
  let arguments = (ins StrAttr:$set, StrAttr:$reason);
  let assemblyFormat = "$set $reason attr-dict";
}

def Polyacc_AssumeOp : Polyacc_Op<"assume", [InScop]> {
  let summary = "The model holds only if a condition from above is true";
  let arguments = (ins I1:$condition, StrAttr:$reason);
  let assemblyFormat = "$condition $reason attr-dict";
}

def Polyacc_KillOp : Polyacc_Op<"kill", [InScop]> {
  let summary = "A phantom statement that leaves a whole array undefined";
  let description = [{
    It has a place in the schedule like a statement. `array` names a
    `polyacc.array` or a `polyacc.temporary`.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$domain, StrAttr:$array);
  let assemblyFormat = "$name $domain `array` $array attr-dict";
}

def Polyacc_StmtOp : Polyacc_Op<"stmt", [InScop, NoTerminator, SingleBlock,
    PredOpTrait<"its block arguments are indices", CPred<[{
      $_op.getRegion(0).empty() ||
      ::llvm::all_of($_op.getRegion(0).getArgumentTypes(),
                     ::llvm::IsaPred<::mlir::IndexType>)
    }]>>]> {
  let summary = "A statement, run once for each point of its domain";
  let description = [{
    The block has one argument for each dimension of the domain. It may use
    scalars from above the SCoP. An access under an `scf.if` is a may-access.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$domain);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$name $domain attr-dict-with-keyword $region";
}

class Polyacc_AccessOp<string mnemonic> : Polyacc_Op<mnemonic, [InStmt,
    PredOpTrait<"it has one subscript for each indirect dimension", CPred<[{
      $subscripts.size() == getIndirect().value_or(::llvm::ArrayRef<int64_t>()).size()
    }]>>]> {
  let description = [{
    The subscripts of the `indirect` dimensions depend on data: they are the
    operands, and the relation only bounds them. `reduction` names the operator
    of the reduction whose accumulator is accessed.
  }];
  dag element = (ins StrAttr:$relation, Variadic<Index>:$subscripts,
                     OptionalAttr<DenseI64ArrayAttr>:$indirect,
                     OptionalAttr<StrAttr>:$reduction);
  string elementFormat = [{
    $relation (`at` `(` $subscripts^ `)`)? attr-dict `:` type($value)
  }];
}

def Polyacc_ReadOp : Polyacc_AccessOp<"read"> {
  let summary = "Reads the element that a relation maps this instance to";
  let arguments = element;
  let results = (outs Scalar:$value);
  let assemblyFormat = elementFormat;
}

def Polyacc_WriteOp : Polyacc_AccessOp<"write"> {
  let summary = "Writes the element that a relation maps this instance to";
  let arguments = !con((ins Scalar:$value), element);
  let assemblyFormat = "$value" # elementFormat;
}

//===----------------------------------------------------------------------===//
// Host code that drives the device.
//===----------------------------------------------------------------------===//

def Session : TypeDef<Polyacc_Dialect, "Session"> {
  let mnemonic = "session";
  let summary = "one attempt to run a SCoP on the device";
  let description = [{
    Once a session is declined or has failed, operations on it do nothing.
  }];
}

def DevicePointer : LLVM_PointerInAddressSpace<1>;

class OnePerDimension<string group> : PredOpTrait<
    "'" # group # "' has one entry for each dimension of the host array",
    CPred<"int64_t($" # group # ".size()) == " # Rank<"host">.result>>;

def Polyacc_OpenOp : Polyacc_Op<"open"> {
  let summary = "Starts a session, without touching the driver";
  let description = [{
    With `managed`, arrays in managed memory stay where they are. With
    `constants`, an array may be part of a constant global, which then stays on
    the device. In a function that has a `polyacc.device_entry`, the session is
    part of the call of `NAME_device`, if there is one.
  }];
  let arguments = (ins StrAttr:$name, UnitAttr:$managed, UnitAttr:$constants);
  let results = (outs Session:$session);
  let assemblyFormat = "$name attr-dict `:` qualified(type($session))";
}

def Polyacc_RequireOp : Polyacc_Op<"require"> {
  let summary = "Declines the session unless a condition holds";
  let description = [{
    An `advisory` condition only says that the host would be faster, so
    `NAME_device` ignores it.
  }];
  let arguments = (ins Session:$session, I1:$condition, StrAttr:$reason,
                       UnitAttr:$advisory);
  let assemblyFormat = "$session `,` $condition $reason attr-dict";
}

def Polyacc_WeighOp : Polyacc_Op<"weigh"> {
  let summary = "Declines the session unless the device is expected to win";
  let description = [{
    `formulas` give the seconds of the host, of the copies and of the device, as
    `polyacc_runtime.h` encodes them. Until the card is known, it is taken to be
    an sm_`arch`. `NAME_device` ignores this.
  }];
  let arguments = (ins Session:$session, Variadic<I64>:$parameters,
                       I64Attr:$arch, DenseI64ArrayAttr:$formulas);
  let assemblyFormat = "$session `at` ` ` `[` $parameters `]` attr-dict";
}

def Polyacc_ChooseOp : Polyacc_Op<"choose"> {
  let summary = "The values of formulas on the session's card, which pick versions";
  let arguments = (ins Session:$session, Variadic<I64>:$parameters,
                       DenseI64ArrayAttr:$formulas);
  let results = (outs Variadic<I64>:$choices);
  let assemblyFormat = "$session `at` ` ` `[` $parameters `]` attr-dict `:` type($choices)";
}

def Polyacc_TouchOp : Polyacc_Op<"touch", [AttrSizedOperandSegments,
    OnePerDimension<"origin">, OnePerDimension<"sizes">]> {
  let summary = "Declares the box of a host array that the SCoP touches";
  let description = [{
    Declines the session if a non-empty box leaves the array's dimensions, or
    if a written box overlaps itself or another box.
  }];
  let arguments = (ins Session:$session, AnyMemRef:$host, Variadic<I64>:$origin,
                       Variadic<I64>:$sizes, OptionalAttr<StrAttr>:$name,
                       UnitAttr:$written);
  let assemblyFormat = [{
    $session `,` $host `from` ` ` `[` $origin `]` `sizes` ` ` `[` $sizes `]`
    attr-dict `:` type($host)
  }];
}

def Polyacc_ConnectOp : Polyacc_Op<"connect"> {
  let summary = "Loads the driver and the kernels";
  let description = [{
    Gives NN of the sm_NN image in use, or 0 if the session is declined or
    there is no usable device.
  }];
  let arguments = (ins Session:$session);
  let results = (outs I32:$arch);
  let assemblyFormat = "$session attr-dict `:` type($arch)";
}

def Polyacc_AllocOp : Polyacc_Op<"alloc"> {
  let summary = "A dense row-major device array that lives until the close";
  let description = [{
    Declines the session if the array has more than `limit` elements.
  }];
  let arguments = (ins Session:$session, Variadic<I64>:$extents,
                       ScalarTypeAttr:$element_type, I64Attr:$limit);
  let results = (outs DevicePointer:$device);
  let assemblyFormat = [{
    $session `extents` ` ` `[` $extents `]` `of` $element_type `limit` $limit
    attr-dict `:` qualified(type($device))
  }];
}

def Polyacc_PlaceOp : Polyacc_Op<"place",
    [OnePerDimension<"extents">, OnePerDimension<"placed">]> {
  let summary = "The device array for a host array, which may be that very one";
  let description = [{
    If `usable` holds, and the device can reach `host`, and it is dense, and its
    rows start and end at multiples of `alignment` bytes, gives it and extents
    of its own. Copies between the two then do nothing. Otherwise this is
    `polyacc.alloc`, and gives `extents` back. The device also reaches its copy
    of a constant, and in a span its copy of any array. A vector with
    `any_length` may end anywhere.
  }];
  let arguments = (ins Session:$session, AnyMemRef:$host, I1:$usable,
                       Variadic<I64>:$extents, I64Attr:$limit,
                       ConfinedAttr<I64Attr, [IntPositive]>:$alignment,
                       UnitAttr:$written, UnitAttr:$any_length);
  let results = (outs DevicePointer:$device, Variadic<I64>:$placed);
  let assemblyFormat = [{
    $session `,` $host `if` $usable `extents` ` ` `[` $extents `]`
    `limit` $limit `alignment` $alignment attr-dict `:` type($host)
    `->` qualified(type($device)) (`,` type($placed)^)?
  }];
}

def Polyacc_NextPieceOp : Polyacc_Op<"next_piece"> {
  let summary = "The condition of a loop that runs a SCoP some rows at a time";
  let description = [{
    The first piece is all `rows`. If that does not fit on the device, shorter
    ones follow, in multiples of `unit`. Arrays that are allocated in such a
    piece have only the rows from `first` to below `end`.
  }];
  let arguments = (ins Session:$session, I64:$rows,
                       ConfinedAttr<I64Attr, [IntPositive]>:$unit);
  let results = (outs I1:$exists, I64:$first, I64:$end);
  let assemblyFormat = "$session `rows` $rows `unit` $unit attr-dict";
}

def Polyacc_FetchOp : Polyacc_Op<"fetch"> {
  let summary = "The bits of an argument of rank 0, which may be on the device";
  let arguments = (ins Session:$session, MemRefRankOf<[Scalar], [0]>:$host);
  let results = (outs I64:$bits);
  let assemblyFormat = "$session `,` $host attr-dict `:` type($host)";
}

def Polyacc_MaskOp : Polyacc_Op<"mask"> {
  let summary = "A cleared byte for each element of a device array";
  let description = [{
    Kernels set the byte of each element that they write, and `polyacc.copy_out`
    skips the others. It is null if the array is the caller's own.
  }];
  let arguments = (ins Session:$session, DevicePointer:$device,
                       Variadic<I64>:$extents);
  let results = (outs DevicePointer:$mask);
  let assemblyFormat = [{
    $session `,` $device `extents` ` ` `[` $extents `]` attr-dict
    `:` qualified(type($mask))
  }];
}

def Polyacc_FlagOp : Polyacc_Op<"flag"> {
  let summary = "A cleared i32 that kernels set when a subscript is out of bounds";
  let description = [{
    The session then copies nothing out, and is declined.
  }];
  let arguments = (ins Session:$session);
  let results = (outs DevicePointer:$flag);
  let assemblyFormat = "$session attr-dict `:` qualified(type($flag))";
}

def Polyacc_OutOfBoundsOp : Polyacc_Op<"out_of_bounds"> {
  let summary = "Tells the caller that loops for the CPU met a subscript out of bounds";
  let arguments = (ins StrAttr:$name);
  let assemblyFormat = "$name attr-dict";
}

class Polyacc_CopyOp<string mnemonic, list<Trait> traits = []>
    : Polyacc_Op<mnemonic, traits # [AttrSizedOperandSegments,
        OnePerDimension<"origin">, OnePerDimension<"sizes">,
        OnePerDimension<"extents">]> {
  dag box = (ins Session:$session, AnyMemRef:$host, Variadic<I64>:$origin,
                 Variadic<I64>:$sizes, DevicePointer:$device,
                 Variadic<I64>:$extents);
  let assemblyFormat = [{
    $session `,` $host `from` ` ` `[` $origin `]` `sizes` ` ` `[` $sizes `]`
    `to` $device `extents` ` ` `[` $extents `]` attr-dict `:` type($host)
  }];
}

def Polyacc_CopyInOp : Polyacc_CopyOp<"copy_in"> {
  let summary = "Copies a box of a host array to the same device subscripts";
  let arguments = box;
}

def Polyacc_CopyOutOp : Polyacc_CopyOp<"copy_out",
    [PredOpTrait<"'steps' has one entry for each dimension of the host array",
        CPred<"!getSteps() || getSteps()->size() == $origin.size()">>]> {
  let summary = "Copies a box back, once every kernel has succeeded";
  let description = [{
    `steps` are the distances between the box's subscripts, if not 1.
  }];
  let arguments = !con(box, (ins OptionalAttr<DenseI64ArrayAttr>:$steps));
}

def Polyacc_LaunchOp : Polyacc_Op<"launch"> {
  let summary = "Queues a kernel on a one-dimensional grid, unless it is empty";
  let description = [{
    `shared_bytes` is each block's dynamic shared memory, which the kernel reaches through
    `gpu.dynamic_shared_memory`. If the card has too little, the session fails.
  }];
  let arguments = (ins Session:$session, I64:$blocks,
                       Variadic<AnyTypeOf<[Scalar, DevicePointer]>>:$arguments,
                       SymbolRefAttr:$kernel,
                       ConfinedAttr<I32Attr, [IntPositive]>:$threads,
                       DefaultValuedOptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative]>,
                                                 "0">:$shared_bytes);
  let assemblyFormat = [{
    $session $kernel `blocks` $blocks `threads` $threads
    `args` `(` ($arguments^ `:` type($arguments))? `)` attr-dict
  }];
}

def Polyacc_TensorMapOp : Polyacc_Op<"tensor_map", [AttrSizedOperandSegments, PredOpTrait<
    "it has 16 results, and as many ends and sizes as extents",
    CPred<"$words.size() == 16 && $ends.size() == $extents.size() && getSizes().size() == $extents.size()">>]> {
  let summary = "The words of a CUtensorMap for a device array of 16-bit elements";
  let description = [{
    TMA copies boxes of `sizes` with the 128-byte swizzle, and gives zeros from
    `ends` on. The words of a kernel's maps are the last arguments of its launch,
    and it takes them as one parameter.
  }];
  let arguments = (ins Session:$session, DevicePointer:$device, Variadic<I64>:$extents,
                       Variadic<I64>:$ends, DenseI64ArrayAttr:$sizes);
  let results = (outs Variadic<I64>:$words);
  let assemblyFormat = [{
    $session `,` $device `extents` ` ` `[` $extents `]` `ends` ` ` `[` $ends `]`
    attr-dict `:` qualified(type($device)) `->` type($words)
  }];
}

def Polyacc_BorrowOp : Polyacc_Op<"borrow", [PredOpTrait<
    "it has one result and one entry of 'written' for each array",
    CPred<"$arrays.size() == $copies.size() && int64_t($arrays.size()) == int64_t(getWritten().size())">>]> {
  let summary = "Waits for the kernels, and gives the host copies of device arrays";
  let description = [{
    They may be used if `done` is true, until `polyacc.give_back`.
  }];
  let arguments = (ins Session:$session, Variadic<DevicePointer>:$arrays,
                       DenseI64ArrayAttr:$written);
  let results = (outs I1:$done, Variadic<DevicePointer>:$copies);
  let assemblyFormat = "$session `arrays` `(` $arrays `)` attr-dict `:` functional-type($arrays, results)";
}

def Polyacc_GiveBackOp : Polyacc_Op<"give_back"> {
  let summary = "Copies the borrowed arrays that are `written` back to the device";
  let arguments = (ins Session:$session);
  let assemblyFormat = "$session attr-dict";
}

def Polyacc_CloseOp : Polyacc_Op<"close"> {
  let summary = "Ends a session; false means that the host must do the work";
  let description = [{
    In a call of `NAME_device` a failure leaves the function instead.
  }];
  let arguments = (ins Session:$session);
  let results = (outs I1:$done);
  let assemblyFormat = "$session attr-dict `:` type($done)";
}

//===----------------------------------------------------------------------===//
// Host code between sessions.
//===----------------------------------------------------------------------===//

def Polyacc_BeginSpanOp : Polyacc_Op<"begin_span"> {
  let summary = "From here on, sessions leave their arrays on the device";
  let description = [{
    Host code must then announce what it touches, in this function and in all
    that it calls. Spans nest, and a call of `NAME_device` has none.
  }];
  let assemblyFormat = "attr-dict";
}

def Polyacc_EndSpanOp : Polyacc_Op<"end_span"> {
  let summary = "Brings everything home, unless another span is around it";
  let assemblyFormat = "attr-dict";
}

def Polyacc_AnnounceOp : Polyacc_Op<"access", [AttrSizedOperandSegments,
    OnePerDimension<"origin">, OnePerDimension<"sizes">]> {
  let summary = "Announces the host's accesses to a box of an array";
  let description = [{
    `written` without `read` says that no value in the box is needed any more.
    `host_version` marks code that runs in place of a session.
  }];
  let arguments = (ins AnyMemRef:$host, Variadic<I64>:$origin, Variadic<I64>:$sizes,
                       UnitAttr:$read, UnitAttr:$written, UnitAttr:$host_version);
  let assemblyFormat = [{
    $host `from` ` ` `[` $origin `]` `sizes` ` ` `[` $sizes `]` attr-dict `:` type($host)
  }];
}

def Polyacc_SuspendOp : Polyacc_Op<"suspend"> {
  let summary = "Brings everything home, for code that announces nothing";
  let results = (outs I64:$state);
  let assemblyFormat = "attr-dict";
}

def Polyacc_ResumeOp : Polyacc_Op<"resume"> {
  let summary = "Follows that code";
  let arguments = (ins I64:$state);
  let assemblyFormat = "$state attr-dict";
}
