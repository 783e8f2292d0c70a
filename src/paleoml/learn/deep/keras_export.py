"""Convert a Keras model to ONNX."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


def convert_keras_model(model: Any, opset_version: int | None = None) -> onnx.ModelProto:
    """`model` has one input and one output, and has been called. The default opset is tf2onnx's."""
    from paleoml.learn.deep.tensorflow_setup import suppress_stderr

    with TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        with suppress_stderr(), warnings.catch_warnings(action="ignore"):
            model.export(str(path), format="onnx", verbose=False, opset_version=opset_version)
        return _rewrite_gelu(onnx.load(path))


def _rewrite_gelu(model: onnx.ModelProto) -> onnx.ModelProto:
    """tf2onnx exports the exact GELU as x/2 · Erfc(−x/√2), and ONNX has no `Erfc`.

    Rewrite it with `Erf`, in the operator order that ONNX Runtime fuses into one kernel.
    """
    graph = model.graph
    producers = {output: node for node in graph.node for output in node.output}
    constants = {"gelu/root2": np.sqrt(2), "gelu/one": 1, "gelu/half": 0.5}
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value, "f"), name) for name, value in constants.items()
    )

    def list_producers(node: onnx.NodeProto) -> list[onnx.NodeProto]:
        return [producers[name] for name in node.input if name in producers]

    for index, node in reversed(list(enumerate(graph.node))):
        for erfc in [producer for producer in list_producers(node) if producer.op_type == "Erfc"]:
            (x,) = list_producers(producers[erfc.input[0]])[0].input
            scaled, erf, shifted, product = (f"{erfc.name}/{suffix}" for suffix in "abcd")
            new_nodes = [
                helper.make_node("Div", [x, "gelu/root2"], [scaled]),
                helper.make_node("Erf", [scaled], [erf]),
                helper.make_node("Add", [erf, "gelu/one"], [shifted]),
                helper.make_node("Mul", [x, shifted], [product]),
            ]
            node.input[:] = [product, "gelu/half"]
            for new_node in reversed(new_nodes):
                graph.node.insert(index, new_node)
    # Extraction removes the unused nodes and constants.
    return onnx.utils.Extractor(model).extract_model([graph.input[0].name], [graph.output[0].name])
