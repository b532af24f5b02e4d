"""The nests that a vendor's library has routines for, as PyTorch calls them.

PyTorch has no triangular or symmetric product, so those nests take a full one.
"""

import torch
from registry import Outputs, version
from torch import Tensor


@version("cuBLAS gemm", "product-f64", "product-f32")
def product(m: int, n: int, k: int, a: Tensor, b: Tensor, c: Tensor) -> Outputs:
    return (c.addmm_(a, b),)


@version("cuBLAS gemm", "product-f16", "product-bf16")
def widening_product(
    m: int, n: int, k: int, a: Tensor, b: Tensor, c: Tensor
) -> Outputs:
    if not c.is_cuda:  # Only the GPU has a product with a wider result.
        return (c.addmm_(a.float(), b.float()),)
    torch.addmm(c, a, b, out_dtype=torch.float32, out=c)
    return (c,)


@version("cuBLAS gemm")
def product_i8(m: int, n: int, k: int, a: Tensor, b: Tensor, c: Tensor) -> Outputs:
    return (torch._int_mm(a, b.T, out=c),)


@version("cuBLAS gemm")
def linear_layer(b: int, m: int, n: int, x: Tensor, w: Tensor, y: Tensor) -> Outputs:
    torch.mm(x.view(-1, n), w.T, out=y.view(-1, n))
    return (y,)


@version("cuDNN", "convolution-padded-nchw", "convolution-small-image")
def convolution_layer(b: int, images: Tensor, filters: Tensor, out: Tensor) -> Outputs:
    padding = (out.shape[-1] + filters.shape[-1] - 1 - images.shape[-1]) // 2
    return (adopt(out, torch.nn.functional.conv2d(images, filters, padding=padding)),)


@version("PyTorch's fused attention")
def attention(heads: int, n: int, *arrays: Tensor) -> Outputs:
    q, k, v, out = arrays
    # The fused kernels take only arrays with a batch dimension.
    result = torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None])
    return (adopt(out, result[0]),)


def adopt(out: Tensor, result: Tensor) -> Tensor:
    """Gives `out` the memory of a routine's own result, so that no copy is timed."""
    return out.set_(result)


@version("cuBLAS gemm")
def gemm(
    i: int, j: int, k: int, alpha: float, beta: float, c: Tensor, a: Tensor, b: Tensor
) -> Outputs:
    return (c.addmm_(a, b, alpha=alpha, beta=beta),)


@version("cuBLAS gemm", "2mm")
def two_products(
    i: int, j: int, k: int, m: int, alpha: float, beta: float, *arrays: Tensor
) -> Outputs:
    ab, a, b, c, d = arrays
    return ab.addmm_(a, b, alpha=alpha, beta=0), d.addmm_(ab, c, beta=beta)


@version("cuBLAS gemm", "3mm")
def three_products(i: int, j: int, k: int, m: int, n: int, *arrays: Tensor) -> Outputs:
    ab, a, b, cd, c, d, abcd = arrays
    return torch.mm(a, b, out=ab), torch.mm(c, d, out=cd), torch.mm(ab, cd, out=abcd)


@version("cuBLAS gemm")
def doitgen(r: int, q: int, p: int, a: Tensor, c: Tensor, scratch: Tensor) -> Outputs:
    return (a.copy_(a @ c),)


@version("cuBLAS full gemm")
def symm(
    m: int, n: int, alpha: float, beta: float, c: Tensor, a: Tensor, b: Tensor
) -> Outputs:
    return (c.addmm_(a.tril() + a.tril(-1).T, b, alpha=alpha, beta=beta),)


@version("cuBLAS full gemm")
def syrk(n: int, m: int, alpha: float, beta: float, c: Tensor, a: Tensor) -> Outputs:
    return (set_lower(c, c.addmm(a, a.T, alpha=alpha, beta=beta)),)


@version("cuBLAS gemm")
def syr2k(
    n: int, m: int, alpha: float, beta: float, c: Tensor, a: Tensor, b: Tensor
) -> Outputs:
    half = a @ b.T
    return (set_lower(c, (half + half.T).mul_(alpha).add_(c, alpha=beta)),)


@version("cuBLAS full gemm")
def trmm(m: int, n: int, alpha: float, a: Tensor, b: Tensor) -> Outputs:
    return (b.copy_(b.addmm(a.tril(-1).T, b, alpha=alpha, beta=alpha)),)


@version("cuBLAS full gemm")
def covariance(
    m: int, n: int, count: float, data: Tensor, out: Tensor, mean: Tensor
) -> Outputs:
    data.sub_(torch.mean(data, 0, out=mean))
    return data, out.addmm_(data.T, data, alpha=1 / (count - 1), beta=0), mean


@version("cuBLAS full gemm")
def correlation(m: int, n: int, count: float, *arrays: Tensor) -> Outputs:
    data, out, mean, deviation = arrays
    data.sub_(torch.mean(data, 0, out=mean))
    torch.std(data, 0, correction=0, out=deviation)
    deviation.masked_fill_(deviation <= 0.1, 1)
    data.div_(deviation * count**0.5)
    torch.mm(data.T, data, out=out).fill_diagonal_(1)
    return arrays


@version("cuBLAS gemv")
def matrix_vector(m: int, n: int, a: Tensor, x: Tensor, y: Tensor) -> Outputs:
    return (torch.mv(a, x, out=y),)


@version("cuBLAS gemv")
def atax(m: int, n: int, a: Tensor, x: Tensor, y: Tensor, ax: Tensor) -> Outputs:
    return torch.mv(a, x, out=ax), torch.mv(a.T, ax, out=y)


@version("cuBLAS gemv")
def bicg(m: int, n: int, *arrays: Tensor) -> Outputs:
    a, s, q, p, r = arrays
    return torch.mv(a.T, r, out=s), torch.mv(a, p, out=q)


@version("cuBLAS gemv")
def mvt(n: int, x1: Tensor, x2: Tensor, y1: Tensor, y2: Tensor, a: Tensor) -> Outputs:
    return x1.addmv_(a, y1), x2.addmv_(a.T, y2)


@version("cuBLAS gemv")
def gemver(n: int, alpha: float, beta: float, *arrays: Tensor) -> Outputs:
    a, u1, v1, u2, v2, w, x, y, z = arrays
    a.addmm_(torch.stack([u1, u2], 1), torch.stack([v1, v2]))
    x.addmv_(a.T, y, alpha=beta).add_(z)
    return a, x, w.addmv_(a, x, alpha=alpha)


@version("cuBLAS gemv")
def gesummv(n: int, alpha: float, beta: float, *arrays: Tensor) -> Outputs:
    a, b, ax, x, y = arrays
    torch.mv(a, x, out=ax)
    torch.addmv(ax, b, x, alpha=beta, beta=alpha, out=y)
    return ax, y


@version("cuBLAS trsm", fits_a_graph=False)
def trisolv(n: int, a: Tensor, x: Tensor, b: Tensor) -> Outputs:
    return (x.copy_(solve(a, b, upper=False)),)


@version("cuBLAS trsm", fits_a_graph=False)
def triangular_solve(n: int, sides: int, a: Tensor, b: Tensor) -> Outputs:
    return (torch.linalg.solve_triangular(a, b, upper=False, out=b),)


@version("cuSOLVER potrf", "cholesky", "cholesky-right-looking", fits_a_graph=False)
def cholesky(n: int, a: Tensor) -> Outputs:
    return (set_lower(a, torch.linalg.cholesky_ex(a).L),)


@version("cuSOLVER getrf", "lu", "elimination", fits_a_graph=False)
def lu(n: int, a: Tensor) -> Outputs:
    # The CPU insists on pivoting, which swaps no rows of a diagonally dominant matrix.
    return (a.copy_(torch.linalg.lu_factor_ex(a, pivot=not a.is_cuda).LU),)


@version("cuSOLVER getrf", fits_a_graph=False)
def ludcmp(n: int, a: Tensor, b: Tensor, x: Tensor, y: Tensor) -> Outputs:
    lu(n, a)
    y.copy_(solve(a, b, upper=False, unitriangular=True))
    return a, y, x.copy_(solve(a, y, upper=True))


@version("cuSOLVER geqrf", fits_a_graph=False)
def gramschmidt(m: int, n: int, a: Tensor, r: Tensor, q: Tensor) -> Outputs:
    factors = torch.linalg.qr(a)
    # Householder reflections leave the diagonal's signs open.
    signs = factors.R.diagonal().sign()
    torch.mul(factors.Q, signs, out=q)
    set_lower(r.T, factors.R.T * signs)
    return torch.mul(q, r.diagonal(), out=a), r, q


def set_lower(matrix: Tensor, values: Tensor) -> Tensor:
    return matrix.triu_(1).add_(values.tril_())


def solve(triangle: Tensor, vector: Tensor, **shape: bool) -> Tensor:
    return torch.linalg.solve_triangular(triangle, vector[:, None], **shape)[:, 0]


@version("CUB scan")
def scan(n: int, x: Tensor, y: Tensor) -> Outputs:
    return (torch.cumsum(x, 0, out=y),)


@version("torch.argmax")
def argmax_of_few_rows(m: int, n: int, x: Tensor, positions: Tensor) -> Outputs:
    # torch.compile does not split the rows of an argmax among blocks.
    return (torch.argmax(x, 1, out=positions),)
