"""Reductions along axes, and the products that are built on them."""

from typing import Any

import numpy as np

from . import elementwise, indexing, memory, operators, shapes
from .affine import ONE, ZERO, Index
from .builder import Builder
from .scalars import number
from .values import (
    BOOL,
    Array,
    DType,
    Lazy,
    Masked,
    Scalar,
    Unsupported,
    Value,
    dtype_of,
)

_EXTREMES = (np.maximum, np.minimum)


def _identity(ufunc: np.ufunc, dtype: DType) -> Any:
    if ufunc not in _EXTREMES:
        if ufunc.identity is None:
            raise Unsupported(f"a reduction by numpy.{ufunc.__name__} is not supported")
        return np.array(ufunc.identity).astype(dtype)[()]
    if dtype.kind in "iu":
        limits: Any = (np.iinfo(dtype).min, np.iinfo(dtype).max)
    else:
        limits = (False, True) if dtype == BOOL else (-np.inf, np.inf)
    return dtype.type(limits[_EXTREMES.index(ufunc)])


def _accumulator(ufunc: np.ufunc, dtype: DType, is_long: bool) -> DType:
    """NumPy sums along the last axis pairwise. A plain sum needs more bits to be as accurate."""
    if ufunc is not np.add or dtype.kind not in "fc":
        return dtype
    return np.promote_types(dtype, np.float64 if is_long else np.float32)


def reduce(
    b: Builder,
    ufunc: np.ufunc,
    array: Value,
    axis: Value = 0,
    dtype: DType | None = None,
    keepdims: Value = False,
) -> Value:
    array = elementwise.with_dtype(b, array)
    result = np.asarray(ufunc.reduce(np.zeros(1, dtype_of(array)), dtype=dtype)).dtype
    if (
        isinstance(array, Masked)
        and axis is None
        and not keepdims
        and ufunc not in _EXTREMES
        and len(array.mask.shape) == len(array.values.shape)
    ):
        values = elementwise.cast(b, array.values, result)
        array = elementwise.where(b, array.mask, values, _identity(ufunc, result))
    array = elementwise.as_array(b, array)
    axes = shapes.axes_of(b, axis, len(array.shape))
    for each in axes if ufunc in _EXTREMES else ():
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        b.require(array.shape[each] - 1, ValueError, message)
    wide = _accumulator(ufunc, result, len(array.shape) - 1 in axes)
    total = _accumulate(b, ufunc, array, axes, (result, wide))
    if not keepdims:
        return total
    kept = iter(range(len(array.shape)))
    sources = [None if it in axes else next(kept) for it in range(len(array.shape))]
    return shapes.rearrange(b, elementwise.as_array(b, total), sources)


def _accumulate(
    b: Builder,
    ufunc: np.ufunc,
    array: Array,
    axes: tuple[int, ...],
    types: tuple[DType, DType],
) -> Value:
    result, wide = types
    identity = number(b, _identity(ufunc, wide)).scalar

    def update(total: Scalar, index: Index) -> Value:
        term = number(b, memory.element(b, array, index), result).to(wide).scalar
        return operators.numpy_operation(b, ufunc, (total, term))

    def kept(index: Index) -> Index:
        return tuple(it for axis, it in enumerate(index) if axis not in axes)

    if len(axes) == len(array.shape):
        [total] = memory.fold(
            b, array.shape, [identity], lambda index, own: [update(own[0], index)]
        )
        return number(b, total, result).scalar
    totals = memory.allocate(b, wide, kept(array.shape))
    elementwise.assign(b, totals, identity)
    with memory.loops(b, array.shape) as index:
        total = memory.element(b, totals, kept(index))
        memory.store(b, totals, kept(index), update(total, index))
    return totals if wide == result else elementwise.cast(b, totals, result)


def matmul(b: Builder, left: Value, right: Value) -> Value:
    left, right = elementwise.as_array(b, left), elementwise.as_array(b, right)
    if not (left.shape and right.shape):
        raise ValueError("matmul: an operand does not have enough dimensions")
    has_rows, has_columns = len(left.shape) > 1, len(right.shape) > 1
    depth = left.shape[-1]
    message = "matmul: the operands differ in their core dimension"
    elementwise.require_shape(b, (right.shape[-1 - has_columns],), (depth,), message)
    # An operand whose elements are used many times is computed once.
    left = elementwise.in_memory(b, left) if has_columns else left
    right = elementwise.in_memory(b, right) if has_rows else right
    batch = elementwise.common_shape(b, [left.shape[:-2], right.shape[:-2]])
    rows, columns = left.shape[-2:-1], right.shape[-1:] if has_columns else ()
    read_left = elementwise.reader(b, left, (*batch, *rows, depth))
    read_right = elementwise.reader(b, right, (*batch, depth, *columns))
    result = np.matmul.resolve_dtypes((left.dtype, right.dtype, None))[-1]
    wide = _accumulator(np.add, result, not (has_rows or has_columns))
    k = len(batch) + has_rows

    def term(index: Index) -> Value:
        factors = (
            read_left(index[: k + 1]),
            read_right(index[: len(batch)] + index[k:]),
        )
        widened = [number(b, it, result).to(wide).scalar for it in factors]
        return operators.numpy_operation(b, np.multiply, widened)

    terms = Lazy(wide, (*batch, *rows, depth, *columns), term)
    total = _accumulate(b, np.add, terms, (k,), (wide, wide))
    return total if wide == result else elementwise.cast(b, total, result)


def outer(b: Builder, ufunc: np.ufunc, left: Value, right: Value) -> Value:
    left, right = elementwise.as_array(b, left), elementwise.as_array(b, right)
    sources = [*range(len(left.shape)), *[None] * len(right.shape)]
    return elementwise.apply(b, ufunc, shapes.rearrange(b, left, sources), right)


def argument_of(b: Builder, ufunc: np.ufunc, array: Array, axis: int) -> Value:
    """Along `axis`, where the first NaN is, or else the first element that none beats by `ufunc`."""
    b.require(
        array.shape[axis] - 1,
        ValueError,
        "attempt to get argmax or argmin of an empty sequence",
    )

    def search(outer: Index) -> Scalar:
        def at(index: Index) -> Scalar:
            return memory.element(b, array, (*outer[:axis], *index, *outer[axis:]))

        def step(index: Index, carried: list[Scalar]) -> list[Value]:
            new, (best, place) = number(b, at(index)), (number(b, it) for it in carried)
            wins = number(
                b, operators.numpy_operation(b, ufunc, (new.scalar, best.scalar))
            )
            if array.dtype.kind == "f":
                wins |= new.compare("ne", new) & best.compare("eq", best)
            here = number(b, Scalar(place.dtype, index[0]))
            return [new.where(wins, best).scalar, here.where(wins, place).scalar]

        return memory.fold(
            b, (array.shape[axis],), [at((ZERO,)), number(b, 0).scalar], step
        )[1]

    shape = array.shape[:axis] + array.shape[axis + 1 :]
    return memory.copy(b, Lazy(dtype_of(0), shape, search)) if shape else search(())


def einsum(b: Builder, subscripts: Value, *operands: Value) -> Value:
    if not isinstance(subscripts, str) or "." in subscripts:
        raise Unsupported(
            "`einsum` takes a constant string of subscripts, with no `...`"
        )
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms, letters = left.split(","), left.replace(",", "")
    kept = (
        right
        if arrow
        else "".join(sorted(it for it in letters if letters.count(it) == 1))
    )
    arrays = [elementwise.in_memory(b, elementwise.as_array(b, it)) for it in operands]
    # NumPy itself checks the subscripts.
    dtype = np.einsum(
        subscripts, *(np.zeros((1,) * len(it.shape), it.dtype) for it in arrays)
    ).dtype
    if len(arrays) == 1 and set(letters) == set(kept):
        raise Unsupported(
            "an `einsum` that only rearranges is not supported; use `transpose`"
        )
    order = list(
        dict.fromkeys([*kept[:-1], *(it for it in letters if it not in kept), *kept])
    )
    factors = []
    for term, array in zip(terms, arrays):
        sizes = dict(zip(term, array.shape))
        message = "einsum: the sizes of a repeated subscript differ"
        elementwise.require_shape(
            b, array.shape, tuple(sizes[it] for it in term), message
        )
        axes = tuple((order.index(it), ONE) for it in term)
        shape = tuple(sizes.get(it, ONE) for it in order)
        factors.append(indexing.compose(b, array, shape, (ZERO,) * len(term), axes))
    product = elementwise.cast(b, factors[0], dtype)
    for factor in factors[1:]:
        product = elementwise.apply(b, np.multiply, product, factor)
    summed = tuple(place for place, it in enumerate(order) if it not in kept)
    return reduce(b, np.add, product, summed, dtype) if summed else product
