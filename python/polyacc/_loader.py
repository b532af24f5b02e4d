"""From a source to loaded code, by way of the cache."""

import ctypes
import functools
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from polyacc import _cache, _command, _native, _options
from polyacc._errors import CompileError

_OPENMP = "libomp.so.5"
_ONLY_DECLARED = (
    ". A function with no body must be the C library's. Those that print are in "
    "MLIR's runner utilities, which this package does not have"
)


def load(
    source: bytes, name: str, options: Mapping[str, object]
) -> tuple[list[_native.Entry], str]:
    """The public functions of `source`, and the compiler's warnings."""
    arguments = [
        "python-library",
        "-",
        f"--stdin-name={name}",
        *_options.flags(options),
    ]

    def current_key() -> str:
        files = _options.file_contents(options)
        return _cache.key(source, arguments, _compiler_identity(), *files)

    key = current_key()
    # The loader gets a copy of the bytes that were checked. So no change to the cache can
    # reach running code, and each `compile` has globals of its own.
    with tempfile.TemporaryDirectory(prefix="polyacc-") as folder:
        path = Path(folder, "library.so")
        if entry := _cache.load(key):
            header, _, library = entry.partition(b"\n")
            manifest, warnings = json.loads(header)
            path.write_bytes(library)
        else:
            manifest, warnings = _command.run([*arguments, f"--output={path}"], source)
            library = path.read_bytes()
            # A file may have changed while the compiler ran.
            if current_key() == key:
                header = json.dumps([manifest, warnings]).encode()
                _cache.store(key, header + b"\n" + library)
        _load_runtime()
        if _OPENMP.encode() in library:
            _load_openmp()
        try:
            return _native.load(path, manifest), warnings
        except OSError as error:
            reason = str(error).removeprefix(f"{path}: ")
            if "undefined symbol" in reason:
                reason += _ONLY_DECLARED
            raise CompileError(
                f"{name}: error: cannot load the code: {reason}"
            ) from None


def _compiler_identity() -> list[object]:
    programs = [_command.EXECUTABLE]
    if toolkit := _command.toolkit():
        programs.append(Path(toolkit, "bin/ptxas"))
    found = (program.stat() for program in programs if program.exists())
    # A library has the symbol versions of the C library that it was linked with.
    system = os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")
    return [system, *((status.st_size, status.st_mtime_ns) for status in found)]


@functools.cache
def _load_runtime() -> None:
    """All compiled code shares it, and so one pool of idle memory."""
    ctypes.CDLL(str(_command.FOLDER / "libpolyacc_runtime.so"))


@functools.cache
def _load_openmp() -> None:
    """Loads the package's copy, which a library then finds wherever it was linked."""
    openmp = ctypes.CDLL(str(_command.FOLDER / _OPENMP))
    if "KMP_BLOCKTIME" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        return
    # By default idle threads spin for 200 ms, which takes the cores from NumPy's.
    # The runtime starts anew in a child of `fork`.
    limit_spinning = functools.partial(openmp.kmp_set_defaults, b"KMP_BLOCKTIME=1")
    limit_spinning()
    os.register_at_fork(after_in_child=limit_spinning)
