"""A polyhedral compiler of loop nests, for NVIDIA GPUs and for CPUs."""

from polyacc._device import DeviceArray
from polyacc._errors import CompileError, CompileWarning, RunError
from polyacc._explain import Explanation, Remark
from polyacc._jit import Jitted, UnsupportedError, jit
from polyacc._library import Function, Library, compile
from polyacc._options import Options

__all__ = [
    "CompileError",
    "CompileWarning",
    "DeviceArray",
    "Explanation",
    "Function",
    "Jitted",
    "Library",
    "Options",
    "Remark",
    "RunError",
    "UnsupportedError",
    "compile",
    "jit",
]
