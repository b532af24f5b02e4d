"""The package's OpenMP runtime in a process that has another, and that forks."""

import os
import subprocess
import sys
from pathlib import Path

import polyacc
import pytest

SCRIPT = """
import ctypes, os, signal, sys, time
import numpy as np, polyacc

def theirs():
    library, ran = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL), []
    body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ran.append)
    library.GOMP_parallel(body, None, 2, 0)
    assert len(ran) == 2

def ours():
    square = polyacc.compile('''
      func.func @square(%x: memref<?xf64>) {
        linalg.square ins(%x : memref<?xf64>) outs(%x : memref<?xf64>)
        return
      }''', target="cpu", min_compute=0).square
    x = np.full(100_000, 3.0)
    square(x)
    assert (x == 9).all() and len(os.listdir("/proc/self/task")) > 1

def idle():
    start = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - start < 0.02

signal.alarm(60)
for step in sys.argv[2:]:
    if step != "fork":
        globals()[step]()
    elif os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def run(other, steps):
    variables = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    for name in "KMP_BLOCKTIME", "OMP_WAIT_POLICY", "KMP_DUPLICATE_LIB_OK":
        variables.pop(name, None)
    command = [sys.executable, "-c", SCRIPT, other, *steps.split()]
    subprocess.run(command, env=variables, check=True)


def test_idle_threads_sleep_also_after_a_fork():
    run("", "ours idle fork ours idle")


@pytest.mark.parametrize("steps", ["theirs ours fork ours", "ours theirs ours"])
def test_another_runtime_like_intels_shares_the_process(steps, tmp_path):
    # Intel's is LLVM's under another name.
    library = (Path(polyacc.__file__).parent / "bin/libomp.so.5").read_bytes()
    library = library.replace(b"__POLYACC_OPENMP_LIB_", b"__KMP_REGISTERED_LIB_")
    other = tmp_path / "libother.so"
    other.write_bytes(library.replace(b"libomp.so.5", b"libother.so"))
    run(other, steps)
