"""Runs and times PyTorch's version of each nest that the bundle's runner asks for.

usage: worker.py cuda|cpu

Requests and replies are lines of JSON, on standard input and output. The first reply says
whether PyTorch is usable. Arrays travel as files, and the runner checks the answers.
Nothing is timed on the CPU.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

Message = dict[str, Any]

TYPES = {
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
    "bf16": "bfloat16",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}


def main() -> None:
    # Compilers print, and the replies must stay apart from that.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        session = Session(sys.argv[1])
    except Exception as error:  # noqa: BLE001 (a broken installation raises anything)
        send(replies, {"Err": describe(error)})
        return
    send(replies, {"Ok": f"PyTorch {session.torch.__version__}"})
    for line in sys.stdin:
        try:
            send(replies, {"Ok": session.serve(json.loads(line))})
        except Exception as error:  # noqa: BLE001 (the other nests are still wanted)
            send(replies, {"Err": describe(error)})


def send(replies: TextIO, message: Message) -> None:
    print(json.dumps(message), file=replies, flush=True)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


class Session:
    def __init__(self, device: str) -> None:
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
        self.device = device
        self.torch = torch = importlib.import_module("torch")
        torch.set_float32_matmul_precision("highest")
        if device == "cuda":
            if not torch.cuda.is_available():
                raise RuntimeError(f"PyTorch {torch.__version__} sees no GPU")
            torch.backends.cuda.preferred_linalg_library("cusolver")
            # cuDNN then times its algorithms in the first call, and keeps the fastest.
            torch.backends.cudnn.benchmark = True
        for module in ("vendor", "compiled", "programs"):
            importlib.import_module(module)
        self.versions = importlib.import_module("registry").VERSIONS

    def serve(self, request: Message) -> Message | None:
        version = self.versions.get(request["nest"])
        if version is None:
            return None
        arguments = [self.load(argument) for argument in request["arguments"]]
        arrays = [(a, a.clone()) for a in arguments if self.torch.is_tensor(a)]

        def restore() -> None:
            for array, pristine in arrays:
                array.copy_(pristine)

        def call() -> Any:
            return version.function(*arguments)

        outputs = call()  # This also compiles, and makes the libraries' handles.
        milliseconds = []
        if self.device == "cuda":
            timed = self.as_graph(call) if version.fits_a_graph else call
            milliseconds = self.measure(timed, restore, request)
        # After the timing, so that the answer that is checked is that of what was timed.
        for position, argument in enumerate(arguments):
            if any(argument is output for output in outputs):
                self.store(argument, Path(request["answer"], str(position)))
        return {"library": version.library, "milliseconds": milliseconds}

    def load(self, argument: Message | float) -> Any:
        if not isinstance(argument, dict):
            return argument
        data = bytearray(Path(argument["file"]).read_bytes())
        dtype = getattr(self.torch, TYPES[argument["element"]])
        flat = self.torch.frombuffer(data, dtype=dtype)
        return flat.view(argument["sizes"]).to(self.device, copy=True)

    def store(self, array: Any, path: Path) -> None:
        data = bytearray(array.numel() * array.element_size())
        self.torch.frombuffer(data, dtype=array.dtype).copy_(array.flatten())
        path.write_bytes(data)

    def as_graph(self, call: Callable[[], Any]) -> Any:
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            call()
        return graph.replay

    def measure(
        self, call: Callable[[], Any], restore: Callable[[], None], request: Message
    ) -> list[float]:
        """Times by events, as polyacc's kernels are timed. The first call only warms up."""
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        fewest, most = request["repeats"]["fewest"], request["repeats"]["most"]
        deadline = time.monotonic() + request["repeats"]["seconds"]
        times: list[float] = []
        while len(times) <= (most if time.monotonic() < deadline else fewest):
            restore()
            self.torch.cuda.synchronize()
            start.record()
            call()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end))
        return times[1:]


if __name__ == "__main__":
    main()
