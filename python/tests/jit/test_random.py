"""Random functions against NumPy. POLYACC_SEEDS=FIRST:END runs others."""

import os

import polyacc
import pytest
from oracle import check, define
from programs import Program

SEEDS = range(*map(int, os.environ.get("POLYACC_SEEDS", "0:16").split(":")))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "seed",
    [pytest.param(it, marks=[pytest.mark.everywhere] * (it % 4 == 0)) for it in SEEDS],
)
def test_a_random_function_means_what_numpy_means(seed):
    program = Program(seed)
    print(program.source)
    jitted = polyacc.jit(define(program.source), min_compute=0)
    for size in (7, program.random.choice([0, 1, 2, 3, 12])):
        check(jitted, *program.arguments(size))
