"""Checks and times NPBench's NumPy kernels with only `@polyacc.jit` added.

NPBench (https://github.com/spcl/npbench) is not part of this repository. Each kernel
runs in a process of its own, and its results are held to NumPy's by NPBench's rule.
"""

import argparse
import importlib
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polyacc

# The suffixes of NPBench's modules. Where there are several, the fastest counts.
RIVALS = {
    "numpy": ["numpy"],
    "numba": ["numba_n"],
    "numba-parallel": ["numba_n", "numba_np", "numba_npr"],
    "cupy": ["cupy"],
}
ROUNDS = 10
SECONDS = 0.5

Record = dict[str, Any]


class Kernel:
    def __init__(
        self, folder: Path, name: str, preset: str, sizes: dict[str, int]
    ) -> None:
        self.info = json.loads((folder / "bench_info" / f"{name}.json").read_text())[
            "benchmark"
        ]
        data = dict(self.info["parameters"][preset]) | sizes
        if init := self.info.get("init"):
            made = getattr(self.module(""), init["func_name"])(
                *(data[it] for it in init["input_args"])
            )
            data |= zip(
                init["output_args"], made if len(init["output_args"]) > 1 else [made]
            )
        self.arguments = [data[it] for it in self.info["input_args"]]

    def module(self, suffix: str) -> Any:
        name = self.info["module_name"] + (suffix and f"_{suffix}")
        return importlib.import_module(
            f"{'.'.join(Path('npbench/benchmarks', self.info['relative_path']).parts)}.{name}"
        )

    def function(self, suffix: str) -> Any:
        return getattr(self.module(suffix), self.info["func_name"])

    def call(
        self, function: Callable[..., Any], library: Any
    ) -> tuple[float, list[Any]]:
        """The seconds of one call on fresh arrays of `library`, and its results and arrays."""
        arguments = [
            library.array(it) if isinstance(it, np.ndarray) else it
            for it in self.arguments
        ]
        wait = (
            (lambda: None) if library is np else library.cuda.runtime.deviceSynchronize
        )
        wait()
        start = time.perf_counter()
        result = function(*arguments)
        wait()
        seconds = time.perf_counter() - start
        outputs = [*(result if isinstance(result, tuple) else [result]), *arguments]
        return seconds, [
            it.get() if hasattr(it, "get") else it for it in outputs if it is not None
        ]

    def best(self, function: Callable[..., Any], library: Any) -> float:
        times: list[float] = []
        while len(times) < ROUNDS and (len(times) < 2 or sum(times) < SECONDS):
            times.append(self.call(function, library)[0])
        return min(times)

    def agrees(self, outputs: list[Any], expected: list[Any]) -> bool:
        def is_close(value: Any, wanted: Any) -> bool:
            if (np.shape(value), np.result_type(value)) != (
                np.shape(wanted),
                np.result_type(wanted),
            ):
                return False
            if np.allclose(
                wanted,
                value,
                self.info.get("rtol", 1e-5),
                self.info.get("atol", 1e-8),
                equal_nan=True,
            ):
                return True
            return bool(
                np.linalg.norm(wanted - value)
                < self.info.get("norm_error", 1e-5) * np.linalg.norm(wanted)
            )

        return len(outputs) == len(expected) and all(map(is_close, outputs, expected))


def measure(options: argparse.Namespace, name: str) -> Record:
    sys.path.insert(0, str(options.folder))
    kernel = Kernel(options.folder, name, options.preset, dict(options.size))
    library = importlib.import_module("cupy") if "cupy" in options.against else np
    plain = kernel.function("numpy")
    expected = kernel.call(plain, np)[1]
    jitted = polyacc.jit(min_compute=options.min_compute)(plain)
    try:
        first, outputs = kernel.call(jitted, library)
    except (polyacc.CompileError, TypeError) as error:
        return {"refused": str(error).splitlines()[0]}
    if not kernel.agrees(outputs, expected):
        return {"failed": "its results are wrong"}
    record: Record = {"first call": first}
    if options.against:
        record["polyacc"] = kernel.best(jitted, library)
    for rival in options.against:
        for suffix in RIVALS[rival]:
            try:
                function, own = (
                    kernel.function(suffix),
                    library if rival == "cupy" else np,
                )
                kernel.call(function, own)
                record[rival] = min(
                    kernel.best(function, own), record.get(rival, math.inf)
                )
            except Exception as error:  # noqa: BLE001
                # NPBench lacks some versions, and Numba refuses some.
                print(f"{name}_{suffix}: {type(error).__name__}", file=sys.stderr)
    return record


def row(name: str, record: Record, rivals: list[str]) -> str:
    if "first call" not in record:
        return f"| {name} | {record.get('refused') or record['failed']} |"
    cells = [
        f"{record['first call']:.2f}",
        f"{1e3 * record['polyacc']:.2f}" if rivals else "",
    ]
    cells += [
        f"{record[it] / record['polyacc']:.2f}" if it in record else "" for it in rivals
    ]
    return f"| {name} | {' | '.join(cells)} |"


def parse() -> argparse.Namespace:
    def size(text: str) -> tuple[str, int]:
        name, _, value = text.partition("=")
        return name, int(value)

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a checkout of NPBench")
    parser.add_argument("kernels", nargs="*", help="by default, all")
    parser.add_argument(
        "--preset", default="S", help="NPBench's sizes: S, M, L or paper"
    )
    parser.add_argument(
        "--size",
        type=size,
        action="append",
        default=[],
        metavar="NAME=N",
        help="replaces one of them",
    )
    parser.add_argument(
        "--against",
        default="numpy,numba",
        type=lambda text: [it for it in text.split(",") if it],
        help=f"any of {', '.join(RIVALS)}. With cupy, arrays are on the GPU; with none, nothing is timed",
    )
    parser.add_argument("--min-compute", type=int, help="as for polyacc.jit")
    parser.add_argument("--json", type=Path, help="a file for the times, in seconds")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    if unknown := set(options.against) - set(RIVALS):
        parser.error(f"--against does not know {', '.join(sorted(unknown))}")
    if not (options.folder / "bench_info").is_dir():
        parser.error(f"{options.folder} is no checkout of NPBench")
    return options


def main() -> int:
    options = parse()
    if options.child:
        print(json.dumps(measure(options, options.child)))
        return 0
    rivals = options.against
    records: dict[str, Record] = {}
    print(
        "| kernel | first call, s | polyacc, ms |",
        *(f"{it} ÷ polyacc |" for it in rivals),
    )
    print("|---|--:|--:|" + "--:|" * len(rivals))
    for name in options.kernels or sorted(
        it.stem for it in (options.folder / "bench_info").glob("*.json")
    ):
        child = subprocess.run(
            [sys.executable, *sys.argv, "--child", name],
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        failure = {"failed": f"it ended with the status {child.returncode}"}
        records[name] = (
            failure if child.returncode else json.loads(child.stdout.splitlines()[-1])
        )
        print(row(name, records[name], rivals), flush=True)
    right = [it for it in records.values() if "first call" in it]
    print(f"\n{len(right)} of {len(records)} run and are right.")
    if right:
        print(
            f"The median first call takes {statistics.median(it['first call'] for it in right):.2f} s."
        )
    for rival in rivals:
        if ratios := [it[rival] / it["polyacc"] for it in right if rival in it]:
            print(
                f"Against {rival}, the geometric mean of {len(ratios)} is {statistics.geometric_mean(ratios):.2f}."
            )
    if options.json:
        options.json.write_text(json.dumps(records, indent=2) + "\n")
    return any("failed" in it for it in records.values())


if __name__ == "__main__":
    sys.exit(main())
