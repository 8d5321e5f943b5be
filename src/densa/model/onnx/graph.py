"""Build an ONNX graph one operator at a time. A tensor is known by its name."""

import json
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from densa.errors import DensaError

try:
    from onnx import helper, numpy_helper
except ImportError:
    raise DensaError(
        'writing ONNX needs the onnx package. Install it with: pip install "densa[onnx]"'
    ) from None

# The oldest that can trim a string, so that older runtimes open the file too.
OPSET, ML, ML_OPSET, IR_VERSION = 20, "ai.onnx.ml", 2, 9
OUTPUTS = ("prediction", "probabilities")
MOST_BYTES = 2_000_000_000  # Protobuf stops at 2 GiB.
_WIDEST = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64}


class Graph:
    """`inputs` are the names that will be asked for, which no inner tensor may take."""

    def __init__(self, inputs: Iterable[str], more_outputs: Iterable[str] = ()) -> None:
        self.facts: dict[str, Any] = {}  # for whoever serves the file, as JSON
        self._output_names = {*OUTPUTS, *more_outputs}
        self._taken = {*inputs, *self._output_names}
        self._serial = count(1)
        self._bytes = 0
        self._graph = helper.make_graph([], "densa", [], [])

    def input(self, name: str, dtype: DTypeLike, width: int) -> str:
        if name in self._output_names:
            while name in self._taken:
                name += "_input"
        self._graph.input.append(helper.make_tensor_value_info(name, _type(dtype), ["rows", width]))
        return name

    def output(self, name: str, tensor: str, dtype: DTypeLike, *widths: int) -> None:
        declared = helper.make_tensor_value_info(name, _type(dtype), ["rows", *widths])
        self._graph.node.append(helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(declared)

    def output_labels(self, chosen: str, classes: np.ndarray) -> None:
        """From (rows,) class numbers. A label that is no number or truth value becomes a string."""
        labels = np.array(classes.tolist())
        if labels.dtype.kind in _WIDEST:
            labels = labels.astype(_WIDEST[labels.dtype.kind])
        else:
            labels = np.array([str(label) for label in classes], object)
        self.facts["classes"] = labels.tolist()
        # An MLP that saw one class still has an output unit, and either answer means that class.
        chosen = self.op("Gather", np.resize(labels, max(2, len(labels))), chosen)
        self.output("prediction", chosen, labels.dtype)

    def op(self, kind: str, *operands: Any, results: int = 1, **attributes: Any) -> str:
        """The first result. An operand is a tensor, or a constant: Python's are 64 bits wide."""
        names = [x if isinstance(x, str) else self._constant(x) for x in operands]
        made = [self._new_name(kind) for _ in range(results)]
        self._graph.node.append(helper.make_node(kind, names, made, **attributes))
        return made[0]

    def cast(self, tensor: str, dtype: DTypeLike) -> str:
        return self.op("Cast", tensor, to=_type(dtype))

    def shift(self, doubles: str, by: Any) -> str:
        """Not with Add, which onnxruntime drops where `by` would be 0 as a float32."""
        return self.op("Sum", doubles, np.asarray(by, np.float64))

    def argmax(self, scores: str) -> str:
        return self.op("ArgMax", scores, axis=1, keepdims=0)

    def flatten(self, column: str) -> str:
        """(rows, 1) -> (rows,)"""
        return self.op("Reshape", column, [-1])

    def look_up(self, wanted: str, table: Mapping[Any, int], default: int = -1) -> str:
        """The keys are strings or whole numbers."""
        kind = "keys_strings" if isinstance(next(iter(table)), str) else "keys_int64s"
        entries: dict[str, Any] = {kind: list(table), "values_int64s": list(table.values())}
        return self.op("LabelEncoder", wanted, domain=ML, default_int64=default, **entries)

    def to_bytes(self) -> bytes:
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == ML for node in self._graph.node):
            opsets.append(helper.make_opsetid(ML, ML_OPSET))
        model = helper.make_model(
            self._graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="densa"
        )
        helper.set_model_props(model, {key: json.dumps(self.facts[key]) for key in self.facts})
        return model.SerializeToString()

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        self._bytes += array.nbytes
        if self._bytes > MOST_BYTES:
            raise DensaError(
                "an ONNX file holds at most 2 GB of weights. Use fewer members or narrower layers."
            )
        name = self._new_name("constant")
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def _new_name(self, kind: str) -> str:
        names = (f"{kind}_{number}" for number in self._serial)
        return next(name for name in names if name not in self._taken)


def _type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
