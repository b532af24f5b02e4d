"""Calls a function in MLIR on PyTorch's tensors, in place on the GPU. It needs a card."""

from pathlib import Path

import polyacc
import torch

library = polyacc.compile(Path(__file__).with_name("matmul.mlir"))

a = torch.rand(200, 152, device="cuda")
b = torch.rand(152, 176, device="cuda")
c = torch.zeros(200, 176, device="cuda")
# The kernels go to PyTorch's current stream, so a graph can capture them.
library.matmul(a, b, c)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    library.matmul(a, b, c)
graph.replay()

torch.testing.assert_close(c, 2 * a @ b, rtol=1e-4, atol=0)
print("the product agrees with PyTorch's")
