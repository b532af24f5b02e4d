"""Prints Triton's PTX for `c += a * b`, after a comment with its dynamic shared memory.

Usage: triton_product.py INPUT_TYPE SUM_TYPE STAGES [transposed]

One block of 128 threads takes a row-major 64 x k `a` and a row-major (or transposed) k x 64 `b`.
Triton chooses the fragments, the swizzle, the loads and the pipeline. It needs no GPU.
"""

import sys

import triton  # type: ignore[import-not-found]
import triton.language as tl  # type: ignore[import-not-found]


@triton.jit  # type: ignore[untyped-decorator]
def product(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, k: tl.tensor, transposed: tl.constexpr
) -> None:
    rows = tl.arange(0, 64)[:, None]
    columns = tl.arange(0, 64)[None, :]
    sums = tl.load(c + rows * 64 + columns)
    for first in range(0, k, 32):
        steps = first + tl.arange(0, 32)
        x = tl.load(a + rows * k + steps[None, :])
        if transposed:
            y = tl.load(b + columns * k + steps[:, None])
        else:
            y = tl.load(b + steps[:, None] * 64 + columns)
        sums = tl.dot(x, y, sums, out_dtype=sums.dtype)
    tl.store(c + rows * 64 + columns, sums)


def main() -> None:
    input_type, sum_type, stages, *transposed = sys.argv[1:]
    source = triton.compiler.ASTSource(
        product,
        signature={
            "a": f"*{input_type}",
            "b": f"*{input_type}",
            "c": f"*{sum_type}",
            "k": "i32",
            "transposed": "constexpr",
        },
        constexprs={"transposed": bool(transposed)},
        attrs={(position,): [["tt.divisibility", 16]] for position in range(4)},
    )
    # For sm_90, Triton would use `wgmma` on 16-bit types.
    target = triton.backends.compiler.GPUTarget("cuda", 80, 32)
    options = {"num_warps": 4, "num_stages": int(stages)}
    compiled = triton.compile(source, target=target, options=options)
    print(f"// {compiled.metadata.shared}")
    print(compiled.asm["ptx"])


if __name__ == "__main__":
    main()
