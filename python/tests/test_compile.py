"""`polyacc.compile`: its sources, options and errors, its cache, and the command."""

import ctypes
import importlib.metadata
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polyacc
import pytest
from polyacc import _cache, _command

MATMUL = """
!matrix = memref<?x?xf32>
func.func @matmul(%A: !matrix, %B: !matrix, %C: !matrix) {
  linalg.matmul ins(%A, %B : !matrix, !matrix) outs(%C : !matrix)
  return
}"""
# Tiled kernels take seconds to compile.
QUICK = {"disable": ["contraction", "split-k"]}
COUNTER = """
memref.global "private" @count : memref<i32> = dense<0>
func.func @next() -> i32 {
  %count = memref.get_global @count : memref<i32>
  %one = arith.constant 1 : i32
  %old = memref.atomic_rmw addi %one, %count[] : (i32, memref<i32>) -> i32
  return %old : i32
}"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYACC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def runs(monkeypatch):
    """The subcommands that the package has run."""
    seen, run = [], _command.run
    monkeypatch.setattr(
        _command, "run", lambda *given: seen.append(given[0][0]) or run(*given)
    )
    return seen


def multiplies(function, size=48):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, size, size)).astype(np.float32)
    c = np.zeros_like(a)
    function(a, b, c)
    return np.array_equal(c, a @ b)


@pytest.mark.everywhere
def test_the_target_suits_the_process(on_emulator, launches, monkeypatch):
    if not on_emulator:
        monkeypatch.setenv("POLYACC_CUDA_HOME", "/nowhere")
    matmul, before = polyacc.compile(MATMUL, min_compute=0, **QUICK).matmul, launches()
    assert multiplies(matmul)
    assert (launches() > before) == on_emulator
    assert ("CPU's cores" in str(matmul.explain())) != on_emulator


@pytest.mark.emulator
def test_a_call_that_is_too_small_for_the_card_stays_on_the_host(launches):
    before = launches()
    assert multiplies(polyacc.compile(MATMUL, **QUICK).matmul)
    assert launches() == before


@pytest.mark.emulator
def test_a_child_forked_after_compiling_can_use_the_card():
    script = f"""
import os, numpy, polyacc
matmul = polyacc.compile({MATMUL!r}, min_compute=0, **{QUICK}).matmul
if os.fork() == 0:
    a, c = numpy.ones((4, 4), "f"), numpy.zeros((4, 4), "f")
    matmul(a, a, c)
    os._exit(int(c[0, 0]))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    variables = os.environ | {"POLYACC_REQUIRE_GPU": "1", "POLYACC_EMULATOR_REPORT": ""}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=variables) == b"4\n"
    )


def test_a_required_gpu_that_is_missing_is_an_error():
    script = f"""
import numpy, polyacc
matmul = polyacc.compile({MATMUL!r}, min_compute=0, arch="sm_80", **{QUICK}).matmul
try:
    matmul(*numpy.ones((3, 4, 4), "f"))
except polyacc.RunError as error:
    print(error)
"""
    variables = {"POLYACC_DRIVER": "/nowhere/libcuda.so.1", "POLYACC_REQUIRE_GPU": "1"}
    command = [sys.executable, "-c", script]
    assert b"no CUDA driver" in subprocess.check_output(
        command, env=os.environ | variables
    )


@pytest.mark.emulator
def test_libraries_share_one_pool_of_device_memory(driver):
    def free_after_a_call():
        multiplies(polyacc.compile(MATMUL, min_compute=0, **QUICK).matmul)
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        driver.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        assert free.value < total.value
        return free.value

    assert free_after_a_call() == free_after_a_call()


def test_a_source_is_text_bytes_or_a_path(tmp_path):
    path = tmp_path / "-a {b}.txt"
    path.write_text(COUNTER)
    for source in COUNTER, COUNTER.encode(), path, str(path):
        library = polyacc.compile(source)
        assert list(library) == ["next"] and library["next"] is library.next
        assert [library.next(), library.next()] == [0, 1]
    with pytest.raises(AttributeError, match="the library has next"):
        library.previous()
    with pytest.raises(FileNotFoundError):
        polyacc.compile("missing.mlir")
    with pytest.raises(TypeError):
        polyacc.compile(3)


def test_an_error_says_where_it_is(tmp_path):
    path = tmp_path / "bad.mlir"
    path.write_text("func.func @f() {\n  nonsense\n}")
    with pytest.raises(
        polyacc.CompileError, match=f"^{re.escape(str(path))}:2:3: error: "
    ):
        polyacc.compile(path)
    with pytest.raises(polyacc.CompileError, match="no_such_function"):
        polyacc.compile("""
            func.func private @no_such_function()
            func.func @f() { func.call @no_such_function() : () -> () return }""")


def test_a_function_that_python_cannot_call_is_left_out_with_a_warning():
    for _compiled_and_cached in range(2):
        with pytest.warns(polyacc.CompileWarning, match="1:1: .* no Python interface"):
            assert not list(
                polyacc.compile("func.func @f(%v: vector<4xf32>) { return }")
            )


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"output": None}, TypeError, "no option 'output'"),
        ({"fp": "loose"}, ValueError, "invalid value 'loose'"),
        ({"min_compute": -1}, ValueError, "invalid value '-1'"),
        ({"arch": ["sm_80", "--help"]}, ValueError, "invalid value '--help'"),
        ({"unaligned": "no"}, ValueError, "True or False"),
        ({"only": "other"}, polyacc.CompileError, "other"),
    ],
)
def test_a_bad_option_is_an_exception(options, error, text):
    with pytest.raises(error, match=text):
        polyacc.compile(COUNTER, **options)


def test_the_options_are_those_of_the_command():
    usage = _command.run(["compile", "--help"])[0]
    names = re.findall(r"^      --([\w-]+)", usage, re.MULTILINE)
    assert {name.replace("-", "_") for name in names} == set(
        polyacc.Options.__annotations__
    )


@pytest.mark.everywhere
def test_explain_gives_text_remarks_data_and_a_page(on_emulator):
    a = np.zeros((64, 64), np.float32)
    explanation = polyacc.compile(MATMUL, min_compute=0, **QUICK).matmul.explain(
        a, a, a
    )
    assert "matmul, lines 4 to 4" in str(explanation)
    if on_emulator:
        assert explanation.data["scops"][0]["estimate"]["bytes_to_host"] == a.nbytes
    else:
        assert explanation.remarks[0][:2] == ("<string>", 4)
    page = explanation._repr_html_()
    assert (
        page.startswith("<iframe sandbox ")
        and page.count("<") == 2
        and "linalg" in page
    )


def test_the_cache_is_keyed_by_the_source_the_options_and_their_files(
    cache, runs, tmp_path
):
    schedule = tmp_path / "schedule"
    for ending in "\n", "\n\n":
        schedule.write_text("polyacc-schedule: 1" + ending)
        for _ in range(2):
            polyacc.compile(COUNTER, schedule=schedule)
    assert len(runs) == 2
    polyacc.compile(COUNTER + " ", schedule=schedule)
    polyacc.compile(COUNTER, schedule=schedule, fp="strict")
    assert len(runs) == 4
    assert not any(path.stat().st_mode & 0o077 for path in [cache, *cache.iterdir()])


def test_an_entry_that_cannot_be_trusted_is_compiled_again(cache, runs):
    first = polyacc.compile(COUNTER)
    [entry] = cache.iterdir()
    whole = entry.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for damage in lambda: entry.write_bytes(flipped), lambda: entry.chmod(0o666):
        runs.clear()
        damage()
        assert polyacc.compile(COUNTER).next() == polyacc.compile(COUNTER).next() == 0
        assert len(runs) == 1
    entry.write_bytes(b"")
    assert first.next() == 0


def test_threads_and_processes_share_the_cache(cache, runs):
    script = f"import polyacc; assert polyacc.compile({COUNTER!r}).next() == 0"
    children = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    with ThreadPoolExecutor(3) as pool:
        assert [own.next() for own in pool.map(polyacc.compile, [COUNTER] * 3)] == [
            0
        ] * 3
    assert [child.wait() for child in children] == [0, 0]
    runs.clear()
    assert polyacc.compile(COUNTER).next() == 0
    assert not runs and len(list(cache.iterdir())) == 1


def test_compiling_works_without_a_cache(cache):
    cache.write_text("a file in the folder's place")
    assert polyacc.compile(COUNTER).next() == 0


def test_the_least_recently_used_entries_give_way(cache, monkeypatch):
    monkeypatch.setenv("POLYACC_CACHE_MIB", "1")
    contents = bytes(400_000)
    for age, name in enumerate("ab"):
        _cache.store(name, contents)
        os.utime(next(cache.glob(f"{name}.*")), (age, age))
    (cache / "the user's").write_bytes(contents * 3)
    assert _cache.load("a") == contents
    _cache.store("c", contents)
    assert [_cache.load(name) for name in "abc"] == [contents, None, contents]
    assert (cache / "the user's").exists()


def test_the_command_compiles_kernels_with_nvidias_wheels(tmp_path):
    try:
        version = importlib.metadata.version("polyacc")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("the wheel is not installed")
    assert (
        subprocess.check_output(["polyacc", "--version"], text=True)
        == f"polyacc {version}\n"
    )
    cubin = tmp_path / "matmul.cubin"
    subprocess.run(
        ["polyacc", "compile", "-", "--disable=contraction", "-o", cubin],
        input=MATMUL.encode(),
        check=True,
    )
    assert b"matmul_0" in cubin.read_bytes()
    variables = {"LD_TRACE_LOADED_OBJECTS": "1"}
    libraries = subprocess.check_output([_command.EXECUTABLE], env=variables, text=True)
    assert f"=> {_command.FOLDER.resolve()}/libzstd.so.1" in libraries
