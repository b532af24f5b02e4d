"""Broadcasting, array expressions, and assignments to arrays."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from . import integers, memory, operators
from .affine import ONE, ZERO, Affine, Index
from .builder import Builder
from .scalars import affine, number, result_type
from .values import (
    ARRAYS,
    BOOL,
    INT,
    Array,
    DType,
    Lazy,
    Masked,
    Scalar,
    Value,
    View,
    dtype_of,
    is_number,
)

MISMATCH = "operands could not be broadcast together"


def in_memory(b: Builder, value: Value) -> Value:
    """Computes an array expression. Any other value is left as it is."""
    if isinstance(value, tuple):
        return type(value)(in_memory(b, it) for it in value)
    if isinstance(value, Masked):
        return compress(b, value)
    return memory.copy(b, value) if isinstance(value, Lazy) else value


def as_array(b: Builder, value: Value) -> Array:
    """As `numpy.asarray` converts. An expression stays one."""
    if isinstance(value, tuple):
        return from_items(b, value, None)
    if isinstance(value, Masked):
        return compress(b, value)
    if isinstance(value, View | Lazy):
        return value
    return Lazy(dtype_of(value), (), lambda _: number(b, value).scalar, value)


def from_items(b: Builder, items: tuple[Value, ...], dtype: DType | None) -> View:
    parts = [from_items(b, it, dtype) if isinstance(it, tuple) else it for it in items]
    parts = [it if is_number(it) else as_array(b, it) for it in parts]
    if dtype is None:
        dtype = np.result_type(*map(dtype_of, parts or [0.0]))
    shapes = [() if is_number(it) else it.shape for it in parts] or [()]
    for shape in shapes:
        require_shape(b, shape, shapes[0], "the items of an array differ in shape")
    result = memory.allocate(b, dtype, (Affine.of(len(parts)), *shapes[0]))
    for position, part in enumerate(parts):
        with memory.loops(b, shapes[0]) as index:
            value = part if is_number(part) else memory.element(b, part, index)
            memory.store(b, result, (Affine.of(position), *index), value)
    return result


def require_shape(
    b: Builder,
    shape: Index,
    wanted: Index,
    message: str,
    error: type[Exception] = ValueError,
) -> None:
    if len(shape) != len(wanted):
        raise error(message)
    for one, other in zip(shape, wanted):
        if not b.equal(one, other):
            b.check(b.compare("eq", one, other), error, message)
            b.block.facts += [one - other, other - one]


def _counted(b: Builder, count: Scalar, is_set: Scalar) -> list[Value]:
    return [(number(b, count) + number(b, is_set, INT)).scalar]


def count_true(b: Builder, mask: Array) -> Affine:
    def step(index: Index, counts: list[Scalar]) -> list[Value]:
        return _counted(b, counts[0], memory.element(b, mask, index))

    count = affine(b, memory.fold(b, mask.shape, [number(b, 0).scalar], step)[0])
    count.symbols[0].cases = [[count]]
    return count


def compress(b: Builder, masked: Masked) -> View:
    """Moves the selected elements, or rows, together."""
    mask, values = in_memory(b, masked.mask), masked.values
    rest = values.shape[len(mask.shape) :]
    count = count_true(b, mask)
    if isinstance(values, View) and not rest:
        # Storing each element, to be overwritten unless it is selected, needs no branch.
        room = memory.allocate(b, values.dtype, (count + 1,))

        def step(index: Index, counts: list[Scalar]) -> list[Value]:
            memory.store(
                b, room, (affine(b, counts[0]),), memory.element(b, values, index)
            )
            return _counted(b, counts[0], memory.element(b, mask, index))

        memory.fold(b, mask.shape, [number(b, 0).scalar], step)
        return memory.reinterpret(b, room.buffer, (count,), ZERO, None).view
    result = memory.allocate(b, values.dtype, (count, *rest))

    def move(index: Index, position: Affine) -> None:
        with memory.loops(b, rest) as inner:
            value = memory.element(b, values, (*index, *inner))
            memory.store(b, result, (position, *inner), value)

    for_each_true(b, mask, move)
    return result


def for_each_true(
    b: Builder, mask: Array, body: Callable[[Index, Affine], None]
) -> None:
    """`body` gets each true element's index, and how many came before it."""

    def step(index: Index, counts: list[Scalar]) -> list[Value]:
        is_set = memory.element(b, mask, index)
        with memory.only_if(b, number(b, is_set).ssa):
            body(index, affine(b, counts[0]))
        return _counted(b, counts[0], is_set)

    memory.fold(b, mask.shape, [number(b, 0).scalar], step)


def _common_size(b: Builder, one: Affine, other: Affine) -> Affine:
    if one == ONE or other == ONE:
        return one + other - 1
    if b.equal(one, other):
        return one if other.terms else other
    if b.equal(other, ONE):
        return one
    if b.equal(one, ONE):
        return other
    return integers.choose(b, b.compare("eq", one, ONE), other, one)


def common_shape(b: Builder, shapes: Sequence[Index]) -> Index:
    rank = max(map(len, shapes))
    padded = [(ONE,) * (rank - len(shape)) + shape for shape in shapes]
    combine = functools.partial(_common_size, b)
    return tuple(functools.reduce(combine, sizes) for sizes in zip(*padded))


def reader(
    b: Builder, operand: Value, shape: Index, error: type[Exception] = ValueError
) -> Callable[[Index], Value]:
    """The element of `operand` at each index of `shape`, to which it must broadcast."""
    if is_number(operand):
        return lambda _: operand
    array = as_array(b, operand)
    extra = len(array.shape) - len(shape)
    steps: list[bool | str] = []
    for own, wanted in zip(array.shape, ((ONE,) * extra + shape)[-len(array.shape) :]):
        if own != ONE and b.equal(own, wanted):
            steps.append(True)
        elif b.equal(own, ONE):
            steps.append(False)
        else:
            is_equal = b.compare("eq", own, wanted)
            fits = b.value(f"arith.ori {is_equal}, {b.compare('eq', own, ONE)} : i1")
            b.check(fits, error, MISMATCH)
            steps.append(is_equal)

    def read(index: Index) -> Scalar:
        index = ((ZERO,) * extra + index)[len(index) + max(extra, 0) - len(steps) :]
        own = (
            integers.choose(b, step, it, ZERO) if isinstance(step, str) else it * step
            for it, step in zip(index, steps)
        )
        return memory.element(b, array, tuple(own))

    return read


def _rank(shape: Index) -> int:
    return sum(size != ONE for size in shape)


def key_of(value: Value) -> object:
    return value.key if isinstance(value, Lazy) else (type(value), value)


def mapped(
    b: Builder,
    function: Callable[..., Value],
    dtype: DType,
    operands: Sequence[Value],
    name: Hashable,
) -> Value:
    """`function` of each element of `operands`, broadcast together."""
    arrays = [it for it in operands if not is_number(it)]
    if not arrays:
        return function(*operands)
    if all(
        isinstance(it, Masked)
        and key_of(it.mask) == key_of(arrays[0].mask)
        and len(it.mask.shape) == len(it.values.shape)
        for it in arrays
    ):
        inner = [it.values if isinstance(it, Masked) else it for it in operands]
        return Masked(mapped(b, function, dtype, inner, name), arrays[0].mask)
    operands = [it if is_number(it) else as_array(b, it) for it in operands]
    shape = common_shape(b, [it.shape for it in operands if not is_number(it)])
    # An expression that is broadcast would be computed many times over.
    operands = [
        in_memory(b, it)
        if isinstance(it, Lazy) and _rank(it.shape) < _rank(shape)
        else it
        for it in operands
    ]
    readers, location = [reader(b, it, shape) for it in operands], b.location

    def at(index: Index) -> Scalar:
        elements = [read(index) for read in readers]
        with b.at(location):
            return number(b, function(*elements), dtype).scalar

    return (
        Lazy(dtype, shape, at, (name, dtype, *map(key_of, operands)))
        if shape
        else at(())
    )


def with_dtype(b: Builder, value: Value) -> Value:
    """A tuple or a list as an array. Any other operand is left as it is."""
    return as_array(b, value) if isinstance(value, tuple) else value


def apply(
    b: Builder, ufunc: np.ufunc, *operands: Value, out: DType | None = None
) -> Value:
    """Raises if the result may not be stored in an array of `out`."""
    operands = tuple(with_dtype(b, it) for it in operands)
    dtype = operators.resolve(ufunc, operands, out)[-1]
    return mapped(
        b, lambda *own: operators.numpy_operation(b, ufunc, own), dtype, operands, ufunc
    )


def cast(b: Builder, value: Value, dtype: DType) -> Value:
    def convert(each: Value) -> Scalar:
        if isinstance(each, Scalar) and isinstance(each.value, Affine) and dtype == INT:
            return dataclasses.replace(each, dtype=INT, is_python=False)
        return number(b, each, dtype).scalar

    if isinstance(value, ARRAYS) and not isinstance(value, Masked) and not value.shape:
        return memory.copy(b, value, dtype)
    return mapped(b, convert, dtype, [value], "cast")


def where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    x, y = with_dtype(b, x), with_dtype(b, y)
    dtype = result_type(x, y)

    def choose(test: Value, one: Value, other: Value) -> Scalar:
        return (
            number(b, one, dtype)
            .where(number(b, test, BOOL), number(b, other, dtype))
            .scalar
        )

    return mapped(b, choose, dtype, (condition, x, y), "where")


def assign(b: Builder, target: View, value: Value, mask: Array | None = None) -> None:
    """As if all of `value`, and of `mask`, were read before any of `target` is written."""
    if isinstance(value, tuple):
        value = from_items(b, value, target.dtype)
    if is_number(value):
        value = number(b, value, target.dtype).scalar
    elif value == target:
        return
    else:
        value = as_array(b, value)
    with b.inside() as attempt:
        clashes = _write(b, target, value, mask)
    if not clashes:
        b.splice(attempt)
    elif all(_rank(view.shape) < _rank(target.shape) for view in clashes):
        b.copies = {view: memory.copy(b, view) for view in clashes}
        _write(b, target, value, mask)
        b.copies = {}
    else:
        mask = None if mask is None else memory.copy(b, mask)
        if not is_number(value):
            value = _computed(b, value, mask)
        _write(b, target, value, mask)


def assign_exactly(b: Builder, target: View, value: Value) -> None:
    """As a ufunc stores to `out`, which may not have fewer dimensions than its result."""
    if isinstance(value, View | Lazy) and len(value.shape) > len(target.shape):
        raise ValueError("non-broadcastable output operand")
    assign(b, target, value)


def _computed(b: Builder, value: Array, mask: View | None) -> View:
    if mask is None or len(value.shape) != len(mask.shape):
        return memory.copy(b, value)
    # An element that is not selected may raise.
    result = memory.allocate(b, value.dtype, mask.shape)
    _write(b, result, value, mask)
    return result


def _write(b: Builder, target: View, value: Value, mask: Array | None) -> list[View]:
    """Emits the loops. Returns the views of which they may read an element after writing it."""
    read = reader(b, value, target.shape)
    with memory.loops(b, target.shape) as index:
        b.loads = []
        if mask is None:
            memory.store(b, target, index, read(index))
        else:
            with memory.only_if(
                b, str(memory.element(b, mask, index[: len(mask.shape)]).value)
            ):
                memory.store(b, target, index, read(index))
        loads = [it for it in b.loads if b.may_alias(it[0].buffer, target.buffer)]
        own = memory.subscripts(b, target, index)
        with b.inside():
            anywhere = (
                tuple(
                    ZERO if it == ONE else memory.counter(b, ZERO, it)
                    for it in target.shape
                )
                if loads
                else index
            )
            written = memory.subscripts(b, target, anywhere)

            def is_safe(view: View, place: Index) -> bool:
                if view.buffer is not target.buffer:
                    return False
                gaps = [one - other for one, other in zip(place, written)]
                is_own = all(
                    b.guards.is_zero(one - other) for one, other in zip(place, own)
                )
                return is_own or any(
                    b.proves(it * sign - 1) for it in gaps for sign in (1, -1)
                )

            return list(
                dict.fromkeys(view for view, place in loads if not is_safe(view, place))
            )
