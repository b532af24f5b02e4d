"""Buffers, accesses to their elements, and loops over shapes."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from . import integers
from .affine import ONE, ZERO, Affine, Index
from .builder import Block, Builder
from .scalars import number
from .values import (
    Array,
    Buffer,
    DType,
    Lazy,
    Scalar,
    Unsupported,
    Value,
    View,
    memref_type,
    mlir_type,
    python_int,
)

VIEW_OR_COPY = (
    "NumPy may give a view or a copy for `.real`, `.imag` or the reshape of an array that "
    "is not contiguous, and this write would tell which; use a `.copy()`"
)
MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_room(b: Builder, dtype: DType, shape: Index) -> None:
    """Compiled code does not test what `malloc` returns."""
    bounds = [extent.bound(1) for extent in shape]
    known = [bound for bound in bounds if bound is not None]
    limit = MEMORY_BYTES // dtype.itemsize
    if len(known) == len(bounds):
        test = f"{' * '.join(f'({it.python})' for it in known) or 1} <= {limit}"
        fits = math.prod(it.example for it in known) <= limit
        b.guards.add(test if fits else f"not {test}")
        if fits:
            return
    size = number(b, 1.0)
    for extent in shape:
        size *= number(b, python_int(extent), size.dtype)
    b.check(
        size.compare("le", limit).ssa,
        MemoryError,
        "an array is larger than this machine's memory",
    )


def allocate(b: Builder, dtype: DType, shape: Index) -> View:
    if all(extent.is_parametric for extent in shape):
        require_room(b, dtype, shape)
    origin = b.number()
    lasts = b.block is b.body and all(extent.is_parametric for extent in shape)
    token = ZERO if lasts else Affine.of(origin)
    buffer = Buffer(b.name("t"), dtype, shape, True, frozenset([origin]), token)
    b.emit(f"{buffer.ssa} = memref.alloc({b.indices(shape)}) : {buffer.type}")
    b.block.owned.append((buffer, token))
    return buffer.view


def subscripts(b: Builder, view: View, index: Index) -> Index:
    """Of the buffer."""
    return tuple(
        start if axis is None else start + integers.multiply(b, index[axis[0]], axis[1])
        for start, axis in zip(view.starts, view.axes)
    )


def element(b: Builder, array: Array, index: Index) -> Scalar:
    if isinstance(array, Lazy):
        return array.at(index)
    view = b.copies.get(array, array) if b.copies else array
    buffer, place = view.buffer, subscripts(b, view, index)
    b.loads.append((view, place))
    ssa = b.effect(f"memref.load {buffer.ssa}[{b.indices(place)}] : {buffer.type}")
    return Scalar(buffer.dtype, ssa)


def store(b: Builder, view: View, index: Index, value: Value) -> None:
    buffer, ssa = view.buffer, number(b, value, view.dtype).ssa
    place = b.indices(subscripts(b, view, index))
    b.written = dict.fromkeys(buffer.origins, b.location) | b.written
    for own, source in b.snapshots:
        if own & buffer.origins:
            raise Unsupported(VIEW_OR_COPY)
        if source & buffer.origins:
            b.outdated |= own
    b.emit(f"memref.store {ssa}, {buffer.ssa}[{place}] : {buffer.type}")


def counter(b: Builder, first: Affine, end: Affine, hint: str = "i") -> Affine:
    """A new symbol that, in the current block, runs from `first` to below `end`."""
    symbol = b.symbol(b.name(hint), max(first.bits, end.bits))
    symbol.low, symbol.high = first, end - 1
    b.block.facts += [symbol.affine - first, end - 1 - symbol.affine]
    return symbol.affine


def for_header(b: Builder, variable: Affine, first: Affine, end: Affine) -> str:
    first_, end_, step = map(b.index, (first, end, ONE))
    return f"scf.for {variable.symbols[0].ssa} = {first_} to {end_} step {step}"


def _extent(size: Affine) -> Affine:
    match size.terms, size.constant:
        case ((symbol, 1),), 0 if symbol.unclamped is not None:
            return symbol.unclamped
    return size


@contextmanager
def loops(b: Builder, shape: Index) -> Iterator[Index]:
    """A nest over `shape`, in row-major order."""
    if not shape:
        yield ()
    elif shape[0] == ONE:
        with loops(b, shape[1:]) as rest:
            yield (ZERO, *rest)
    else:
        end = _extent(shape[0])
        with b.inside() as body:
            variable = counter(b, ZERO, end)
            with loops(b, shape[1:]) as rest:
                yield (variable, *rest)
        b.region_op(0, for_header(b, variable, ZERO, end), body)


def fold(
    b: Builder,
    shape: Index,
    initial: Sequence[Scalar],
    step: Callable[[Index, list[Scalar]], Sequence[Value]],
    outer: Index = (),
) -> list[Scalar]:
    """A nest over `shape` that hands scalars from each iteration to the next."""
    if not shape:
        results = step(outer, list(initial))
        return [number(b, it, own.dtype).scalar for it, own in zip(results, initial)]
    if shape[0] == ONE:
        return fold(b, shape[1:], initial, step, (*outer, ZERO))
    end, types = _extent(shape[0]), [mlir_type(it.dtype) for it in initial]
    with b.inside() as body:
        variable = counter(b, ZERO, end)
        carried = [Scalar(it.dtype, b.name()) for it in initial]
        results = fold(b, shape[1:], carried, step, (*outer, variable))
        b.terminate([str(it.value) for it in results], types)
    pairs = (f"{it.value} = {number(b, own).ssa}" for it, own in zip(carried, initial))
    header = f"{for_header(b, variable, ZERO, end)} iter_args({', '.join(pairs)}) -> ({', '.join(types)})"
    names = b.region_op(len(types), header, body)
    return [Scalar(it.dtype, name) for it, name in zip(initial, names)]


@contextmanager
def only_if(b: Builder, condition: str) -> Iterator[Block]:
    with b.inside() as block:
        yield block
    b.region_op(0, f"scf.if {condition}", block)


def copy(b: Builder, array: Array, dtype: DType | None = None) -> View:
    result = allocate(b, array.dtype if dtype is None else dtype, array.shape)
    with loops(b, array.shape) as index:
        store(b, result, index, element(b, array, index))
    return result


def dense_strides(b: Builder, shape: Index) -> Index:
    return tuple(integers.product(b, shape[axis + 1 :]) for axis in range(len(shape)))


def reinterpret(
    b: Builder, buffer: Buffer, shape: Index, offset: Affine, strides: Index | None
) -> Buffer:
    """Another memref over the allocation of `buffer`. Without `strides` it is dense."""
    is_dense = strides is None and offset == ZERO
    steps = [b.index(it) for it in strides or dense_strides(b, shape)]
    if is_dense and steps:
        steps[-1] = "1"
    ssa = b.value(
        f"memref.reinterpret_cast {buffer.ssa} to offset: [{0 if is_dense else b.index(offset)}], "
        f"sizes: [{b.indices(shape)}], strides: [{', '.join(steps)}] : "
        f"{buffer.type} to {memref_type(buffer.dtype, len(shape), is_dense)}"
    )
    return Buffer(ssa, buffer.dtype, shape, is_dense, buffer.origins, buffer.token)


def layout(b: Builder, view: View) -> tuple[Affine, Index]:
    """The offset and the strides of `view` in its allocation."""
    buffer = view.buffer
    if buffer.is_dense:
        offset, own = ZERO, dense_strides(b, buffer.shape)
    else:
        rank = len(buffer.shape)
        base = memref_type(buffer.dtype, 0, True)
        types = ", ".join([base] + ["index"] * (2 * rank + 1))
        names = b.region_op(
            2 * rank + 2,
            f"memref.extract_strided_metadata {buffer.ssa} : {buffer.type} -> {types}",
        )
        offset, own = (
            b.symbol(names[1]).affine,
            tuple(b.symbol(it).affine for it in names[rank + 2 :]),
        )
    strides = [ZERO] * len(view.shape)
    for start, axis, stride in zip(view.starts, view.axes, own):
        offset += integers.multiply(b, start, stride)
        if axis is not None:
            strides[axis[0]] += integers.multiply(b, axis[1], stride)
    return offset, tuple(ONE if it == ZERO else it for it in strides)


def as_buffer(b: Builder, view: View, is_dense: bool) -> Buffer:
    """One memref for `view`. Only a whole dense buffer can be asked for as dense."""
    if view.is_whole and view.buffer.is_dense == is_dense:
        return view.buffer
    return reinterpret(b, view.buffer, view.shape, *layout(b, view))
