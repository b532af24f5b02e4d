"""`polyacc.jit`: turns a Python function of NumPy arrays into MLIR, and calls it."""

from .dispatch import Jitted, jit
from .source import UnsupportedError

__all__ = ["Jitted", "UnsupportedError", "jit"]
