"""What a call compiles, where it runs, and what `explain` says."""

import pickle
import subprocess
import sys
import timeit

import numpy as np
import polyacc
import pytest
from oracle import check
from polyacc import _command


@polyacc.jit
def smooth(a, b, steps):
    for _ in range(steps):
        b[1:-1] = 0.5 * (a[2:] + a[:-2])
        for i in range(1, len(a)):
            a[i] = b[i] + a[i - 1] / 4
    return a @ b


def test_a_new_size_compiles_nothing(monkeypatch):
    check(smooth, np.ones(10), np.zeros(10), 1)
    monkeypatch.setattr(_command, "run", None)
    monkeypatch.setattr(polyacc.Jitted, "_first_call", None)
    for size, steps in [(2, 0), (1000, 7), (33, 2)]:
        check(smooth, np.arange(float(size)), np.ones(size), steps)


def test_checks_that_sizes_settle_are_not_in_the_code():
    text = smooth.mlir(np.ones(10), np.zeros(10), 1)
    assert "scf.for" in text and "cf.assert" not in text and "arith.select" not in text


def test_a_later_call_costs_microseconds():
    a, b = np.ones(4), np.ones(4)
    smooth(a, b, 0)
    assert (
        min(timeit.repeat(lambda: smooth(a, b, 0), number=100, repeat=50)) / 100 < 10e-6
    )


def test_another_process_finds_the_code_in_the_cache(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy, polyacc\n"
        "if sys.argv[1:]: polyacc._command.run = None\n"
        "print(polyacc.jit(lambda x: (x * x).sum())(numpy.arange(3 + len(sys.argv))))\n"
    )
    outputs = [
        subprocess.check_output([sys.executable, script, *it])
        for it in ([], ["cached"])
    ]
    assert outputs == [b"14\n", b"30\n"]


def test_methods_keywords_and_pickling():
    class Grid:
        def __init__(self):
            self.cells, self.rate = np.ones(3), 0.5

        @polyacc.jit
        def decay(self, steps=1, *, floor=0.0):
            for _ in range(steps):
                self.cells[:] = np.maximum(self.decayed(), floor)

        def decayed(self):
            return self.cells * self.rate

    grid = Grid()
    grid.decay()
    grid.decay(floor=0.1, steps=2)
    assert list(grid.cells) == [0.125] * 3
    assert pickle.loads(pickle.dumps(smooth)) is smooth


@pytest.mark.everywhere
def test_explain_speaks_of_python_lines():
    explanation = smooth.explain(np.ones(10), np.zeros(10), 1)
    assert "test_calling.py" in str(explanation)
    assert "b[1:-1] = 0.5 * (a[2:] + a[:-2])" in explanation._repr_html_()
    assert all(remark.file == __file__ for remark in explanation.remarks)


@pytest.mark.emulator
def test_a_product_launches_kernels_only_where_they_pay(launches):
    def product(a, b):
        return np.maximum(a @ b, 0)

    a, before = np.random.default_rng(0).normal(size=(40, 40)), launches()
    check(polyacc.jit(product), a, a.T.copy())
    assert launches() == before
    check(polyacc.jit(product, min_compute=0), a, a.T.copy())
    assert launches() > before


@pytest.mark.emulator
def test_device_arrays_are_used_in_place(device):
    @polyacc.jit
    def step(x, y, scale):
        y[1:] += scale * x[:-1]
        return np.sqrt(y), y.sum()

    x, y = np.arange(100.0), np.ones(100)
    on_device = device(y)
    roots, total = step(device(x), on_device, 2.0)
    expected = step.py_func(x, y, 2.0)
    np.testing.assert_array_equal(on_device.to_host(), y)
    np.testing.assert_array_equal(roots.to_numpy(), expected[0])
    assert total == expected[1]


def test_a_global_that_keeps_changing_stops_compiling(monkeypatch):
    rate = 1.0
    scale = polyacc.jit(lambda x: rate * x)
    for rate in (1.0, 2.0):
        assert scale(3.0) == 3 * rate
    monkeypatch.setattr(polyacc.Jitted, "_first_call", None)
    rate = 5.0
    assert scale(3.0) == 15
