"""Matrix products, cut into pieces that stay in the cache."""

from densa.engine.compiler import kernel, small_kernel
from densa.engine.tiles import KEEP, Matrix, Product, strip_kernel
from densa.engine.values import Pointer, Vector
from densa.engine.vectors import (
    filled,
    halved,
    lanes_of,
    load,
    load_square,
    store,
    total,
    totals,
    transpose_square,
)

# A panel of the right matrix, this deep and two vectors wide, fits the first-level cache.
PANEL_DEPTH = 256
# Copying a panel pays when its rows are this far apart, and this many rows will use it.
_FAR_APART, _MANY_ROWS = 320, 24

_in_pairs, _in_singles = strip_kernel(2), strip_kernel(1)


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
            elif width - column > lanes_of(halved(panel)):
                _in_singles(piece)
            else:
                _in_singles(_in_halves(piece))
        start = out


@small_kernel
def _in_halves(product: Product) -> Product:
    left, right, start, out, rows, depth, width, finish, gate = product
    matrices = _halved(left), _halved(right), _halved(start), _halved(out)
    return Product(*matrices, rows, depth, width, finish, halved(gate))


@small_kernel
def _halved(matrix: Matrix) -> Matrix:
    return Matrix(halved(matrix.at), matrix.row, matrix.step)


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
    """`dot` for as many rows as there are lanes."""
    sums = _no_sums(b)
    for column in range(0, width, lanes_of(b)):
        sums = _add_scaled(sums, load_square(rows + column, stride), load(b + column))
    return totals(sums)


def _no_sums(like: Pointer) -> list[Vector]:
    return [like.zeros()] * like.lanes


def _add_scaled(sums: list[Vector], vectors: list[Vector], factor: Vector) -> list[Vector]:
    return [sum_ + vector * factor for sum_, vector in zip(sums, vectors, strict=True)]
