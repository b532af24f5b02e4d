"""Calls `NAME_device` on tensors that are already on the GPU, with no copy.

polyacc compile matmul.mlir --min-compute 0 -o libmatmul.so
python3 cuda_tensors.py ./libmatmul.so

It uses PyTorch's tensors if PyTorch sees a GPU, and else the driver's own buffers.
"""

import ctypes
import importlib.util
import sys
from typing import Any, Protocol

import numpy as np
from driver_tensor import Driver, DriverTensor, primary_context
from numpy.typing import NDArray

Matrix = NDArray[np.float32]


class CudaTensor(Protocol):
    """What the tensors of PyTorch, CuPy and Numba have in common."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


def add_product(library: ctypes.CDLL, *matrices: CudaTensor, stream: int) -> None:
    """Queues C += A * B on `stream`, and returns without waiting."""
    a, b, c = (matrix.__cuda_array_interface__ for matrix in matrices)
    (m, k), (_, n) = a["shape"], b["shape"]
    arguments: list[object] = []
    for matrix, shape in ((a, (m, k)), (b, (k, n)), (c, (m, n))):
        if (matrix["typestr"], matrix["shape"]) != ("<f4", shape):
            raise TypeError(f"expected float32 of the shape {shape}")
        if matrix.get("strides") is not None:
            raise TypeError("expected a row-major matrix")
        # As the generated header has it: the address, and then each dynamic size.
        arguments += [ctypes.c_void_p(matrix["data"][0]), *map(ctypes.c_int64, shape)]
    if c["data"][1]:
        raise ValueError("C is read-only")
    # A producer may still be writing in its own stream, and will read there later.
    producers = {matrix.get("stream") for matrix in (a, b, c)}
    others = [other for other in producers if other is not None and other != stream]
    for other in others:
        Driver().order(first=other, then=stream)
    status = library.matmul_device(*arguments, ctypes.c_void_p(stream))
    for other in others:
        Driver().order(first=stream, then=other)
    if status != 0:
        raise RuntimeError(f"matmul_device failed with the status {status}")


def with_pytorch(library: ctypes.CDLL, *matrices: Matrix) -> Matrix | None:
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    if not torch.cuda.is_available():
        return None
    print("using PyTorch's tensors, in a CUDA graph")
    a, b, c = (torch.from_numpy(matrix).cuda() for matrix in matrices)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add_product(library, a, b, c, stream=torch.cuda.current_stream().cuda_stream)
    graph.replay()
    product: Matrix = c.cpu().numpy()
    return product


def with_driver(library: ctypes.CDLL, *matrices: Matrix) -> Matrix:
    print("using the driver's buffers")
    with primary_context() as driver:
        a, b, c = (DriverTensor(driver, matrix) for matrix in matrices)
        c.is_read_only = True
        np.testing.assert_raises(ValueError, add_product, library, a, b, c, stream=0)
        c.is_read_only = False
        add_product(library, a, b, c, stream=0)
        return c.to_host()


def main(path: str) -> None:
    library = ctypes.CDLL(path)
    random = np.random.default_rng(0)
    a = random.random((200, 152), np.float32)
    b = random.random((152, 176), np.float32)
    c = np.zeros((200, 176), np.float32)
    product = with_pytorch(library, a, b, c)
    if product is None:
        product = with_driver(library, a, b, c)
    np.testing.assert_allclose(product, a @ b, rtol=1e-5)
    print("the product agrees with NumPy's")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "./libmatmul.so")
