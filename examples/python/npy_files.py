"""Runs a function on .npy files with the `polyacc` command, which must be on PATH.

python3 npy_files.py
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np


def main() -> None:
    random = np.random.default_rng(0)
    a = random.random((200, 150), np.float32)
    # A transposed array is saved in Fortran order, which is read as well.
    b = random.random((180, 150), np.float32).T
    c = np.zeros((200, 180), np.float32)

    source = Path(__file__).with_name("matmul.mlir")
    with tempfile.TemporaryDirectory() as folder:
        command = ["polyacc", "run", str(source), "--entry", "matmul", "--out", folder]
        # By default, a call as small as this one stays on the host.
        command += ["--min-compute", "0"]
        for position, matrix in enumerate((a, b, c)):
            path = Path(folder, f"input{position}.npy")
            np.save(path, matrix)
            command += ["--arg", f"{position}={path}"]
        subprocess.run(command, check=True)
        product = np.load(Path(folder, "arg2.npy"))

    np.testing.assert_allclose(product, a @ b, rtol=1e-5)
    print("the product agrees with NumPy's")


if __name__ == "__main__":
    main()
