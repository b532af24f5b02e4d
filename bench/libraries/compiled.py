"""The other nests, under torch.compile. A loop over steps calls one compiled step.

adi, seidel-2d and map-recurrence are left out: as array operations they take millions of
steps. So is negated-maximum, which the same faulty ptxas would compile.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from registry import Outputs, version
from torch import Tensor
from vendor import widening_product

COMPILE = "torch.compile"


def fused(function: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = torch.compile(
        function, dynamic=False, fullgraph=True
    )
    return compiled


@version(COMPILE)
def convolution(m: int, n: int, image: Tensor, weights: Tensor, out: Tensor) -> Outputs:
    convolve(image, weights, out)
    return (out,)


@fused
def convolve(image: Tensor, weights: Tensor, out: Tensor) -> None:
    # conv2d would leave the work to cuDNN, whose kernels are made for many channels.
    m, n = out.shape
    taps = [(u, v) for u in range(weights.shape[0]) for v in range(weights.shape[1])]
    out.copy_(sum(image[u : u + m, v : v + n] * weights[u, v] for u, v in taps))


@version(COMPILE)
def softmax(m: int, n: int, x: Tensor, y: Tensor) -> Outputs:
    store_softmax(x, y)
    return (y,)


@fused
def store_softmax(x: Tensor, y: Tensor) -> None:
    y.copy_(x.softmax(1))


@version(COMPILE, "sum")
def total(n: int, x: Tensor, out: Tensor) -> Outputs:
    # torch.compile may take a tensor of rank 0 for a number, and lose a store to it.
    store_sum(x, out.view(1))
    return (out,)


@fused
def store_sum(x: Tensor, out: Tensor) -> None:
    out.copy_(x.sum())


@version(COMPILE)
def sums_of_few_rows(m: int, n: int, x: Tensor, sums: Tensor) -> Outputs:
    store_row_sums(x, sums)
    return (sums,)


@fused
def store_row_sums(x: Tensor, sums: Tensor) -> None:
    sums.copy_(x.sum(1))


@version("torch.compile and cuBLAS gemm")
def product_dequantised(n: int, k: int, *arrays: Tensor) -> Outputs:
    a, weights, scales, c = arrays
    return widening_product(len(a), n, k, a, dequantise(weights, scales), c)


@fused
def dequantise(weights: Tensor, scales: Tensor) -> Tensor:
    return weights.to(scales.dtype) * scales


@version(COMPILE)
def row_gather(m: int, n: int, table: Tensor, rows: Tensor, out: Tensor) -> Outputs:
    store_rows(table, rows, out)
    return (out,)


@fused
def store_rows(table: Tensor, rows: Tensor, out: Tensor) -> None:
    out.copy_(table[rows])


@version(COMPILE)
def conditional_copy(n: int, x: Tensor, y: Tensor) -> Outputs:
    store_positives(x, y)
    return (y,)


@fused
def store_positives(x: Tensor, y: Tensor) -> None:
    y.copy_(torch.where(x > 0, x, y))


@version(COMPILE)
def transpose(m: int, n: int, a: Tensor, b: Tensor) -> Outputs:
    store_transpose(a, b)
    return (b,)


@fused
def store_transpose(a: Tensor, b: Tensor) -> None:
    b.copy_(a.T)


def alternate(sweep: Callable[..., Any], steps: int, a: Tensor, b: Tensor) -> Outputs:
    for _ in range(steps):
        sweep(a, b)
        sweep(b, a)
    return a, b


def neighbours(grid: Tensor) -> Tensor:
    """For each inner point, the sum of the two beside it in every dimension."""
    inner = [slice(1, -1)] * grid.dim()
    sides = [
        grid[(*inner[:axis], side, *inner[axis + 1 :])]
        for axis in range(grid.dim())
        for side in (slice(None, -2), slice(2, None))
    ]
    return sum(sides[1:], sides[0])


@version(COMPILE)
def stencil(m: int, n: int, a: Tensor, b: Tensor) -> Outputs:
    return alternate(laplace_sweep, 8, a, b)


@fused
def laplace_sweep(old: Tensor, new: Tensor) -> None:
    new[1:-1, 1:-1] = 0.25 * neighbours(old)


@version(COMPILE)
def horizontal_diffusion(levels: int, n: int, *arrays: Tensor) -> Outputs:
    field, coefficients, out = arrays
    diffuse(field, coefficients, out)
    return (out,)


@fused
def diffuse(field: Tensor, coefficients: Tensor, out: Tensor) -> None:
    inner = field[:, 1:-1, 1:-1]
    beside = field[:, 1:-1, 2:] + field[:, 1:-1, :-2]
    laplacian = 4 * inner - (beside + field[:, 2:, 1:-1] + field[:, :-2, 1:-1])
    east = limited_flux(laplacian[:, 1:-1], inner[:, 1:-1])
    south = limited_flux(laplacian.mT[:, 1:-1], inner.mT[:, 1:-1]).mT
    divergence = east[..., 1:] - east[..., :-1] + south[:, 1:] - south[:, :-1]
    change = coefficients[:, 2:-2, 2:-2] * divergence
    out[:, 2:-2, 2:-2] = field[:, 2:-2, 2:-2] - change


def limited_flux(laplacian: Tensor, field: Tensor) -> Tensor:
    """Along the last dimension."""
    flux = laplacian[..., 1:] - laplacian[..., :-1]
    return torch.where(flux * (field[..., 1:] - field[..., :-1]) > 0, 0, flux)


@version(COMPILE)
def jacobi_1d(steps: int, n: int, a: Tensor, b: Tensor) -> Outputs:
    return alternate(jacobi_1d_sweep, steps, a, b)


@fused
def jacobi_1d_sweep(old: Tensor, new: Tensor) -> None:
    new[1:-1] = 0.33333 * (old[1:-1] + neighbours(old))


@version(COMPILE)
def jacobi_2d(steps: int, n: int, a: Tensor, b: Tensor) -> Outputs:
    return alternate(jacobi_2d_sweep, steps, a, b)


@fused
def jacobi_2d_sweep(old: Tensor, new: Tensor) -> None:
    new[1:-1, 1:-1] = 0.2 * (old[1:-1, 1:-1] + neighbours(old))


@version(COMPILE)
def heat_3d(steps: int, n: int, a: Tensor, b: Tensor) -> Outputs:
    return alternate(heat_sweep, steps, a, b)


@fused
def heat_sweep(old: Tensor, new: Tensor) -> None:
    new[1:-1, 1:-1, 1:-1] = 0.25 * old[1:-1, 1:-1, 1:-1] + 0.125 * neighbours(old)


@version(COMPILE)
def fdtd_2d(steps: int, x: int, y: int, *arrays: Tensor) -> Outputs:
    ex, ey, hz, source = arrays
    for step in range(steps):
        ey[0] = source[step]
        fdtd_step(ex, ey, hz)
    return ex, ey, hz


@fused
def fdtd_step(ex: Tensor, ey: Tensor, hz: Tensor) -> None:
    ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
    ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
    hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


@version(COMPILE)
def floyd_warshall(n: int, path: Tensor) -> Outputs:
    for k in range(n):
        relax(path, path[:, k].clone(), path[k].clone())
    return (path,)


@fused
def relax(path: Tensor, column: Tensor, row: Tensor) -> None:
    path.copy_(torch.minimum(path, column[:, None] + row))


@version(COMPILE)
def cheapest_path(m: int, n: int, toll: Tensor, cost: Tensor) -> Outputs:
    for i in range(1, m):
        cost[i, 1:] = cheapest_row(cost[i - 1, 1:], toll[i, 1:], cost[i, 0])
    return (cost,)


@fused
def cheapest_row(above: Tensor, toll: Tensor, first: Tensor) -> Tensor:
    # A path enters the row somewhere, and pays every toll from there on.
    paid = toll.cumsum(0)
    return paid + torch.minimum((above + toll - paid).cummin(0).values, first)


@version(COMPILE)
def nussinov(n: int, bases: Tensor, table: Tensor) -> Outputs:
    distance = table.new_zeros(1, dtype=torch.int64)
    for d in range(1, n):
        table.diagonal(d).copy_(best_folds(bases, table, distance.add_(1))[: n - d])
    return (table,)


@fused
def best_folds(bases: Tensor, table: Tensor, distance: Tensor) -> Tensor:
    """The table's diagonal at `distance`, padded so that every step has one shape."""
    last = len(bases) - 1
    i = torch.arange(last + 1, device=table.device)
    j, below = (i + distance).clamp(max=last), (i + 1).clamp(max=last)
    is_pair = (bases[i] + bases[j] == 3) & (distance > 1)
    is_split = (i[:, None] < i) & (i < j[:, None])
    splits = torch.where(is_split, table + table[below, j[:, None]], 0).amax(1)
    ends = [
        table[i, j],
        table[i, j - 1],
        table[below, j],
        table[below, j - 1] + is_pair,
    ]
    return torch.stack([splits, *ends]).amax(0)


@version(COMPILE)
def durbin(n: int, r: Tensor, y: Tensor) -> Outputs:
    y.zero_()
    k, beta = r.new_zeros(1, dtype=torch.int64), r.new_ones(1)
    for _ in range(n):
        durbin_step(r, y, k, beta)
    return (y,)


@fused
def durbin_step(r: Tensor, y: Tensor, k: Tensor, beta: Tensor) -> None:
    i = torch.arange(len(r), device=r.device)
    mirror = (k - 1 - i).clamp(min=0)
    alpha = -torch.where(i == k, r, r[mirror] * y).sum() / beta
    y.copy_(torch.where(i < k, y + alpha * y[mirror], alpha * (i == k)))
    beta.mul_(1 - alpha * alpha)
    k.add_(1)


@version(COMPILE)
def deriche(w: int, h: int, alpha: float, *arrays: Tensor) -> Outputs:
    image, out, _, _ = arrays
    return (out.copy_(smooth_columns(smooth_columns(image.T, alpha).T, alpha)),)


def smooth_columns(x: Tensor, alpha: float) -> Tensor:
    """Deriche's two recursive filters, one down the columns and one up, in step."""
    decay = math.exp(-alpha)
    k = (1 - decay) ** 2 / (1 + 2 * alpha * decay - math.exp(2 * alpha))
    padded = torch.nn.functional.pad(x, (0, 0, 1, 2))
    down = k * x + k * decay * (alpha - 1) * padded[:-3]
    up = k * decay * (alpha + 1) * padded[2:-1] - k * decay**2 * padded[3:]
    rows = [x.new_zeros(2, x.shape[1]) for _ in range(2)]
    for row in torch.stack([down, up.flip(0)], 1):
        rows.append(recur(row, rows[-1], rows[-2], 2**-alpha, -(decay**2)))
    filtered = torch.stack(rows[2:])
    return filtered[:, 0] + filtered[:, 1].flip(0)


@fused
def recur(x: Tensor, last: Tensor, before: Tensor, b1: float, b2: float) -> Tensor:
    return x + b1 * last + b2 * before
