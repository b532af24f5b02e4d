"""The lit suite: each test/lit/PASS/*.mlir runs polyacc-opt and FileCheck."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import lit.formats  # type: ignore[import-not-found]

if TYPE_CHECKING:
    config: Any = None  # lit defines it before it runs this file.

tests = Path(__file__).resolve().parent
target = Path(os.environ.get("CARGO_TARGET_DIR", tests.parent / "target")).resolve()
llvm = Path(os.environ.get("MLIR_SYS_220_PREFIX", "/usr/lib/llvm-22"))

config.name = "polyacc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(tests)
config.test_exec_root = str(target / "lit")

# Only test/lit holds lit tests.
config.excludes = [path.name for path in tests.iterdir() if path.name != "lit"]

config.environment["PATH"] = os.pathsep.join(
    [str(target / "release"), str(llvm / "bin"), os.environ["PATH"]]
)
# lit clears the environment; these say where the CUDA toolkit is.
for name in ("HOME", "XDG_CACHE_HOME", "POLYACC_CUDA_HOME", "CUDA_HOME", "CUDA_PATH"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

config.substitutions.append(("%llvm_lib", str(llvm / "lib")))

# Tests on third-party programs say `REQUIRES: corpus`, and are reported as unsupported without it.
corpus = Path(
    os.environ.get("POLYACC_CORPUS", tests.parent.parent / "shared" / "corpus")
)
if corpus.is_dir():
    config.available_features.add("corpus")
    config.substitutions.append(("%corpus", str(corpus.resolve())))
