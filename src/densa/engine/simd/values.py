"""Run-time numbers, vectors, pointers and records. Python's operators on them emit instructions.

A pointer carries the float size and the lane count, and every vector follows from a pointer. So
one source compiles for float32 and float64, at any vector width.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir

BOOL, I32, I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
F32, F64 = ir.FloatType(), ir.DoubleType()
BYTE_POINTER = ir.IntType(8).as_pointer()
_FLOATS = {32: F32, 64: F64}
_ELEMENTS = {np.dtype("i4"): I32, np.dtype("i8"): I64, np.dtype("f8"): F64}

# Annotations for kernels, in which Python's numbers and run-time values mix.
Pointer = Any
Vector = Any
Record = Any


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's intrinsic functions."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    return builder.call(function, arguments)


def as_value(builder: Any, number: Any) -> Any:
    """Python's bool, int or float as a run-time value. Anything else is returned as it is."""
    for python_type, kind in ((bool, BOOL), (int, I64), (float, F64)):
        if isinstance(number, python_type):
            return Value(builder, kind(number))
    return number


def common_type(values: Sequence["Value"]) -> Any:
    """A vector's type, if any value is one; else NumPy's promotion of the numbers' types."""
    kinds = [value.ir.type for value in values]
    if vectors := [value.ir.type for value in values if value.lanes]:
        return vectors[0]
    if all(kind == kinds[0] for kind in kinds):
        return kinds[0]
    return F64 if any(value.is_float for value in values) else I64


def _opaque(builder: Any, value: Any) -> Any:
    """The same value, by way of an empty instruction that the optimiser cannot see through."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)


def _operator(on_floats: str | None, on_integers: str | None, swapped: bool = False) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        a, b = self.matched(other)[:: -1 if swapped else 1]
        if not a.is_float and on_integers is None:
            a, b = a.cast(F64), b.cast(F64)
        if a.is_float:
            # Fusing a multiply and an add is the only liberty: the rest of fast-math hides NaN.
            flags = ["contract"] if a.lanes else []
            return a.of(getattr(a.builder, str(on_floats))(a.ir, b.ir, flags=flags))
        if a.element == BOOL and on_integers not in ("and_", "or_", "xor"):
            a, b = a.cast(I64), b.cast(I64)
        return a.of(getattr(a.builder, str(on_integers))(a.ir, b.ir))

    return apply


def _comparison(sign: str) -> Any:
    def compare(self: "Value", other: Any) -> "Value":
        a, b = (self.cast(I64) if self.element == BOOL else self).matched(other)
        on_floats = a.builder.fcmp_unordered if sign == "!=" else a.builder.fcmp_ordered
        return a.of((on_floats if a.is_float else a.builder.icmp_signed)(sign, a.ir, b.ir))

    return compare


@dataclass(frozen=True, eq=False)
class Value:
    """A number or a vector of numbers. Beside a vector, a number is broadcast to every lane.

    Integers wrap around at 64 bits, and must not be divided by 0.
    """

    builder: Any
    ir: Any

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", swapped=True)
    __truediv__, __rtruediv__ = _operator("fdiv", None), _operator("fdiv", None, swapped=True)
    __lshift__, __rshift__ = _operator(None, "shl"), _operator(None, "ashr")
    __xor__, __or__ = _operator(None, "xor"), _operator(None, "or_")
    __and__ = __rand__ = _operator(None, "and_")
    __lt__, __le__, __eq__ = _comparison("<"), _comparison("<="), _comparison("==")
    __gt__, __ge__, __ne__ = _comparison(">"), _comparison(">="), _comparison("!=")

    def __neg__(self) -> "Value":
        return self.of(self.builder.fneg(self.ir)) if self.is_float else 0 - self

    def __divmod__(self, other: Any) -> tuple["Value", "Value"]:
        """Python rounds a quotient down, where the CPU rounds it towards 0."""
        quotient = _operator(None, "sdiv")(self, other)
        remainder = self - quotient * other
        too_high = (remainder != 0) & ((remainder ^ other) < 0)
        return quotient - too_high, too_high.choose(remainder + other, remainder)

    def __floordiv__(self, other: Any) -> "Value":
        return divmod(self, other)[0]

    def __mod__(self, other: Any) -> "Value":
        return divmod(self, other)[1]

    def __pow__(self, other: "Value") -> "Value":
        return self.of(call(self.builder, "llvm.pow.f64", F64, self.ir, other.ir))

    def __bool__(self) -> bool:
        raise TypeError("only a kernel can branch on a run-time value")

    def truth(self) -> "Value":
        return self if self.element == BOOL else self != 0

    @property
    def static_type(self) -> Any:
        return str(self.ir.type)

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
        return getattr(self.element, "width", 32 if self.element == F32 else 64)

    def of(self, value: Any) -> "Value":
        return Value(self.builder, value)

    def matched(self, other: Any) -> tuple["Value", "Value"]:
        """This value and another, in their common type."""
        if self.lanes:
            return self, self.like(other)
        other = as_value(self.builder, other)
        if other.lanes:
            return other.like(self), other
        kind = common_type([self, other])
        return self.cast(kind), other.cast(kind)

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
            widen = "zext" if self.element == BOOL else "sext"
            how = "fptosi" if self.is_float else "trunc" if element.width < self.bits else widen
        elif self.is_float:
            how = "fpext" if self.bits == 32 else "fptrunc"
        else:
            how = "uitofp" if self.element == BOOL else "sitofp"
        return self.of(getattr(self.builder, how)(self.ir, kind))

    def reinterpreted(self) -> "Value":
        """The same bits: a float vector's as integers, or an integer vector's as floats."""
        element = ir.IntType(self.bits) if self.is_float else _FLOATS[self.bits]
        return self.of(self.builder.bitcast(self.ir, ir.VectorType(element, self.lanes)))

    def lane_numbers(self) -> "Value":
        """0, 1, 2 and so on, one per lane."""
        return self.of(ir.Constant(ir.VectorType(I32, self.lanes), list(range(self.lanes))))

    def shuffle(self, other: "Value", lanes: list[int]) -> "Value":
        """Pick lanes by number, from this vector followed by the other."""
        picks = ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
        return self.of(self.builder.shuffle_vector(self.ir, other.ir, picks))

    def first(self) -> "Value":
        return self.of(self.builder.extract_element(self.ir, I32(0)))

    def count(self) -> "Value":
        """In how many lanes this condition holds."""
        bits = self.builder.zext(self.builder.bitcast(self.ir, ir.IntType(self.lanes)), I64)
        return self.of(call(self.builder, "llvm.ctpop.i64", I64, bits))

    def choose(self, yes: Any, no: Any) -> "Value":
        """Where this condition holds, `yes`; elsewhere, `no`."""
        a, b = yes.matched(no) if isinstance(yes, Value) else no.matched(yes)[::-1]
        return self.of(self.builder.select(self.ir, a.ir, b.ir))

    def opaque(self) -> "Value":
        return self.of(_opaque(self.builder, self.ir))

    def sqrt(self) -> "Value":
        name = f"llvm.sqrt.{f'v{self.lanes}' if self.lanes else ''}f{self.bits}"
        return self.of(call(self.builder, name, self.ir.type, self.ir))


@dataclass(frozen=True, eq=False)
class Address:
    """A place in memory that holds floats, which are read `lanes` at a time."""

    builder: Any
    ir: Any
    bits: int
    lanes: int

    @property
    def static_type(self) -> Any:
        return f"pointer to {self.lanes} x float{self.bits}"

    def __add__(self, count: Any) -> "Address":
        offset = as_value(self.builder, count)
        offset = (offset.cast(I64) if offset.element == BOOL else offset).ir  # LLVM's True is -1.
        moved = self.builder.gep(self.ir, [offset], source_etype=_FLOATS[self.bits])
        return Address(self.builder, moved, self.bits, self.lanes)

    def __getitem__(self, index: Any) -> Value:
        return Value(self.builder, self.builder.load((self + index).ir, typ=_FLOATS[self.bits]))

    def __setitem__(self, index: Any, number: Any) -> None:
        value = as_value(self.builder, number).cast(_FLOATS[self.bits])
        self.builder.store(value.ir, (self + index).ir)

    def opaque(self) -> "Address":
        return Address(self.builder, _opaque(self.builder, self.ir), self.bits, self.lanes)

    def zeros(self) -> Value:
        kind = ir.VectorType(_FLOATS[self.bits], self.lanes)
        return Value(self.builder, ir.Constant(kind, [0.0] * self.lanes))

    def load(self) -> Value:
        kind = self.zeros().ir.type
        vector = self.builder.bitcast(self.ir, kind.as_pointer())
        return Value(self.builder, self.builder.load(vector, align=self.bits // 8, typ=kind))

    def load_first(self, count: Any) -> Value:
        """Read `count` lanes, and no memory past them. The rest are zero."""
        zeros = self.zeros()
        name = f"llvm.masked.load.v{self.lanes}f{self.bits}.p0"
        mask = zeros.lane_numbers() < count
        vector = self.builder.bitcast(self.ir, zeros.ir.type.as_pointer())
        arguments = vector, I32(self.bits // 8), mask.ir, zeros.ir
        return zeros.of(call(self.builder, name, zeros.ir.type, *arguments))

    def store(self, value: Any) -> None:
        vector = self.zeros().like(value).ir
        place = self.builder.bitcast(self.ir, vector.type.as_pointer())
        self.builder.store(vector, place, align=self.bits // 8)

    def prefetch(self) -> None:
        place = self.builder.bitcast(self.ir, BYTE_POINTER)
        call(self.builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(3), I32(1))


@dataclass(frozen=True, eq=False)
class Structure:
    """One element of a NumPy array of records. Its fields are read as attributes."""

    builder: Any
    ir: Any
    static_type: np.dtype

    def __getattr__(self, name: str) -> Value:
        return Value(self.builder, self.builder.load(self._field(name)))

    def store(self, name: str, number: Any) -> None:
        field = self._field(name)
        self.builder.store(as_value(self.builder, number).cast(field.type.pointee).ir, field)

    def _field(self, name: str) -> Any:
        fields: Any = self.static_type.fields
        if name not in fields:
            raise AttributeError(f"the record has no field {name!r}")
        kind, offset = fields[name]
        field = self.builder.gep(self.ir, [I64(offset)], inbounds=True)
        return self.builder.bitcast(field, _ELEMENTS[kind].as_pointer())


@dataclass(frozen=True, eq=False)
class Elements:
    """A NumPy array of integers or records, as a pointer and a length. No bound is checked."""

    builder: Any
    ir: Any
    static_type: np.dtype

    def length(self) -> Value:
        return Value(self.builder, self.builder.extract_value(self.ir, 1))

    def after(self, count: Any) -> "Elements":
        """The array without its first `count` elements."""
        pair = self.builder.insert_value(self.ir, self._element(count), 0)
        return replace(self, ir=self.builder.insert_value(pair, (self.length() - count).ir, 1))

    def __getitem__(self, index: Any) -> Any:
        if self.static_type.fields:
            return Structure(self.builder, self._element(index), self.static_type)
        return Value(self.builder, self.builder.load(self._integer(index))).cast(I64)

    def __setitem__(self, index: Any, number: Value) -> None:
        self.builder.store(number.ir, self._integer(index))

    def _element(self, index: Any) -> Any:
        """Only a constant index can be negative."""
        if isinstance(index, int) and index < 0:
            index = self.length() + index
        offset = as_value(self.builder, index * self.static_type.itemsize)
        return self.builder.gep(self.builder.extract_value(self.ir, 0), [offset.ir], inbounds=True)

    def _integer(self, index: Any) -> Any:
        return self.builder.bitcast(self._element(index), _ELEMENTS[self.static_type].as_pointer())


def array_at(address: Value, dtype: Any, length: Any = 0) -> Any:
    builder, pair = address.builder, ir.LiteralStructType([BYTE_POINTER, I64])(None)
    pair = builder.insert_value(pair, builder.inttoptr(address.ir, BYTE_POINTER), 0)
    pair = builder.insert_value(pair, as_value(builder, length).ir, 1)
    return Elements(builder, pair, np.dtype(dtype))


def viewed_as(record: Record, dtype: np.dtype) -> Record:
    """The same record, with the fields of another type."""
    return replace(record, static_type=dtype)


def first_pointer(address: Value, bits: int, lanes: int) -> Pointer:
    """Turn an address into the pointer that all others follow from."""
    pointer = address.builder.inttoptr(address.ir, _FLOATS[bits].as_pointer())
    return Address(address.builder, pointer, bits, lanes)


def floats_at(address: Any, like: Pointer) -> Pointer:
    return first_pointer(address, like.bits, like.lanes)
