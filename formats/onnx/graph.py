"""Building an ONNX graph from expressions, such as `graph.where(x < 0, 0, x * 2)`."""

import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import onnx
from google.protobuf.message import EncodeError
from onnx import helper, numpy_helper

from graftboost import ModelFileError, __version__
from graftboost.extend import Array

# Fixed, so that a newer `onnx` package does not make files that need a newer runtime
_IR_VERSION, _OPSET, _ML_OPSET = 9, 20, 4
_ML_DOMAIN, _ML_OPERATORS = "ai.onnx.ml", ("LabelEncoder", "TreeEnsembleRegressor")


@attrs.frozen(eq=False)
class Value:
    """A tensor in a graph. Its `dtype` is `object` for strings."""

    graph: "Graph"
    name: str
    dtype: np.dtype[Any]

    def __add__(self, other: Any) -> "Value":
        return self.graph.apply("Add", self, other)

    def __sub__(self, other: Any) -> "Value":
        return self.graph.apply("Sub", self, other)

    def __mul__(self, other: Any) -> "Value":
        return self.graph.apply("Mul", self, other)

    def __truediv__(self, other: Any) -> "Value":
        """For integers, this rounds towards zero."""
        return self.graph.apply("Div", self, other)

    def __mod__(self, other: Any) -> "Value":
        return self.graph.apply("Mod", self, other)

    def __and__(self, other: Any) -> "Value":
        return self.graph.apply("And", self, other)

    def __lt__(self, other: Any) -> "Value":
        return self.graph.apply("Less", self, other, dtype=bool)

    def __gt__(self, other: Any) -> "Value":
        return self.graph.apply("Greater", self, other, dtype=bool)

    def __ge__(self, other: Any) -> "Value":
        return self.graph.apply("GreaterOrEqual", self, other, dtype=bool)

    def __abs__(self) -> "Value":
        return self.graph.apply("Abs", self)

    def equals(self, other: Any) -> "Value":
        return self.graph.apply("Equal", self, other, dtype=bool)

    def is_nan(self) -> "Value":
        return self.graph.apply("IsNaN", self, dtype=bool)

    def is_finite(self) -> "Value":
        return abs(self) < np.inf

    def astype(self, dtype: Any) -> "Value":
        if self.dtype == dtype:
            return self
        return self.graph.apply("Cast", self, dtype=dtype, to=_tensor_type(dtype))

    def reshape(self, *shape: int) -> "Value":
        """A size of 0 keeps that axis as it is, as is needed for the rows."""
        return self.graph.apply("Reshape", self, self.graph.constant(shape, np.int64))

    def take(self, indices: Any, axis: int) -> "Value":
        """Do as `numpy.take` does."""
        if not isinstance(indices, Value):
            indices = self.graph.constant(indices, np.int64)
        return self.graph.apply("Gather", self, indices, axis=axis)

    def reduce(self, operator: str, axis: int, keepdims: bool = False) -> "Value":
        axes = self.graph.constant([axis], np.int64)
        return self.graph.apply(operator, self, axes, keepdims=int(keepdims))

    def places_among(self, keys: Array, places: Array, default: int) -> "Value":
        """Replace each item with the one of `places` that goes with its key, or with `default`."""
        if not len(keys):  # An empty attribute is invalid.
            keys, places = np.array(["" if self.dtype == object else 0]), np.array([default])
        table: dict[str, Any] = {"keys_strings": keys.tolist()}
        if self.dtype != object:
            table = {"keys_tensor": numpy_helper.from_array(keys.astype(self.dtype))}
        table |= {"values_int64s": places, "default_int64": default}
        return self.graph.apply("LabelEncoder", self, dtype=np.int64, **table)


class Graph:
    """The nodes so far. No other tensor gets one of the `input_names`."""

    def __init__(self, input_names: Sequence[str]) -> None:
        self._taken, self._numbers = set(input_names), itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def unused_name(self, name: str) -> str:
        """Take this name, with underscores added if a column has it."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: Any, width: int) -> Value:
        self._inputs.append(_described(name, dtype, [width]))
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: Value, width: int | None) -> None:
        """Return a (rows, width) value from the graph; as (rows,) if `width` is None."""
        name, value = self.unused_name(name), value.reshape(0) if width is None else value
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(_described(name, value.dtype, [] if width is None else [width]))

    def constant(self, values: Any, dtype: Any, name: str | None = None) -> Value:
        """A constant with the name of an input is that input's default."""
        with np.errstate(over="ignore"):
            array = np.asarray(values, dtype)
        self._constants.append(numpy_helper.from_array(array, name or self._new_name("constant")))
        return Value(self, self._constants[-1].name, array.dtype)

    def apply(self, operator: str, *operands: Any, dtype: Any = None, **attributes: Any) -> Value:
        """Add a node. Plain numbers get the first Value's type, as by default the result does.

        An array among the `attributes` becomes a list.
        """
        usual = [it.dtype for it in operands if isinstance(it, Value)]
        usual_dtype = dtype if operator == "Where" else usual[0]
        names = [
            (it if isinstance(it, Value) else self.constant(it, usual_dtype)).name
            for it in operands
        ]
        results = [self._new_name(operator) for _ in range(2 if operator == "TopK" else 1)]
        domain = _ML_DOMAIN if operator in _ML_OPERATORS else ""
        node = helper.make_node(operator, names, results, domain=domain)
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):  # `make_attribute` would check each item's type.
                field = {"i": "ints", "f": "floats", "S": "strings"}[value.dtype.kind]
                kind = getattr(onnx.AttributeProto, field.upper())
                node.attribute.add(name=key, type=kind, **{field: value.tolist()})
            else:
                node.attribute.append(helper.make_attribute(key, value))
        self._nodes.append(node)
        return Value(self, results[0], np.dtype(usual_dtype if dtype is None else dtype))

    def where(self, condition: Value, then: Any, otherwise: Any) -> Value:
        dtype = (then if isinstance(then, Value) else otherwise).dtype
        return self.apply("Where", condition, then, otherwise, dtype=dtype)

    def joined(self, blocks: Sequence[Value], dtype: Any) -> Value:
        """Put (rows, any) blocks side by side."""
        blocks = [block.astype(dtype) for block in blocks]
        return blocks[0] if len(blocks) == 1 else self.apply("Concat", *blocks, axis=1)

    def to_bytes(self) -> bytes:
        """Return the file, without the nodes that no output depends on."""
        needed, nodes = {it.name for it in (*self._inputs, *self._outputs)}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        constants = [it for it in self._constants if it.name in needed]
        try:
            graph = helper.make_graph(nodes[::-1], "model", self._inputs, self._outputs, constants)
            model = helper.make_model(
                graph,
                ir_version=_IR_VERSION,
                producer_name="graftboost",
                producer_version=__version__,
                opset_imports=[
                    helper.make_opsetid("", _OPSET),
                    helper.make_opsetid(_ML_DOMAIN, _ML_OPSET),
                ],
            )
            content: bytes = model.SerializeToString()
        except EncodeError as error:
            raise ModelFileError("The model exceeds the 2 GB of an ONNX file.") from error
        return content

    def _new_name(self, kind: str) -> str:
        return self.unused_name(f"{kind}_{next(self._numbers)}")


def _tensor_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _described(name: str, dtype: Any, shape: list[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _tensor_type(dtype), ["rows", *shape])
