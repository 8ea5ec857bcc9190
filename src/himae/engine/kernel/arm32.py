"""The dot product of 32-bit ARM, which Halide cannot emit.

The kernel writes it with two instructions that it has no other use for. Their calls are then replaced in the
LLVM code.
"""

import re

import halide as hl

_WORDS = r"<4 x i32> (%[\w.]+|zeroinitializer)"
_CALL = r"(%[\w.]+) = (?:tail )?call <4 x i32> @llvm"
_PRODUCT = re.compile(rf"{_CALL}\.arm\.neon\.vqrdmulh\.v4i32\({_WORDS}, {_WORDS}\)")
_SUM = re.compile(rf"{_CALL}\.(?:sadd\.sat|arm\.neon\.vqadds)\.v4i32\({_WORDS}, {_WORDS}\)")
_DOT_PRODUCT = "<4 x i32> @llvm.arm.neon.sdot.v4i32.v16i8"


def add_dot_product(total: hl.Expr, a: hl.Expr, b: hl.Expr) -> hl.Expr:
    """Stand for `total` plus the four products of the signed bytes in two 32-bit words."""
    return hl.saturating_add(total, hl.rounding_mul_shift_right(a, b, 31))


def with_dot_products(code: str) -> str:
    """Return LLVM code in which each `add_dot_product` is the instruction that it stands for."""
    factors = {name: (a, b) for name, a, b in _PRODUCT.findall(code)}

    def dot_product(result: str, total: str, product: str) -> str:
        a, b = factors[product]
        name = f"%bytes.{result[1:]}"
        return (
            f"{name}.a = bitcast <4 x i32> {a} to <16 x i8>\n"
            f"{name}.b = bitcast <4 x i32> {b} to <16 x i8>\n"
            f"{result} = call {_DOT_PRODUCT}(<4 x i32> {total}, <16 x i8> {name}.a, <16 x i8> {name}.b)"
        )

    def fuse(addition: re.Match) -> str:
        result, first, second = addition.groups()
        return dot_product(result, first, second) if second in factors else dot_product(result, second, first)

    code = _SUM.sub(fuse, code)
    # A product that begins a sum has no addition. The others are now unused, and LLVM drops them.
    code = _PRODUCT.sub(lambda product: dot_product(product[1], "zeroinitializer", product[1]), code)
    return f"{code}\ndeclare {_DOT_PRODUCT}(<4 x i32>, <16 x i8>, <16 x i8>)\n"
