"""The matrix product: tiles that stay in the registers, within panels that stay in the cache."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.cpu import registers
from densa.engine.simd.values import Pointer, Vector
from densa.engine.simd.vectors import (
    at_least,
    filled,
    lanes_of,
    load,
    load_square,
    store,
    total,
    totals,
    transpose_square,
    where_positive,
)

# A panel of the right matrix, this deep and two vectors wide, fits the first-level cache.
PANEL_DEPTH = 256
# Copying a panel pays when its rows are this far apart, and this many rows will use it.
_FAR_APART, _MANY_ROWS = 320, 24
# What happens to a finished sum. The last two multiply by an activation's derivative.
KEEP, RECTIFY, IF_GATE_POSITIVE, TIMES_GATE = range(4)
_FINISHES: dict[int, Callable[[Vector, Pointer], Vector]] = {
    RECTIFY: lambda sums, gate: at_least(sums, 0),
    IF_GATE_POSITIVE: lambda sums, gate: where_positive(load(gate), sums),
    TIMES_GATE: lambda sums, gate: load(gate) * sums,
}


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


def _strip_kernel(vectors: int) -> Callable[[Product], None]:
    """Make the kernel for a product that is `vectors` vectors wide: tall tiles, then the rest."""

    def tall_height(like: Pointer) -> int:
        """A tile of sums must leave registers for the factors."""
        return 6 if vectors == 2 and registers(like) == 16 else 8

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

    def store_tile(corner: Pointer, stride: Any, sums: Sequence[Vector]) -> None:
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
            sums = list(map(load, places(start.at + row * start.row, start.row)))
            # A large gradient comes from memory, in rows too far apart for the CPU to foresee.
            if start.row > _FAR_APART:
                for place in places(start.at + (row + height_of(out.at)) * start.row, start.row):
                    place.prefetch()
            starts, at, across = row_starts(left.at + row * left.row, left.row), 0, right.at
            for _ in range(product.depth):
                sums = add_outer(sums, starts, at, across)
                at += left.step
                across += right.row
            gates = places(product.gate + row * out.row, out.row)
            store_tile(out.at + row * out.row, out.row, _finished(product.finish, sums, gates))
            row += height_of(out.at)
        return row

    return multiply_tiles


@small_kernel
def _finished(finish: int, sums: Sequence[Vector], gates: Sequence[Pointer]) -> Sequence[Vector]:
    for code, function in _FINISHES.items():
        if finish == code:
            return list(map(function, sums, gates))
    return sums


@kernel
def multiply_outer(product: Product) -> None:
    """A product of depth 1 that starts from 0, whose right matrix is one padded row."""
    left, right, _start, out, rows, _depth, width, finish, gate = product
    for row in range(rows):
        down = filled(gate, left.at[row * left.row])
        for column in range(0, width, lanes_of(gate)):
            place, term = row * out.row + column, down * load(right.at + column)
            store(out.at + place, _finished(finish, (term,), (gate + place,))[0])


_in_pairs, _in_singles = _strip_kernel(2), _strip_kernel(1)


@kernel
def multiply(product: Product, panel: Pointer) -> None:
    """Do a whole product. `panel` is scratch; the right matrix may be a transposed one."""
    left, right, start, out, rows, depth, width, finish, gate = product
    lanes = lanes_of(panel)
    for done in range(0, max(depth, 1), PANEL_DEPTH):
        deep = min(PANEL_DEPTH, depth - done)
        for column in range(0, width, 2 * lanes):
            wide = 2 * lanes if width - column > lanes else lanes
            part = Matrix(right.at + done * right.row + column * right.step, right.row, right.step)
            if right.step != 1 or (right.row > _FAR_APART and rows >= _MANY_ROWS):
                part = _copy_panel(part, deep, wide, panel)
            piece = Product(
                Matrix(left.at + done * left.step, left.row, left.step),
                part,
                Matrix(start.at + column, start.row, 1),
                Matrix(out.at + column, out.row, 1),
                rows,
                deep,
                wide,
                finish if done + deep == depth else KEEP,
                gate + column,
            )
            if wide > lanes:
                _in_pairs(piece)
            else:
                _in_singles(piece)
        start = out


@small_kernel
def _copy_panel(source: Matrix, depth: int, width: int, panel: Pointer) -> Matrix:
    lanes = lanes_of(panel)
    if source.step == 1:
        last = width - lanes
        for row in range(depth):
            store(panel + row * width, load(source.at + row * source.row))
            store(panel + (row * width + last), load(source.at + (row * source.row + last)))
    else:
        for column in range(0, width, lanes):
            for row in range(0, depth, lanes):
                square = source.at + column * source.step + row
                transpose_square(square, source.step, panel + row * width + column, width)
    return Matrix(panel, width, 1)


@kernel
def add_weighted_rows(out: Pointer, factors: Matrix, matrix: Matrix, rows: int, width: int) -> None:
    """out (width) += factors (rows, 1)' x matrix (rows, width)."""
    for column in range(0, width, lanes_of(out)):
        # Four sums, as each addition would otherwise wait for the one before.
        a, b, c, d = load(out + column), filled(out, 0), filled(out, 0), filled(out, 0)
        factor, source = factors.at, matrix.at + column
        for _ in range(rows // 4):
            a += load(source) * factor[0]
            b += load(source + matrix.row) * factor[factors.row]
            c += load(source + 2 * matrix.row) * factor[2 * factors.row]
            d += load(source + 3 * matrix.row) * factor[3 * factors.row]
            factor += 4 * factors.row
            source += 4 * matrix.row
        for row in range(rows % 4):
            a += load(source + row * matrix.row) * factor[row * factors.row]
        store(out + column, (a + b) + (c + d))


@small_kernel
def dot(a: Pointer, b: Pointer, width: int) -> float:
    sums = filled(a, 0)
    for column in range(0, width, lanes_of(a)):
        sums += load(a + column) * load(b + column)
    return total(sums)


@small_kernel
def dots(rows: Pointer, stride: int, b: Pointer, width: int) -> Vector:
    """(lanes, width) x (width): the dot product of each row with `b`."""
    sums = (filled(b, 0),) * lanes_of(b)
    for column in range(0, width, lanes_of(b)):
        sums = _add_scaled(sums, load_square(rows + column, stride), load(b + column))
    return totals(sums)


def _add_scaled(sums: Sequence[Vector], vectors: list[Vector], factor: Vector) -> Any:
    return [sum_ + vector * factor for sum_, vector in zip(sums, vectors, strict=True)]
