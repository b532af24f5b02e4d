"""Runs the compiler, which is an executable in this package."""

import functools
import importlib.util
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from polyacc._errors import CompileError

FOLDER = Path(__file__).parent / "bin"
EXECUTABLE = FOLDER / "polyacc"

_BAD_USAGE = 2
# A child must not replace the caller's reports, or log into the text of an error.
_NOT_INHERITED = ("POLYACC_REPORT", "POLYACC_EMULATOR_REPORT", "POLYACC_LOG")


@functools.cache
def _toolkit_of_wheels() -> str | None:
    package = importlib.util.find_spec("nvidia")
    for folder in (package and package.submodule_search_locations) or ():
        if Path(folder, "cu13/bin/ptxas").is_file():
            return os.path.join(folder, "cu13")
    return None


def toolkit() -> str | None:
    """The folder of ptxas and libdevice. With `None`, the compiler searches by itself."""
    return os.environ.get("POLYACC_CUDA_HOME") or _toolkit_of_wheels()


def environment() -> dict[str, str]:
    folder = toolkit()
    return dict(os.environ) | ({"POLYACC_CUDA_HOME": folder} if folder else {})


def run(arguments: Sequence[str], source: bytes = b"") -> tuple[str, str]:
    """Gives the command `source` to read, and returns its output and its warnings."""
    variables = {k: v for k, v in environment().items() if k not in _NOT_INHERITED}
    child = subprocess.run(
        [EXECUTABLE, *arguments],
        input=source,
        capture_output=True,
        env=variables,
        check=False,
    )
    said = child.stderr.decode(errors="replace").strip()
    if child.returncode == _BAD_USAGE:
        reason = said.removeprefix("polyacc: ").removeprefix("error: ")
        raise ValueError(reason.partition("\n\nFor more information")[0])
    if child.returncode < 0:
        said = f"the compiler was ended by signal {-child.returncode}\n{said}".strip()
    if child.returncode != 0:
        raise CompileError(said.removeprefix("polyacc: error: "))
    return child.stdout.decode(errors="replace"), said
