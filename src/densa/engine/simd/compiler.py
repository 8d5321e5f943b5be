"""Translate kernels, written in a small part of Python, into LLVM instructions.

A kernel may use assignment, `if`, `while`, `for`, `break`, `continue` and `return`, on numbers,
vectors, pointers, records and tuples of these. Anything else is an error.

The translator walks a kernel's syntax tree and evaluates it. Python objects stay Python objects,
so constants fold, `for` unrolls over anything but a `range`, and a call to a plain function runs
it there and then. Operations on the run-time objects of `values.py` emit instructions.
"""

import ast
import inspect
import math
import operator
import textwrap
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeVar

from llvmlite import ir

from densa.engine.simd.values import BOOL, F64, I64, Value, as_value, common_type

Function = TypeVar("Function", bound=Callable[..., Any])

# Whether each kernel is inlined.
_KERNELS: dict[Callable[..., Any], bool] = {}
_UNSET = object()
_RETURN_TYPES = {None: ir.VoidType(), bool: BOOL, int: I64, float: F64}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# What a built-in does if an argument is only known at run time.
_BUILTINS: dict[Any, Callable[..., Any]] = {
    int: lambda a: a.cast(I64),
    float: lambda a: a.cast(F64),
    len: lambda array: array.length(),
    min: lambda a, *rest: _extreme(operator.lt, a, rest),
    max: lambda a, *rest: _extreme(operator.gt, a, rest),
    math.sqrt: lambda a: a.cast(F64).sqrt(),
}


def kernel(function: Function) -> Function:
    """A function that is never inlined, so its loop gets the registers to itself.

    It is translated once for each set of argument types, and returns what it is annotated to:
    `None`, `bool`, `int` or `float`.
    """
    _KERNELS[function] = False
    return function


def small_kernel(function: Function) -> Function:
    """A kernel that is always inlined, and may return anything."""
    _KERNELS[function] = True
    return function


def translate(entries: Iterable[Callable[..., int]], *constants: Any) -> ir.Module:
    """A module that exports each entry by its name, and nothing else.

    An entry's first parameters take the `constants`; the rest are 64-bit integers.
    """
    module, translated = ir.Module(), dict[Any, ir.Function]()
    for entry in entries:
        count = entry.__code__.co_argcount - len(constants)
        function = ir.Function(module, ir.FunctionType(I64, [I64] * count), entry.__name__)
        builder = ir.IRBuilder(function.append_basic_block())
        integers = [Value(builder, argument) for argument in function.args]
        _Call(entry, [*constants, *integers], builder, translated).finish()
    return module


class _Variable(NamedTuple):
    """A name that is assigned more than once: its first value, and a stack slot for each leaf."""

    like: Any
    slots: list[Any]


class _Call(ast.NodeVisitor):
    """Emits one call of a kernel. Visiting an expression returns its value."""

    def __init__(
        self, function: Any, arguments: Sequence[Any], builder: Any, translated: dict[Any, Any]
    ) -> None:
        self.function, self.builder, self.translated = function, builder, translated
        self.tree, self.reassigned, outer_names = _parse(function)
        self.names = ChainMap[str, Any]({}, *outer_names)
        self.loops: list[tuple[Any, Any]] = []  # Where `continue` and `break` go.
        self.returns: list[tuple[Any, Any]] = []
        for parameter, argument in zip(self.tree.args.args, arguments, strict=True):
            self.bind(parameter.arg, argument)

    def inline(self) -> Any:
        if self.run(self.tree.body):
            self.returns.append((self.builder.block, None))
        return self.merge(self.returns)

    def finish(self) -> None:
        """Emit the kernel as the whole body of the builder's function."""
        result, kind = self.inline(), self.builder.function.ftype.return_type
        if result is None:
            self.builder.ret_void()
        else:
            self.builder.ret(self.widened(result, kind).ir)

    def run(self, statements: list[ast.stmt]) -> bool:
        """Return whether control can reach their end. A visited statement is true if it jumps."""
        for statement in statements:
            try:
                if self.visit(statement):
                    return False
            except Exception as error:
                line = self.function.__code__.co_firstlineno + statement.lineno - 1
                error.add_note(f"in kernel {self.function.__name__}, line {line}")
                raise
        return True

    def generic_visit(self, node: ast.AST) -> None:
        raise SyntaxError(f"a kernel cannot use `{ast.unparse(node)}`")

    # Statements

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.assign(node.target, self.visit(ast.BinOp(node.target, node.op, node.value)))

    def visit_Return(self, node: ast.Return) -> bool:
        value = node.value and self.visit(node.value)
        self.returns.append((self.builder.block, value))
        return True

    def visit_Continue(self, _: ast.Continue) -> bool:
        self.builder.branch(self.loops[-1][0])
        return True

    def visit_Break(self, _: ast.Break) -> bool:
        self.builder.branch(self.loops[-1][1])
        return True

    def visit_If(self, node: ast.If) -> bool:
        ends = []
        for taken in self.branches(self.visit(node.test)):
            if self.run(node.body if taken else node.orelse):
                ends.append((self.builder.block, None))
        if ends:
            self.merge(ends)
        if len(ends) > 1:
            self.forget_names_in(node)
        return not ends

    def visit_While(self, node: ast.While) -> None:
        self.loop(node, lambda: self.visit(node.test), lambda: None)

    def visit_For(self, node: Any) -> None:
        if not (isinstance(node.iter, ast.Call) and self.visit(node.iter.func) is range):
            self.unroll(node)
            return
        bounds = [self.widened(self.visit(bound), I64) for bound in node.iter.args]
        if len(bounds) == 1:
            bounds.insert(0, self.widened(0, I64))
        start, stop, step = [*bounds, self.widened(1, I64)][:3]
        counter = self.new_variable(start)

        def within_range() -> Value:
            index = self.read(counter)
            return (step > 0).choose(index < stop, index > stop)

        def advance() -> None:
            index = self.read(counter)
            self.assign(node.target, index)
            self.write(counter, index.of(self.builder.add(index.ir, step.ir, flags=["nsw"])))

        self.loop(node, within_range, advance)

    def unroll(self, node: ast.For) -> None:
        if node.orelse or any(isinstance(n, ast.Break | ast.Continue) for n in ast.walk(node)):
            self.generic_visit(node)
        for item in self.visit(node.iter):
            self.assign(node.target, item)
            if not self.run(node.body):
                self.generic_visit(node)

    def loop(self, node: Any, test: Callable[[], Any], advance: Callable[[], None]) -> None:
        if node.orelse:
            self.generic_visit(node)
        head, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(head)
        self.builder.position_at_end(head)
        self.builder.cbranch(as_value(self.builder, test()).truth().ir, body, after)
        self.builder.position_at_end(body)
        self.loops.append((head, after))
        advance()
        if self.run(node.body):
            self.builder.branch(head)
        self.loops.pop()
        self.builder.position_at_end(after)
        self.forget_names_in(node)

    # Expressions

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        value = self.names[node.id]
        if value is _UNSET:
            raise TypeError(f"`{node.id}` needs a value before the branch or loop that sets it")
        return self.read(value) if isinstance(value, _Variable) else value

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return getattr(self.visit(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.visit(node.value)[self.visit(node.slice)]

    def visit_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return self.items(node.elts)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return _OPERATORS[type(node.op)](self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if not isinstance(node.op, ast.Not | ast.USub):
            self.generic_visit(node)
        operand = _no_pointer(self.visit(node.operand))
        if isinstance(node.op, ast.USub):
            return -operand
        return operand == 0 if isinstance(operand, Value) else not operand

    def visit_Compare(self, node: ast.Compare) -> Any:
        """In a chain such as `a <= b < c`, all operands are evaluated."""
        operands, result = self.items([node.left, *node.comparators]), True
        for sign, a, b in zip(node.ops, operands, operands[1:], strict=False):
            result = _OPERATORS[type(sign)](_no_pointer(a), _no_pointer(b)) & result
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        first, *rest = node.values
        others = ast.BoolOp(node.op, rest) if len(rest) > 1 else rest[0]
        value, goes_on = self.visit(first), isinstance(node.op, ast.And)
        return self.select(value, lambda taken: self.visit(others) if taken == goes_on else value)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = self.visit(node.test)
        return self.select(test, lambda taken: self.visit(node.body if taken else node.orelse))

    def visit_Call(self, node: ast.Call) -> Any:
        if node.keywords:
            self.generic_visit(node)
        function, arguments = self.visit(node.func), self.items(node.args)
        if inspect.isfunction(function) and function in _KERNELS:
            if _KERNELS[function]:
                return _Call(function, arguments, self.builder, self.translated).inline()
            return self.call_kernel(function, arguments)
        if function in _BUILTINS and any(hasattr(argument, "ir") for argument in arguments):
            return _BUILTINS[function](*(as_value(self.builder, a) for a in arguments))
        return function(*arguments)

    def items(self, nodes: list[ast.expr]) -> tuple[Any, ...]:
        values: list[Any] = []
        for node in nodes:
            values += (
                self.visit(node.value) if isinstance(node, ast.Starred) else [self.visit(node)]
            )
        return tuple(values)

    def call_kernel(self, function: Any, arguments: tuple[Any, ...]) -> Value | None:
        leaves = self.leaves(arguments)
        key = function, _type_of(_with_leaves(arguments, leaves))
        returns = _RETURN_TYPES[function.__annotations__["return"]]
        if key not in self.translated:
            module = self.builder.module
            kind = ir.FunctionType(returns, [leaf.ir.type for leaf in leaves])
            emitted = ir.Function(module, kind, module.get_unique_name(function.__name__))
            emitted.linkage = "internal"
            emitted.attributes.add("noinline")
            self.translated[key] = emitted
            builder = ir.IRBuilder(emitted.append_basic_block())
            inside = [
                replace(leaf, builder=builder, ir=argument)
                for leaf, argument in zip(leaves, emitted.args, strict=True)
            ]
            _Call(function, _with_leaves(arguments, inside), builder, self.translated).finish()
        result = self.builder.call(self.translated[key], [leaf.ir for leaf in leaves])
        return None if returns == _RETURN_TYPES[None] else Value(self.builder, result)

    # Control flow

    def branches(self, test: Any) -> Iterable[bool]:
        """Yield each outcome that a test can have, with the builder in that outcome's block."""
        if not isinstance(test, Value):
            yield bool(_no_pointer(test))
            return
        blocks = {taken: self.builder.append_basic_block() for taken in (True, False)}
        self.builder.cbranch(test.truth().ir, *blocks.values())
        for taken, block in blocks.items():
            self.builder.position_at_end(block)
            yield taken

    def select(self, test: Any, value_if: Callable[[bool], Any]) -> Any:
        ends = []
        for taken in self.branches(test):
            value = value_if(taken)
            ends.append((self.builder.block, value))
        return self.merge(ends)

    def merge(self, ends: list[tuple[Any, Any]]) -> Any:
        """Join open blocks, each with a value. Return the value of whichever block ran."""
        blocks, values = zip(*ends, strict=True)
        if len(ends) == 1:
            self.builder.position_at_end(blocks[0])
            return values[0]
        joined, merged = self.builder.append_basic_block(), []
        for options in zip(*map(self.leaves, values), strict=True):
            first = options[0]
            kind = common_type(options) if isinstance(first, Value) else first.ir.type
            self.builder.position_at_end(joined)
            merged.append(replace(first, ir=self.builder.phi(kind)))
            for block, option in zip(blocks, options, strict=True):
                self.builder.position_at_end(block)
                merged[-1].ir.add_incoming(self.converted(option, merged[-1]).ir, block)
        for block in blocks:
            self.builder.position_at_end(block)
            self.builder.branch(joined)
        self.builder.position_at_end(joined)
        return _with_leaves(values[0], merged)

    # Variables

    def assign(self, target: Any, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self.assign(part, item)
        elif isinstance(target, ast.Attribute):
            self.visit(target.value).store(target.attr, value)
        elif hasattr(array := self.visit(target.value), "ir"):
            array[self.visit(target.slice)] = value
        else:
            raise TypeError("a kernel cannot change a Python object")

    def bind(self, name: str, value: Any) -> None:
        local = self.names.maps[0]
        if name not in self.reassigned:
            local[name] = value
        elif name in local:
            self.write(local[name], value)
        else:
            local[name] = self.new_variable(value)

    def forget_names_in(self, node: ast.AST) -> None:
        """After code that may not run, only a name with a stack slot can tell whether it did."""
        self.names.update(dict.fromkeys(_assignments(node).keys() - self.reassigned, _UNSET))

    def new_variable(self, value: Any) -> _Variable:
        leaves, block = self.leaves(value), self.builder.block
        # LLVM keeps a slot in a register only if it is allocated in the first block.
        self.builder.position_at_start(self.builder.function.entry_basic_block)
        slots = [self.builder.alloca(leaf.ir.type) for leaf in leaves]
        self.builder.position_at_end(block)
        variable = _Variable(_with_leaves(value, leaves), slots)
        self.write(variable, value)
        return variable

    def read(self, variable: _Variable) -> Any:
        pairs = zip(self.leaves(variable.like), variable.slots, strict=True)
        loaded = [replace(like, ir=self.builder.load(slot)) for like, slot in pairs]
        return _with_leaves(variable.like, loaded)

    def write(self, variable: _Variable, value: Any) -> None:
        leaves = self.leaves(value), self.leaves(variable.like), variable.slots
        for leaf, like, slot in zip(*leaves, strict=True):
            self.builder.store(self.converted(leaf, like).ir, slot)

    def leaves(self, value: Any) -> list[Any]:
        """The run-time objects in nested tuples and lists, with Python's numbers made such."""
        if isinstance(value, tuple | list):
            return [leaf for item in value for leaf in self.leaves(item)]
        return [] if value is None else [as_value(self.builder, value)]

    def converted(self, leaf: Any, like: Any) -> Any:
        if isinstance(leaf, Value) and isinstance(like, Value):
            leaf = self.widened(leaf, like.ir.type)
        if _type_of(leaf) != _type_of(like):
            raise TypeError(f"{_type_of(leaf)} cannot take the place of {_type_of(like)}")
        return leaf

    def widened(self, number: Any, kind: Any) -> Value:
        """A number in a type that loses nothing of it."""
        value = as_value(self.builder, number)
        if common_type([value, value.of(ir.Constant(kind, None))]) != kind:
            raise TypeError(f"{value.ir.type} does not fit in {kind}")
        return value if value.lanes else value.cast(kind)


@cache
def _parse(function: Any) -> tuple[Any, set[str], list[dict[str, Any]]]:
    """A function's tree, the names that it assigns more than once, and the names around it."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    closure = dict(zip(function.__code__.co_freevars, cells, strict=True))
    reassigned = {name for name, count in _assignments(tree).items() if count > 1}
    return tree, reassigned, [closure, function.__globals__, function.__builtins__]


def _assignments(tree: ast.AST) -> Counter[str]:
    return Counter(
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    )


def _no_pointer(value: Any) -> Any:
    """Python would test or compare the object that stands for a pointer, not its address."""
    if hasattr(value, "ir") and not isinstance(value, Value):
        raise TypeError("a kernel cannot test or compare a pointer, an array or a record")
    return value


def _with_leaves(like: Any, leaves: Iterable[Any]) -> Any:
    """The nested tuples and lists of `like`, around other leaves."""
    rest = iter(leaves)
    if not isinstance(like, tuple | list):
        return None if like is None else next(rest)
    items = [_with_leaves(item, rest) for item in like]
    return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)


def _type_of(value: Any) -> Any:
    """All that is known of a value at compile time."""
    if isinstance(value, tuple | list):
        return type(value), *map(_type_of, value)
    return None if value is None else value.static_type


def _extreme(beats: Callable[[Any, Any], Value], best: Value, others: Iterable[Value]) -> Value:
    for other in others:
        best = beats(other, best).choose(other, best)
    return best
