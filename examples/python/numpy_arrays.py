"""Calls a function in MLIR on NumPy's arrays, on the GPU if there is one."""

from pathlib import Path

import numpy as np
import polyacc

# By default, a call as small as this one stays on the host.
library = polyacc.compile(Path(__file__).with_name("matmul.mlir"), min_compute=0)

random = np.random.default_rng(0)
a = random.random((200, 150), np.float32)
b = random.random((150, 180), np.float32)
c = np.zeros((200, 180), np.float32)
library.matmul(a, b, c)

np.testing.assert_allclose(c, a @ b, rtol=1e-5)
print("the product agrees with NumPy's")
