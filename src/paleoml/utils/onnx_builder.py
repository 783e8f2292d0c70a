"""Assemble one ONNX model from single operators, subgraphs and other models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import count
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

MIN_OPSET = 18


def get_element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare_tensor(
    name: str, dtype: DTypeLike, shape: Sequence[int | str] | None = None
) -> onnx.ValueInfoProto:
    """A string in `shape` names an axis of variable length."""
    return helper.make_tensor_value_info(name, get_element_type(dtype), shape)


def get_opset(model: onnx.ModelProto) -> int:
    """Return the version of the default domain, or 0 if `model` does not import it."""
    return max((opset.version for opset in model.opset_import if not opset.domain), default=0)


class ModelBuilder:
    """Tensors are identified by their names, which are unique across all subgraphs."""

    def __init__(self, opset: int = MIN_OPSET) -> None:
        self._opsets = {"": opset}
        self._model = onnx.ModelProto(producer_name="paleoml")
        self._graph = self._model.graph
        self._counter = count()

    def create_name(self, prefix: str) -> str:
        return f"{prefix}_{next(self._counter)}"

    def add_node(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        """Each of `inputs` is a tensor name, or a value that becomes a constant."""
        output = self.create_name(op_type)
        self.add_named_node(op_type, inputs, [output], **attributes)
        return output

    def add_named_node(
        self, op_type: str, inputs: Sequence[Any], outputs: Sequence[str], **attributes: Any
    ) -> None:
        names = [x if isinstance(x, str) else self.add_constant(x) for x in inputs]
        self._graph.node.append(helper.make_node(op_type, names, outputs, **attributes))

    def add_constant(self, value: Any) -> str:
        return self.add_node("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def add_model(self, model: onnx.ModelProto, input_name: str) -> str:
        """Apply `model` to a tensor of its input's type, and return its first output."""
        if model.functions:
            model = onnx.inliner.inline_local_functions(model, convert_version=True)
        if get_opset(model) not in (0, self._opsets[""]):
            model = onnx.version_converter.convert_version(model, self._opsets[""])
        for opset in model.opset_import:
            self._opsets[opset.domain] = max(opset.version, self._opsets.get(opset.domain, 1))
        graph = deepcopy(model.graph)
        _prefix_names(graph, self.create_name("model") + "/")
        self.add_named_node("Identity", [input_name], [graph.input[0].name])
        self._graph.node.extend(graph.node)
        self._graph.initializer.extend(graph.initializer)
        self._graph.sparse_initializer.extend(graph.sparse_initializer)
        return graph.output[0].name

    @contextmanager
    def open_subgraph(self) -> Iterator[onnx.GraphProto]:
        """Yield an empty graph, which receives the nodes that are added within the block."""
        parent, self._graph = self._graph, onnx.GraphProto(name=self.create_name("body"))
        try:
            yield self._graph
        finally:
            self._graph = parent

    def finish_model(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        output: onnx.ValueInfoProto,
        metadata: Mapping[str, str],
    ) -> onnx.ModelProto:
        model = self._model
        model.graph.name = name
        model.graph.input.extend(inputs)
        model.graph.output.append(output)
        model.opset_import.extend(helper.make_opsetid(*opset) for opset in self._opsets.items())
        model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        helper.set_model_props(model, dict(metadata))
        return model


def _prefix_names(graph: onnx.GraphProto, prefix: str) -> None:
    """`onnx.compose.add_prefix` misses the names that a subgraph reads from its parent."""
    sparse_values = (tensor.values for tensor in graph.sparse_initializer)
    declarations = (*graph.input, *graph.output, *graph.value_info)
    for item in (*declarations, *graph.initializer, *sparse_values, *graph.node):
        item.name = item.name and prefix + item.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]  # empty if optional and omitted
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _prefix_names(attribute.g, prefix)
