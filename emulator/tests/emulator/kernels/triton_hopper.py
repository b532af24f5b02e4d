"""Prints Triton's sm_90a PTX for `c += a * b`, after a comment with its shared memory and threads.

Usage: triton_hopper.py INPUT_TYPE M N STEP [OPTION...]

One block takes a row-major M x k `a` and k x N `b`, STEP of k at a time. The options:
  a_transposed, b_transposed  the operand is column-major
  negated                     the kernel negates `a`, which then comes from registers
  descriptors                 all three matrices go through TMA, and `c` is only written
  specialized                 producer and consumer warps
"""

import sys

import triton  # type: ignore[import-not-found]
import triton.language as tl  # type: ignore[import-not-found]


@triton.jit  # type: ignore[untyped-decorator]
def by_pointers(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    k: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
    step: tl.constexpr,
    options: tl.constexpr,
) -> None:
    rows = tl.arange(0, m)[:, None]
    columns = tl.arange(0, n)[None, :]
    sums = tl.load(c + rows * n + columns)
    for first in range(0, k, step):
        steps = first + tl.arange(0, step)
        if options & 1:
            x = tl.load(a + steps[None, :] * m + rows)
        else:
            x = tl.load(a + rows * k + steps[None, :])
        if options & 2:
            y = tl.load(b + columns * k + steps[:, None])
        else:
            y = tl.load(b + steps[:, None] * n + columns)
        if options & 4:
            x = -x
        sums = tl.dot(x, y, sums, out_dtype=sums.dtype)
    tl.store(c + rows * n + columns, sums)


@triton.jit  # type: ignore[untyped-decorator]
def by_descriptors(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    k: tl.tensor,
    m: tl.constexpr,
    n: tl.constexpr,
    step: tl.constexpr,
    options: tl.constexpr,
) -> None:
    sums = tl.zeros((m, n), tl.float32)
    for first in tl.range(0, k, step, warp_specialize=options & 8 != 0):
        x = a.load([first, 0]).T if options & 1 else a.load([0, first])
        y = b.load([0, first]).T if options & 2 else b.load([first, 0])
        sums = tl.dot(x, y, sums)
    c.store([0, 0], sums)


def main() -> None:
    ty, m, n, step, *options = sys.argv[1:]
    kernel, types = by_pointers, [f"*{ty}", f"*{ty}", "*i32" if ty == "i8" else "*fp32"]
    if "descriptors" in options:
        a = f"{step}, {m}" if "a_transposed" in options else f"{m}, {step}"
        b = f"{n}, {step}" if "b_transposed" in options else f"{step}, {n}"
        boxes = [f"{ty}[{a}]", f"{ty}[{b}]", f"fp32[{m}, {n}]"]
        kernel, types = by_descriptors, [f"tensordesc<{box}>" for box in boxes]
    flags = ["a_transposed", "b_transposed", "negated", "specialized"]
    bits = sum(1 << at for at, flag in enumerate(flags) if flag in options)
    constants = {"m": int(m), "n": int(n), "step": int(step), "options": bits}
    aligned = [3] if "descriptors" in options else range(4)
    source = triton.compiler.ASTSource(
        kernel,
        signature=dict(zip("abck", [*types, "i32"]))
        | dict.fromkeys(constants, "constexpr"),
        constexprs=constants,
        attrs={(position,): [["tt.divisibility", 16]] for position in aligned},
    )
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    warps = 8 if m == "128" else 4
    settings = {"num_warps": warps, "num_stages": 3, "ptx_version": 87}
    compiled = triton.compile(source, target=target, options=settings)
    metadata = compiled.metadata
    numbers = [metadata.shared, 32 * metadata.num_warps]
    # What Triton's launcher would pass to `cuTensorMapEncodeTiled`.
    for descriptor in metadata.tensordesc_meta or []:
        numbers += [descriptor["swizzle"], *reversed(descriptor["block_size"])]
    print("//", *numbers)
    print(compiled.asm["ptx"])


if __name__ == "__main__":
    main()
