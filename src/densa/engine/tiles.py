"""The innermost loop of a matrix product: a tile of sums that never leaves the registers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from densa.engine.compiler import kernel, small_kernel
from densa.engine.host import registers
from densa.engine.values import Pointer, Vector
from densa.engine.vectors import at_least, where_positive

# What happens to a finished sum. The last two pass blame back through an activation.
KEEP, RECTIFY, IF_GATE_POSITIVE, TIMES_GATE = range(4)


class Matrix(NamedTuple):
    """Element (i, j) is at `at + i * row + j * step`."""

    at: Pointer
    row: int
    step: int


class Product(NamedTuple):
    """out = finish(start + left x right), for (rows, depth) x (depth, width).

    Rows are padded past the width to whole vectors. A `start` whose row stride is 0 is a bias.
    The gate is laid out like `out`.
    """

    left: Matrix
    right: Matrix
    start: Matrix
    out: Matrix
    rows: int
    depth: int
    width: int
    finish: int
    gate: Pointer


def _tallest(like: Pointer) -> int:
    """The most rows of two vectors that leave registers for the factors."""
    return 8 if registers(like.lanes * like.bits // 8) == 32 else 6


def strip_kernel(vectors: int) -> Callable[[Product], None]:
    """Make the kernel for a product that is `vectors` vectors wide: tall tiles, then the rest."""

    def tall_height(like: Pointer) -> int:
        return _tallest(like) if vectors == 2 else 8

    tall = _tile_kernel(tall_height, vectors)
    four, one = _tile_kernel(lambda _: 4, vectors), _tile_kernel(lambda _: 1, vectors)

    @small_kernel
    def multiply_strip(product: Product) -> None:
        rows, height = product.rows, tall_height(product.out.at)
        tall_rows = rows - rows % height
        if tall_rows > 0 and height == 6 and 2 <= rows - tall_rows < 4:
            tall_rows -= 6  # Two tiles of four are quicker than one of six and two of one.
        row = tall(product, 0, tall_rows) if tall_rows else 0
        row = four(product, row, rows) if row + 4 <= rows else row
        if row < rows:
            one(product, row, rows)

    return multiply_strip


def _tile_kernel(
    height_of: Callable[[Pointer], int], vectors: int
) -> Callable[[Product, int, int], int]:
    def places(corner: Pointer, stride: Any) -> list[Pointer]:
        rows = [corner + stride * row for row in range(height_of(corner))]
        return [row + corner.lanes * vector for row in rows for vector in range(vectors)]

    def load_tile(corner: Pointer, stride: Any) -> list[Vector]:
        return [place.load() for place in places(corner, stride)]

    def store_tile(corner: Pointer, stride: Any, sums: list[Vector]) -> None:
        for place, vector in zip(places(corner, stride), sums, strict=True):
            place.store(vector)

    def row_starts(corner: Pointer, stride: Any) -> list[Pointer]:
        # Opaque, or LLVM would reach each row from the last, in a chain as slow as the products.
        return [(corner + stride * row).opaque() for row in range(height_of(corner))]

    def add_outer(sums: list[Vector], left: list[Pointer], at: Any, right: Pointer) -> list[Vector]:
        at = at.opaque()
        column = [right.zeros().like(start[at]) for start in left]
        row = [(right + right.lanes * vector).load() for vector in range(vectors)]
        return [column[i // vectors] * row[i % vectors] + sums[i] for i in range(len(sums))]

    @kernel
    def multiply_tiles(product: Product, row: int, stop: int) -> int:
        """Fill whole tiles from `row` towards `stop`, and return the first row left over."""
        left, right, start, out = product.left, product.right, product.start, product.out
        while row + height_of(out.at) <= stop:
            sums = load_tile(start.at + row * start.row, start.row)
            starts, at, across = row_starts(left.at + row * left.row, left.row), 0, right.at
            for _ in range(product.depth):
                sums = add_outer(sums, starts, at, across)
                at += left.step
                across += right.row
            if product.finish == RECTIFY:
                sums = _rectified(sums)
            elif product.finish == IF_GATE_POSITIVE:
                sums = _gated(sums, load_tile(product.gate + row * out.row, out.row))
            elif product.finish == TIMES_GATE:
                sums = _scaled(sums, load_tile(product.gate + row * out.row, out.row))
            store_tile(out.at + row * out.row, out.row, sums)
            row += height_of(out.at)
        return row

    return multiply_tiles


def _rectified(sums: list[Vector]) -> list[Vector]:
    return [at_least(vector, 0) for vector in sums]


def _gated(sums: list[Vector], gates: list[Vector]) -> list[Vector]:
    return [where_positive(gate, vector) for vector, gate in zip(sums, gates, strict=True)]


def _scaled(sums: list[Vector], gates: list[Vector]) -> list[Vector]:
    return [gate * vector for vector, gate in zip(sums, gates, strict=True)]
