"""Loops, branches, calls, and the variables and arrays that pass through them."""

import ctypes
import types

import numpy as np
import polyacc
import pytest
from oracle import check

RANDOM = np.random.default_rng(0)
SCALE = 2.0
TABLE = np.arange(4.0)


def test_break_continue_else_and_return():
    @polyacc.jit
    def search(a, wanted):
        skipped = 0
        for i, row in enumerate(a):
            for j in range(len(row) - 1, -1, -1):
                if row[j] < 0:
                    skipped += 1
                    continue
                if row[j] == wanted:
                    return i, j, skipped
                if row[j] > 8:
                    break
            else:
                skipped += 100
        return -1, i, skipped

    a = np.array([[1, -1, 2], [3, 9, -4], [5, 6, 7]])
    for wanted in (2, 3, 6, 0):
        check(search, a, wanted)
    check(search, a[:0], 1)


def test_while_and_the_types_of_variables():
    @polyacc.jit
    def collatz(n, weights):
        total, steps, best = 0, 0, -1
        while True:
            if n == 1:
                break
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            total += weights[steps % len(weights)]
            steps += 1
            best = max(best, n)
        return total, steps, best

    check(collatz, 27, np.array([200, 100], np.uint8))
    check(collatz, 27, np.array([0.5, 1], np.float32))


@pytest.mark.everywhere
def test_a_solver_rebinds_and_swaps_its_arrays():
    @polyacc.jit(min_compute=0)
    def solve(a, b, steps):
        x = np.zeros_like(b)
        r = p = b
        while r @ r > 1e-20:
            alpha = (r @ r) / (p @ a @ p)
            x, old, r = x + alpha * p, r, r - alpha * a @ p
            p = r + (r @ r) / (old @ old) * p
        new = x.copy()
        for _ in range(steps):
            new[1:-1] = x[2:] + x[:-2]
            x, new = new, x
        return x

    a = RANDOM.normal(size=(6, 6))
    for steps in (2, 3):
        check(solve, a @ a.T + 9 * np.eye(6), np.ones(6), steps)


def test_arrays_that_a_loop_makes_are_freed_even_if_it_raises():
    @polyacc.jit
    def grow(x, rounds, last):
        y = x
        for i in range(rounds):
            if i % 3:
                y = x
            x = np.concatenate((x[1:], y[:2] + i))
        x[last] = 0
        return x, y

    class Usage(ctypes.Structure):
        _fields_ = (("fields", ctypes.c_size_t * 10),)

    def heap():
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Usage
        fields = mallinfo().fields
        return fields[4] + fields[7]

    def calls():
        for rounds in (0, 1, 2, 20):
            check(grow, np.arange(20_000.0), rounds, 0)
            check(grow, np.arange(20_000.0), rounds, 10**6)

    calls()
    before = heap()
    calls()
    assert heap() - before < 100_000


@polyacc.jit
def halve(x, by=2, *, twice=False):
    x /= by
    return halve_plainly(x) if twice else x.sum()


def halve_plainly(x):
    x /= 2
    return x.sum()


def test_calls_are_in_order_with_the_expressions_around_them():
    @polyacc.jit
    def outer(x):
        return (x + 1) * halve(x) + x * 2 + halve(x[1:], by=4, twice=True)

    check(outer, np.arange(5.0))


def test_results_share_memory_as_numpys_do():
    @polyacc.jit
    def views(a, n):
        own = a + 1
        return a, a[::-1, 1:].T, a[n[0]], own, own[0], own.reshape(-1)

    a = np.zeros((3, 4))
    same, turned, row, own, first, flat = views(a, np.array([-2]))
    assert same is a
    turned[0, 0], row[0], first[1], flat[2] = 5, 6, 7, 8
    assert (a[2, 1], a[1, 0], own[0, 1], own[0, 2]) == (5, 6, 7, 8)


def test_globals_closures_and_attributes_are_read_at_each_call(monkeypatch):
    offset = 1

    @polyacc.jit
    def model(x, settings, shape):
        return (SCALE * x + TABLE + offset + settings.dt).reshape(shape)

    check(model, np.ones(4), types.SimpleNamespace(dt=0.5), (2, 2))
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    monkeypatch.setitem(globals(), "TABLE", -TABLE)
    offset = 5
    check(model, np.ones(4), types.SimpleNamespace(dt=1.5), (1, 4))


def test_an_item_of_an_attribute_is_returned_beside_one_number():
    @polyacc.jit
    def split(model):
        return model.layer[0], model.layer[1].sum()

    model = types.SimpleNamespace(layer=(np.ones(2), np.ones(3)))
    first, total = split(model)
    assert first is model.layer[0]
    assert total == 3.0
