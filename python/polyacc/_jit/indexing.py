"""Subscripts: integers, slices, arrays of integers and masks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import elementwise, integers, memory, operators
from .affine import ONE, ZERO, Affine, Index
from .builder import Builder
from .scalars import affine
from .values import (
    ARRAYS,
    BOOL,
    Array,
    DType,
    Lazy,
    Masked,
    Scalar,
    Unsupported,
    Value,
    View,
    dtype_of,
    is_number,
    is_python,
)

Axis = tuple[int, Affine] | None


def position(b: Builder, value: Value, size: Affine, axis: int) -> Affine:
    """A subscript, counted from the end if it is negative."""
    given = affine(b, value)
    index = integers.select(b, given, given, given + size)
    if not b.holds(index, size - 1 - index):
        message = f"an index is out of bounds for axis {axis}"
        b.check(b.compare("ult", index, size), IndexError, message)
        b.block.facts += [index, size - 1 - index]
    return index


def span(b: Builder, part: slice, size: Affine) -> tuple[Affine, Affine, Affine]:
    """The start, the length and the step of a slice."""
    step = ONE if part.step is None else affine(b, part.step)
    step = integers.nonzero(b, step, ValueError, "slice step cannot be zero")
    low = integers.select(b, step, ZERO, -ONE)
    high = size + low

    def clip(bound: Value, forwards: Affine, backwards: Affine) -> Affine:
        if bound is None:
            return integers.select(b, step, forwards, backwards)
        given = affine(b, bound)
        if b.holds(given):
            return integers.minimum(b, given, high)
        from_end = integers.maximum(b, given + size, low)
        if b.holds(-given - 1):
            return from_end
        return integers.select(b, given, integers.minimum(b, given, high), from_end)

    start, stop = clip(part.start, low, high), clip(part.stop, high, low)
    length = integers.maximum(b, integers.count(b, start, stop, step), ZERO)
    return start, length, step


def compose(
    b: Builder, view: View, shape: Index, starts: Index, axes: tuple[Axis, ...]
) -> View:
    """A view of a view, whose axes `starts` and `axes` describe."""

    def follow(own: Axis) -> Axis:
        new = own and axes[own[0]]
        return own and new and (new[0], integers.multiply(b, own[1], new[1]))

    return View(
        view.buffer,
        shape,
        memory.subscripts(b, view, starts),
        tuple(map(follow, view.axes)),
    )


def _parts(key: Value) -> tuple[Value, ...]:
    """A list is one part: an array."""
    return key if type(key) is tuple else (key,)


def _expand(key: Value, rank: int) -> list[Value]:
    """One part for each axis, and None for each new one."""
    parts = list(_parts(key))
    ellipses = [place for place, part in enumerate(parts) if part is Ellipsis]
    used = sum(part is not None and part is not Ellipsis for part in parts)
    if len(ellipses) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > rank:
        raise IndexError(
            f"too many indices for array: array is {rank}-dimensional, but {used} were indexed"
        )
    place = ellipses[0] if ellipses else len(parts)
    parts[place : place + 1] = [slice(None)] * (rank - used)
    return parts


def _is_array(part: Value) -> bool:
    return isinstance(part, (*ARRAYS, tuple))


def _basic(b: Builder, view: View, parts: list[Value]) -> View:
    """Applies all but the arrays in `parts`, whose axes stay whole."""
    shape: list[Affine] = []
    starts: list[Affine] = []
    axes: list[Axis] = []
    for part in parts:
        if part is None:
            shape.append(ONE)
            continue
        size = view.shape[len(starts)]
        if isinstance(part, slice) or _is_array(part):
            start, length, step = span(
                b, part if isinstance(part, slice) else slice(None), size
            )
            starts.append(start)
            axes.append((len(shape), step))
            shape.append(length)
        elif is_number(part) and dtype_of(part) == BOOL:
            raise Unsupported("a bool is not supported as an index")
        elif is_number(part) and dtype_of(part).kind in "iu":
            starts.append(position(b, part, size, len(starts)))
            axes.append(None)
        else:
            raise IndexError(
                "only integers, slices, ellipsis, None and integer or boolean arrays are valid indices"
            )
    return compose(b, view, tuple(shape), tuple(starts), tuple(axes))


@dataclass(frozen=True)
class Gather:
    """The elements of `view` that arrays of integers pick."""

    view: View
    shape: Index
    place: Callable[[Index], Index]


def nonzero(b: Builder, mask: Array) -> tuple[View, ...]:
    mask = elementwise.in_memory(b, mask)
    count = elementwise.count_true(b, mask)
    results = tuple(memory.allocate(b, dtype_of(0), (count,)) for _ in mask.shape)

    def record(index: Index, place: Affine) -> None:
        for result, subscript in zip(results, index):
            memory.store(b, result, (place,), Scalar(result.dtype, subscript))

    elementwise.for_each_true(b, mask, record)
    return results


def _advanced(b: Builder, view: View, key: Value, is_written: bool) -> Gather:
    given: list[Value] = []
    masks: dict[int, Array] = {}
    for part in _parts(key):
        part = elementwise.as_array(b, part) if _is_array(part) else part
        if isinstance(part, View | Lazy) and part.dtype == BOOL and part.shape:
            given += nonzero(b, part)
            masks[id(given[-len(part.shape)])] = part
        elif isinstance(part, View | Lazy) and part.dtype.kind not in "iu":
            raise IndexError(
                "arrays used as indices must be of integer (or boolean) type"
            )
        elif (
            is_written
            and _is_array(part)
            and (isinstance(part, Lazy) or b.may_alias(part.buffer, view.buffer))
        ):
            given.append(memory.copy(b, part))
        else:
            given.append(part)
    parts = _expand(tuple(given), len(view.shape))
    view = _basic(b, view, parts)
    kept = [part for part in parts if not is_number(part)]
    picked = {axis: part for axis, part in enumerate(kept) if _is_array(part)}
    for axis, part in picked.items():
        if mask := masks.get(id(part)):
            _require_mask(b, mask, view.shape[axis:])
    common = elementwise.common_shape(b, [part.shape for part in picked.values()])
    readers = {
        axis: elementwise.reader(b, part, common, IndexError)
        for axis, part in picked.items()
    }
    # Integers count as arrays here. Apart, they put the new axes first.
    places = [
        place for place, part in enumerate(given) if is_number(part) or _is_array(part)
    ]
    first = min(picked) if places[-1] - places[0] < len(places) else 0
    others = [size for axis, size in enumerate(view.shape) if axis not in picked]
    location = b.location

    def place(index: Index) -> Index:
        inner = index[first : first + len(common)]
        rest = iter(index[:first] + index[first + len(common) :])
        with b.at(location):
            return tuple(
                position(b, readers[axis](inner), size, axis)
                if axis in picked
                else next(rest)
                for axis, size in enumerate(view.shape)
            )

    return Gather(view, (*others[:first], *common, *others[first:]), place)


def _require_mask(b: Builder, mask: Array, shape: Index) -> None:
    message = "boolean index did not match indexed array"
    elementwise.require_shape(
        b, mask.shape, shape[: len(mask.shape)], message, IndexError
    )


def _is_mask(key: Value) -> bool:
    return isinstance(key, View | Lazy) and key.dtype == BOOL and bool(key.shape)


def _has_arrays(key: Value) -> bool:
    return any(map(_is_array, _parts(key)))


def get(b: Builder, array: Value, key: Value) -> Value:
    if _is_mask(key):
        array = elementwise.as_array(b, array)
        _require_mask(b, key, array.shape)
        return Masked(array, key)
    view = elementwise.in_memory(b, array)
    if _has_arrays(key):
        gather = _advanced(b, view, key, False)
        result = Lazy(
            view.dtype,
            gather.shape,
            lambda index: memory.element(b, gather.view, gather.place(index)),
        )
        return result if result.shape else result.at(())
    part = _basic(b, view, _expand(key, len(view.shape)))
    has_ellipsis = any(it is Ellipsis for it in _parts(key))
    return part if part.shape or has_ellipsis else memory.element(b, part, ())


def _stored(b: Builder, value: Value, dtype: DType, key: Value) -> Value:
    """NumPy takes some numbers to an integer array by way of `int`, and raises unless they fit."""
    if (
        not is_number(value)
        or dtype.kind not in "iu"
        or np.can_cast(dtype_of(value), dtype)
    ):
        return value
    if is_python(value) or dtype.kind == "i" and not _has_arrays(key):
        return operators.to_int(b, value) if isinstance(value, Scalar) else int(value)
    return value


def put(b: Builder, view: View, key: Value, value: Value) -> None:
    value = _stored(b, value, view.dtype, key)
    if _is_mask(key):
        is_alike = (
            isinstance(value, Masked)
            and elementwise.key_of(value.mask) == elementwise.key_of(key)
            and len(value.values.shape) == len(view.shape)
        )
        if is_alike or is_number(value):
            _require_mask(b, key, view.shape)
            elementwise.assign(b, view, value.values if is_alike else value, key)
            return
    if not _has_arrays(key):
        elementwise.assign(b, _basic(b, view, _expand(key, len(view.shape))), value)
        return
    scatter(b, view, key, value, lambda _, new: new)


def scatter(
    b: Builder,
    view: View,
    key: Value,
    value: Value,
    combine: Callable[[Callable[[], Scalar], Value], Value],
) -> None:
    """Stores in order, so that the last of equal subscripts wins. `combine` can load the old element."""
    if not is_number(value):
        value = elementwise.as_array(b, value)
        if isinstance(value, Lazy) or b.may_alias(value.buffer, view.buffer):
            value = memory.copy(b, value)
    if _has_arrays(key):
        gather = _advanced(b, view, key, True)
    else:
        part = _basic(b, view, _expand(key, len(view.shape)))
        gather = Gather(part, part.shape, lambda index: index)
    read = elementwise.reader(b, value, gather.shape)
    with memory.loops(b, gather.shape) as index:
        place = gather.place(index)
        new = combine(lambda: memory.element(b, gather.view, place), read(index))
        memory.store(b, gather.view, place, new)
