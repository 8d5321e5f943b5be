"""LLVM values that behave like numbers, so that a formula in Python writes its own instructions.

With `simd.py` and `control.py`, this is all that knows of Numba's and llvmlite's insides.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

I32, I64 = ir.IntType(32), ir.IntType(64)
_FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}
# Fusing a multiply and an add is the only liberty: the rest of fast-math hides NaN.
_FUSE = ("contract",)


def float_type(bits: int) -> Any:
    return _FLOATS[bits]


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _opaque(builder: Any, value: Any) -> Any:
    """The same value, by way of an empty instruction that the optimiser cannot see through."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)


def _operator(on_floats: str | None, on_integers: str | None, swapped: bool = False) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        a, b = self.matched(other)[:: -1 if swapped else 1]
        if a.is_float:
            return a.of(getattr(a.builder, str(on_floats))(a.ir, b.ir, flags=_FUSE))
        return a.of(getattr(a.builder, str(on_integers))(a.ir, b.ir))

    return apply


def _comparison(sign: str) -> Any:
    def compare(self: "Value", other: Any) -> "Value":
        a, b = self.matched(other)
        build = a.builder.fcmp_ordered if a.is_float else a.builder.icmp_signed
        return a.of(build(sign, a.ir, b.ir))

    return compare


@dataclass(frozen=True)
class Value:
    """A number or a vector of numbers. A number that meets a vector fills every lane."""

    builder: Any
    ir: Any

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("fdiv", None), _operator("fdiv", None, swapped=True)
    __lshift__, __rshift__ = _operator(None, "shl"), _operator(None, "ashr")
    __xor__, __and__ = _operator(None, "xor"), _operator(None, "and_")
    __lt__, __gt__ = _comparison("<"), _comparison(">")

    def __neg__(self) -> "Value":
        return self.of(self.builder.fneg(self.ir))

    @property
    def lanes(self) -> int:
        return getattr(self.ir.type, "count", 0)

    @property
    def element(self) -> Any:
        return self.ir.type.element if self.lanes else self.ir.type

    @property
    def is_float(self) -> bool:
        return not isinstance(self.element, ir.IntType)

    @property
    def bits(self) -> int:
        return getattr(self.element, "width", 32 if self.element == _FLOATS[32] else 64)

    def of(self, value: Any) -> "Value":
        return Value(self.builder, value)

    def matched(self, other: Any) -> tuple["Value", "Value"]:
        """This value and another, in one type: a vector's, if either is one."""
        if isinstance(other, Value) and other.lanes > self.lanes:
            return other.like(self), other
        return self, self.like(other)

    def like(self, other: Any) -> "Value":
        """A constant, a number or a vector, in this value's type."""
        if not isinstance(other, Value):
            rounded = float(np.dtype(f"f{self.bits // 8}").type(other)) if self.is_float else other
            return self.of(
                ir.Constant(self.ir.type, [rounded] * self.lanes if self.lanes else rounded)
            )
        other = other.cast(self.element)
        if other.lanes == self.lanes:
            return other
        first = self.of(self.builder.insert_element(self.like(0).ir, other.ir, I32(0)))
        return first.shuffle(first, [0] * self.lanes)

    def cast(self, element: Any) -> "Value":
        """The same number, held in another type."""
        if element == self.element:
            return self
        kind = ir.VectorType(element, self.lanes) if self.lanes else element
        if isinstance(element, ir.IntType):
            how = "trunc" if element.width < self.bits else "sext"
        else:
            how = "sitofp" if not self.is_float else "fpext" if self.bits == 32 else "fptrunc"
        return self.of(getattr(self.builder, how)(self.ir, kind))

    def reinterpreted(self) -> "Value":
        """The same bits: a float vector's as integers, or an integer vector's as floats."""
        element = ir.IntType(self.bits) if self.is_float else _FLOATS[self.bits]
        return self.of(self.builder.bitcast(self.ir, ir.VectorType(element, self.lanes)))

    def as_int32(self) -> "Value":
        return self.cast(I32)

    def lane_numbers(self) -> "Value":
        """0, 1, 2 and so on, one per lane."""
        return self.of(ir.Constant(ir.VectorType(I32, self.lanes), list(range(self.lanes))))

    def shuffle(self, other: "Value", lanes: list[int]) -> "Value":
        """Pick lanes by number, from this vector followed by the other."""
        picks = ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
        return self.of(self.builder.shuffle_vector(self.ir, other.ir, picks))

    def first(self) -> "Value":
        return self.of(self.builder.extract_element(self.ir, I32(0)))

    def choose(self, yes: Any, no: Any) -> "Value":
        """Where this condition holds, `yes`; elsewhere, `no`."""
        a, b = yes.matched(no) if isinstance(yes, Value) else no.matched(yes)[::-1]
        return self.of(self.builder.select(self.ir, a.ir, b.ir))

    def opaque(self) -> "Value":
        return self.of(_opaque(self.builder, self.ir))

    def sqrt(self) -> "Value":
        name = f"llvm.sqrt.v{self.lanes}f{self.bits}"
        return self.of(call(self.builder, name, self.ir.type, self.ir))


@dataclass(frozen=True)
class Address:
    """A place in memory that holds floats, which are read `lanes` at a time."""

    builder: Any
    ir: Any
    bits: int
    lanes: int

    def __add__(self, count: Any) -> "Address":
        offset = count.ir if isinstance(count, Value) else I64(count)
        moved = self.builder.gep(self.ir, [offset], source_etype=_FLOATS[self.bits])
        return Address(self.builder, moved, self.bits, self.lanes)

    def __getitem__(self, index: Any) -> Value:
        return Value(self.builder, self.builder.load((self + index).ir, typ=_FLOATS[self.bits]))

    def __setitem__(self, index: Any, number: Value) -> None:
        self.builder.store(number.cast(_FLOATS[self.bits]).ir, (self + index).ir)

    def opaque(self) -> "Address":
        return Address(self.builder, _opaque(self.builder, self.ir), self.bits, self.lanes)

    def zeros(self) -> Value:
        kind = ir.VectorType(_FLOATS[self.bits], self.lanes)
        return Value(self.builder, ir.Constant(kind, [0.0] * self.lanes))

    def load(self) -> Value:
        kind = self.zeros().ir.type
        vector = self.builder.bitcast(self.ir, kind.as_pointer())
        return Value(self.builder, self.builder.load(vector, align=self.bits // 8, typ=kind))

    def load_first(self, count: Value) -> Value:
        """Read `count` lanes, and no memory past them. The rest are zero."""
        zeros = self.zeros()
        name = f"llvm.masked.load.v{self.lanes}f{self.bits}.p0"
        wanted = zeros.lane_numbers() < count
        vector = self.builder.bitcast(self.ir, zeros.ir.type.as_pointer())
        arguments = vector, I32(self.bits // 8), wanted.ir, zeros.ir
        return zeros.of(call(self.builder, name, zeros.ir.type, *arguments))

    def store(self, value: Any) -> None:
        vector = self.zeros().like(value).ir
        place = self.builder.bitcast(self.ir, vector.type.as_pointer())
        self.builder.store(vector, place, align=self.bits // 8)

    def prefetch(self) -> None:
        place = self.builder.bitcast(self.ir, cgutils.voidptr_t)
        call(self.builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(2), I32(1))
