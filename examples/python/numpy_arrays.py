"""Calls a compiled function on NumPy arrays.

polyacc compile matmul.mlir --min-compute 0 -o libmatmul.so
python3 numpy_arrays.py ./libmatmul.so
"""

import ctypes
import sys

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


class Descriptor(ctypes.Structure):
    """`polyacc_memref_2d_f32` of the generated header."""

    _fields_ = (
        ("allocated", ctypes.c_void_p),
        ("aligned", ctypes.c_void_p),
        ("offset", ctypes.c_int64),
        ("sizes", ctypes.c_int64 * 2),
        ("strides", ctypes.c_int64 * 2),
    )


def describe(matrix: Matrix) -> Descriptor:
    if matrix.dtype != np.float32 or matrix.ndim != 2 or not matrix.flags.c_contiguous:
        raise TypeError("memref<?x?xf32> takes a row-major matrix of float32")
    address = matrix.ctypes.data
    return Descriptor(address, address, 0, matrix.shape, (matrix.shape[1], 1))


def matmul(library: ctypes.CDLL, a: Matrix, b: Matrix) -> Matrix:
    # Compiled code trusts its caller with dynamic sizes.
    if a.shape[1] != b.shape[0]:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape}")
    c = np.zeros((a.shape[0], b.shape[1]), np.float32)
    library._mlir_ciface_matmul(*(ctypes.byref(describe(m)) for m in (a, b, c)))
    return c


def main(path: str) -> None:
    random = np.random.default_rng(0)
    a = random.random((200, 150), np.float32)
    b = random.random((150, 180), np.float32)
    np.testing.assert_allclose(matmul(ctypes.CDLL(path), a, b), a @ b, rtol=1e-5)
    print("the product agrees with NumPy's")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "./libmatmul.so")
