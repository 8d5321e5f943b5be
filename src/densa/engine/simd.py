"""Vectors and pointers as Numba types, and `@formula`, which inlines Python into a kernel.

A pointer's type carries the float size and the lane count, and every vector follows from a
pointer. So one source compiles for float32 and float64, at any vector width.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from densa.engine.values import Address, Value, float_type

# Kernels are Python only to the eye: their types are Numba's, which mypy cannot follow.
Pointer = Any
Vector = Any
Record = Any
Function = TypeVar("Function", bound=Callable[..., Any])


class _Lanes(types.Type):
    def __init__(self, bits: int, lanes: int) -> None:
        self.bits, self.lanes = bits, lanes
        super().__init__(f"{type(self).__name__}{bits}x{lanes}")


class VectorType(_Lanes):
    def in_llvm(self) -> Any:
        return ir.VectorType(float_type(self.bits), self.lanes)


class PointerType(_Lanes):
    def in_llvm(self) -> Any:
        return float_type(self.bits).as_pointer()


@register_model(VectorType)
@register_model(PointerType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.in_llvm())


def _wrap(builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return [
            _wrap(builder, part, builder.extract_value(value, i)) for i, part in enumerate(kind)
        ]
    if isinstance(kind, PointerType):
        return Address(builder, value, kind.bits, kind.lanes)
    return Value(builder, value)


def _unwrap(context: Any, builder: Any, result: Any) -> Any:
    if isinstance(result, tuple | list):
        parts = [_unwrap(context, builder, part) for part in result]
        return context.make_tuple(builder, _type_of(result), parts)
    if isinstance(result, int):
        return context.get_constant(types.int64, result)
    return context.get_dummy_value() if result is None else result.ir


def _type_of(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return types.BaseTuple.from_types([_type_of(part) for part in result])
    if isinstance(result, Address):
        return PointerType(result.bits, result.lanes)
    if isinstance(result, Value) and result.lanes:
        return VectorType(result.bits, result.lanes)
    if isinstance(result, Value) and result.is_float:
        return getattr(types, f"float{result.bits}")
    return types.none if result is None else types.int64


@cache
def _signature(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """Run a formula into a scrap function, to see what type it returns."""
    values = [cpu_target.target_context.get_value_type(kind) for kind in kinds]
    scrap = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), values), "scrap")
    builder = ir.IRBuilder(scrap.append_basic_block())
    arguments = [_wrap(builder, *pair) for pair in zip(kinds, scrap.args, strict=True)]
    return _type_of(function(*arguments))(*kinds)


def _register(function: Callable[..., Any], *patterns: tuple[Any, ...]) -> None:
    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, given: Any, _: Any) -> Any:
            kinds = tuple(given)
            if not any(isinstance(kind, _Lanes) for kind in kinds + _flat(kinds)):
                return None
            return _signature(function, tuple(types.unliteral(kind) for kind in kinds))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [_wrap(builder, *pair) for pair in zip(signature.args, values, strict=True)]
        return _unwrap(context, builder, function(*arguments))

    infer_global(function, types.Function(Typing))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def _flat(kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(part for kind in kinds if isinstance(kind, types.BaseTuple) for part in kind)


def formula(function: Function) -> Function:
    """Let kernels call a function of `Value`s and `Address`es.

    It runs once, at compile time, and leaves only its instructions: Python's loops unroll,
    and it costs far less to compile than a kernel. It cannot branch on what is in a value.
    """
    _register(function, (types.VarArg(types.Any),))
    return function


for _sign in (operator.add, operator.iadd, operator.sub, operator.mul, operator.truediv):
    _register(_sign, (_Lanes, types.Any), (types.Number, VectorType))
_register(operator.getitem, (PointerType, types.Integer))
_register(operator.setitem, (PointerType, types.Integer, types.Any))


@intrinsic(prefer_literal=True)
def first_pointer(_: Any, address: Any, bits: Any, lanes: Any) -> Any:
    """Turn an address into the pointer that all others follow from. Sizes must be constants."""
    kind = PointerType(bits.literal_value, lanes.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], kind.in_llvm())

    return kind(address, bits, lanes), lower


@formula
def floats_at(address: Any, like: Pointer) -> Pointer:
    return replace(like, ir=like.builder.inttoptr(address.ir, like.ir.type))


def _integers_at(kind: Any) -> Any:
    @intrinsic
    def integers_at(_: Any, address: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(kind)(address), lower

    return integers_at


int32s_at, int64s_at = _integers_at(types.int32), _integers_at(types.int64)
