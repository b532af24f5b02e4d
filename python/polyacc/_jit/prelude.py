"""Functions of NumPy's that are written in the Python that `jit` compiles, and inlined.

An argument may be an array expression, which is computed again wherever it is read.
Assigning it to a variable computes it once. These functions write to no argument.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F")

FUNCTIONS: dict[Any, Any] = {}


def _for(*functions: Any) -> Callable[[F], F]:
    def register(definition: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, definition))
        return definition

    return register


def _inexact(dtype: Any) -> Any:
    return dtype if dtype.kind in ("f", "c") else np.dtype(np.float64)


@_for(sum)
def _sum(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@_for(max)
def _max(items: Any, /) -> Any:
    if len(items) == 0:
        raise ValueError("max() of an empty sequence")
    best = items[0]
    for item in items:
        best = max(best, item)
    return best


@_for(min)
def _min(items: Any, /) -> Any:
    if len(items) == 0:
        raise ValueError("min() of an empty sequence")
    best = items[0]
    for item in items:
        best = min(best, item)
    return best


@_for(np.mean)
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    result = _inexact(a.dtype) if dtype is None else np.dtype(dtype)
    total = np.sum(a, axis, np.promote_types(result, np.float32), keepdims=keepdims)
    return (total / np.size(a, axis)).astype(result, False)


@_for(np.var)
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    a = np.asarray(a)
    mean = np.mean(a, axis, keepdims=True)
    total = np.sum(np.square(np.abs(a - mean)), axis, keepdims=keepdims)
    return total / max(np.size(a, axis) - ddof, 0)


@_for(np.std)
def _std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@_for(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None) -> Any:
    return np.sum(a != 0, axis)


@_for(np.linalg.norm)
def _norm(x: Any, *, axis: Any = None, keepdims: Any = False) -> Any:
    return np.sqrt(
        np.sum(
            np.square(np.abs(x.astype(_inexact(x.dtype), False))),
            axis,
            keepdims=keepdims,
        )
    )


@_for(np.clip)
def _clip(a: Any, a_min: Any, a_max: Any) -> Any:
    if a_min is None:
        return np.minimum(a, a_max)
    if a_max is None:
        return np.maximum(a, a_min)
    return np.minimum(np.maximum(a, a_min), a_max)


@_for(np.round, np.around)
def _round(a: Any, decimals: Any = 0) -> Any:
    if np.asarray(a).dtype.kind != "f":
        assert decimals >= 0, "integers are rounded only to whole numbers"
        return +a
    scale = 10.0 ** abs(decimals)
    if decimals >= 0:
        return np.rint(a * scale) / scale
    return np.rint(a / scale) * scale


@_for(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.multiply.outer(np.reshape(a, -1), np.reshape(b, -1))


@_for(np.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    return np.conjugate(np.reshape(a, -1)) @ np.reshape(b, -1)


@_for(np.trace)
def _trace(a: Any) -> Any:
    return np.sum(np.diagonal(a))


def _scan(ufunc: Any, a: Any, axis: Any, dtype: Any) -> Any:
    if axis is None:
        return _scan(ufunc, np.reshape(a, -1), 0, dtype)
    if dtype is None and a.dtype.kind in ("b", "i", "u"):
        return _scan(ufunc, a, axis, np.uint64 if a.dtype.kind == "u" else np.int64)
    result = np.array(a, dtype)
    rows = np.moveaxis(result, axis, 0)
    for i in range(1, len(rows)):
        rows[i] = ufunc(rows[i - 1], rows[i])
    return result


@_for(np.cumsum)
def _cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _scan(np.add, a, axis, dtype)


@_for(np.cumprod)
def _cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _scan(np.multiply, a, axis, dtype)


@_for(np.diff)
def _diff(a: Any, *, axis: Any = -1) -> Any:
    rows = np.moveaxis(a, axis, -1)
    ufunc = np.not_equal if a.dtype.kind == "b" else np.subtract
    return np.moveaxis(ufunc(rows[..., 1:], rows[..., :-1]), -1, axis)


@_for(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> Any:
    if num < 0:
        raise ValueError("Number of samples must be non-negative.")
    own = np.asarray(start + stop + 0.0).dtype
    step = own.type(stop - start) / max(num - 1 if endpoint else num, 1)
    result = np.arange(num, dtype=own) * step + start
    if endpoint and num > 1:
        result[num - 1] = stop
    if dtype is not None and np.dtype(dtype).kind in ("i", "u"):
        return np.floor(result).astype(dtype)
    return np.asarray(result, dtype)


@_for(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    result = np.zeros((N, N if M is None else M), dtype)
    for i in range(N):
        for j in range(result.shape[1]):
            if j == i + k:
                result[i, j] = 1
    return result


@_for(np.identity)
def _identity(n: Any, dtype: Any = float) -> Any:
    return np.eye(n, dtype=dtype)


def _offsets(m: Any) -> Any:
    return np.add.outer(-np.arange(m.shape[-2]), np.arange(m.shape[-1]))


@_for(np.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    return np.where(_offsets(m) >= k, m, m.dtype.type(0))


@_for(np.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    return np.where(_offsets(m) <= k, m, m.dtype.type(0))


@_for(np.diag)
def _diag(v: Any) -> Any:
    if v.ndim == 2:
        return np.diagonal(v)
    return np.where(np.eye(len(v), dtype=bool), v, v.dtype.type(0))


def _with_size(shape: Any, axis: Any, size: Any) -> Any:
    return (*shape[:axis], size, *shape[axis:][1:])


def _part(array: Any, axis: Any, start: Any, stop: Any) -> Any:
    return array[(slice(None),) * (axis % array.ndim) + (slice(start, stop),)]


@_for(np.concatenate)
def _concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    arrays = tuple(arrays)
    size, dtype = 0, arrays[0].dtype
    for each in arrays:
        size, dtype = size + each.shape[axis], np.promote_types(dtype, each.dtype)
    result, start = np.empty(_with_size(arrays[0].shape, axis, size), dtype), 0
    for each in arrays:
        part = _part(result, axis, start, start + each.shape[axis])
        if part.shape != each.shape:
            raise ValueError(
                "the arrays must match except along the concatenation axis"
            )
        part[...] = each
        start += each.shape[axis]
    return result


@_for(np.stack)
def _stack(arrays: Any, axis: Any = 0) -> Any:
    return np.moveaxis(np.array(arrays), 0, axis).copy()


def _at_least(rank: Any, arrays: Any) -> Any:
    result: Any = ()
    for each in arrays:
        result += (np.asarray(each)[(None,) * max(rank - np.ndim(each), 0)],)
    return result


@_for(np.hstack)
def _hstack(tup: Any) -> Any:
    return np.concatenate(_at_least(1, tup), 0 if np.ndim(tup[0]) < 2 else 1)


@_for(np.vstack)
def _vstack(tup: Any) -> Any:
    return np.concatenate(_at_least(2, tup))


@_for(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.roll(np.reshape(a, -1), shift, 0).reshape(a.shape)
    a, size = np.asarray(a), a.shape[axis]
    result, cut = np.empty_like(a), int(shift) % max(size, 1)
    _part(result, axis, cut, size)[...] = _part(a, axis, 0, size - cut)
    _part(result, axis, 0, cut)[...] = _part(a, axis, size - cut, size)
    return result


@_for(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.repeat(np.reshape(a, -1), repeats, 0)
    after = axis % a.ndim + 1
    result = np.empty((*a.shape[:after], repeats, *a.shape[after:]), a.dtype)
    result[...] = np.expand_dims(a, after)
    return result.reshape(_with_size(a.shape, axis, a.shape[axis] * repeats))


@_for(np.histogram)
def _histogram(a: Any, bins: Any = 10, *, weights: Any = None) -> Any:
    """Of equal bins, from the least value to the greatest."""
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    values, real = np.reshape(a, -1), _inexact(a.dtype).type
    low, high = (
        (real(values.min()), real(values.max())) if len(values) else (real(0), real(1))
    )
    if not (math.isfinite(low) and math.isfinite(high)):
        raise ValueError("the autodetected range is not finite")
    if low == high:
        low, high = low - 0.5, high + 0.5
    edges = np.linspace(low, high, bins + 1)
    counts = np.zeros(bins, np.int64 if weights is None else weights.dtype)
    if weights is not None and weights.shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    flat, scale = (
        None if weights is None else np.reshape(weights, -1),
        bins / (high - low),
    )
    for i, value in enumerate(values):
        guess = min(max(int(np.int32((value - low) * scale)), 0), bins - 1)
        # Rounding may have put the value beside its bin. Clamped, a subscript needs no check.
        step = int(value >= edges[guess + 1]) - int(value < edges[guess])
        place = min(max(guess + step, 0), bins - 1)
        counts[place] += 1 if flat is None else flat[i]
    return counts, edges


@_for(np.cov)
def _cov(m: Any) -> Any:
    if m.ndim == 1:
        return np.var(m.astype(np.promote_types(m.dtype, np.float64)), ddof=1)
    centred = (
        m - np.mean(m, 1, np.promote_types(m.dtype, np.float64), keepdims=True)
    ).T
    return np.squeeze(centred.T @ np.conjugate(centred) / max(m.shape[1] - 1, 0))


def _require_square(a: Any) -> None:
    rows, columns = a.shape
    if rows != columns:
        raise np.linalg.LinAlgError("Last 2 dimensions of the array must be square")


@_for(np.linalg.cholesky)
def _cholesky(a: Any, /) -> Any:
    _require_square(a)
    factor = np.tril(a).astype(_inexact(a.dtype))
    for i in range(len(factor)):
        for j in range(i):
            for k in range(j):
                factor[i, j] -= factor[i, k] * np.conjugate(factor[j, k])
            factor[i, j] /= factor[j, j]
        for k in range(i):
            factor[i, i] -= factor[i, k] * np.conjugate(factor[i, k])
        factor[i, i] = np.sqrt(factor[i, i].real)
    if not np.all(np.diagonal(factor).real > 0):
        raise np.linalg.LinAlgError("Matrix is not positive definite")
    return factor


@_for(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    """By Gaussian elimination with partial pivoting."""
    _require_square(a)
    if b.ndim == 1:
        return np.linalg.solve(a, b[:, None])[:, 0]
    size, (rows, _) = len(a), b.shape
    if rows != size:
        raise ValueError("solve: the operands differ in their core dimension")
    dtype = np.promote_types(_inexact(a.dtype), _inexact(b.dtype))
    both = np.concatenate((a.astype(dtype), b.astype(dtype)), 1)
    for k in range(size):
        pivot = k + np.argmax(np.abs(both[k:, k]))
        row = both[pivot, k:].copy()
        if row[0] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        both[pivot, k:] = both[k, k:]
        both[k, k:] = row / row[0]
        both[k + 1 :, k + 1 :] -= np.outer(both[k + 1 :, k], both[k, k + 1 :])
    result = both[:, size:].copy()
    for k in range(size - 1, 0, -1):
        for i in range(k):
            result[i] -= both[i, k] * result[k]
    return result


@_for(np.linalg.inv)
def _inv(a: Any) -> Any:
    return np.linalg.solve(a, np.eye(len(a), dtype=a.dtype))


@_for(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = np.asarray(a), np.asarray(b * 1.0)
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


@_for(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@_for(np.angle)
def _angle(z: Any) -> Any:
    return np.arctan2(np.imag(z), np.real(z))


@_for(np.fliplr)
def _fliplr(m: Any) -> Any:
    return m[:, ::-1]


@_for(np.flipud)
def _flipud(m: Any) -> Any:
    return m[::-1]


@_for(np.meshgrid)
def _meshgrid(*xi: Any, indexing: Any = "xy") -> Any:
    shape: Any = ()
    for x in xi:
        shape += (x.size,)
    grids: Any = ()
    for axis, x in enumerate(xi):
        grid = np.full(
            shape, np.reshape(x, -1)[(slice(None),) + (None,) * (len(xi) - 1 - axis)]
        )
        grids += (
            grid.swapaxes(0, 1).copy() if indexing == "xy" and len(xi) > 1 else grid,
        )
    return grids


@_for(any)
def _any(items: Any, /) -> Any:
    for item in items:
        if item:
            return True
    return False


@_for(all)
def _all(items: Any, /) -> Any:
    for item in items:
        if not item:
            return False
    return True
