"""Build a member's ONNX model.

The built-in estimators add their operators directly. They compute in double precision, so that a
value on a tree's threshold takes the same branch as in training, and a leaf lists only its nonzero
classes, which keeps a forest over dozens of classes small.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from paleoml.utils.arrays import FloatArray, IntArray

type TensorName = str

INPUT_NAME, _OUTPUT_NAME = "features", "probabilities"
_OPSETS = {"": 18, "ai.onnx.ml": 3}


class Tree(NamedTuple):
    """One entry per node, the root first. A leaf has negative child indices."""

    features: IntArray
    thresholds: FloatArray
    left_children: IntArray
    right_children: IntArray
    values: FloatArray
    """(nodes, classes) What a leaf adds to each class's score."""


class OnnxGraph:
    """Each `add_` method appends nodes, and returns the name of their output."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_op(self, op_type: str, *inputs: ArrayLike, **attributes: Any) -> TensorName:
        """Each of `inputs` is a tensor name, or a value that becomes a constant."""
        return self._add_node(op_type, inputs, 1, attributes)[0]

    def add_affine(self, x: TensorName, matrix: FloatArray, offset: FloatArray) -> TensorName:
        return self.add_op("Add", self.add_op("MatMul", x, matrix), offset)

    def add_model(self, model: onnx.ModelProto, x: TensorName) -> TensorName:
        """Apply a model that has one input, one output, and this graph's opset versions."""
        graph = onnx.compose.add_prefix_graph(model.graph, f"model_{len(self._nodes)}/")
        self._nodes += [helper.make_node("Identity", [x], [graph.input[0].name]), *graph.node]
        self._constants += graph.initializer
        return graph.output[0].name

    def add_row_normalization(self, x: TensorName) -> TensorName:
        return self.add_op("Div", x, self.add_op("ReduceSum", x, [1]))

    def add_kth_smallest(self, x: TensorName, k: int) -> TensorName:
        smallest, _ = self._add_node("TopK", (x, [k]), 2, {"largest": 0})
        return self.add_op("ReduceMax", smallest, [1])

    def add_squared_distances(self, x: TensorName, points: FloatArray) -> TensorName:
        cross_terms = self.add_affine(x, -2 * points.T, (points**2).sum(axis=1))
        squared_norms = self.add_op("ReduceSumSquare", x, [1])
        return self.add_op("Max", self.add_op("Add", cross_terms, squared_norms), 0.0)

    def add_tree_sum(self, x: TensorName, trees: Sequence[Tree]) -> TensorName:
        """A sample goes to the left child if its float32 value is at most the threshold."""
        nodes = Tree(*map(np.concatenate, zip(*trees, strict=True)))
        tree_ids = np.repeat(np.arange(len(trees)), [len(tree.values) for tree in trees])
        node_ids = np.concatenate([np.arange(len(tree.values)) for tree in trees])
        is_leaf = nodes.left_children < 0
        thresholds = nodes.thresholds.astype(np.float32)
        is_rounded_up = thresholds > nodes.thresholds
        thresholds[is_rounded_up] = np.nextafter(thresholds[is_rounded_up], np.float32(-np.inf))
        is_listed = is_leaf[:, None] & (nodes.values != 0)
        is_listed[is_leaf & ~is_listed.any(axis=1), 0] = True
        leaf_indices, class_indices = np.nonzero(is_listed)
        scores = self.add_op(
            "TreeEnsembleRegressor",
            self.add_op("Cast", x, to=TensorProto.FLOAT),
            domain="ai.onnx.ml",
            n_targets=nodes.values.shape[1],
            nodes_treeids=tree_ids.tolist(),
            nodes_nodeids=node_ids.tolist(),
            nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
            nodes_featureids=np.maximum(nodes.features, 0).tolist(),
            nodes_values=thresholds.tolist(),
            nodes_truenodeids=np.maximum(nodes.left_children, 0).tolist(),
            nodes_falsenodeids=np.maximum(nodes.right_children, 0).tolist(),
            target_treeids=tree_ids[leaf_indices].tolist(),
            target_nodeids=node_ids[leaf_indices].tolist(),
            target_ids=class_indices.tolist(),
            target_weights=nodes.values[leaf_indices, class_indices].tolist(),
        )
        return self.add_op("Cast", scores, to=TensorProto.DOUBLE)

    def serialize_model(self, output: TensorName, feature_count: int, class_count: int) -> bytes:
        graph = helper.make_graph(
            [*self._nodes, helper.make_node("Identity", [output], [_OUTPUT_NAME])],
            "member",
            [helper.make_tensor_value_info(INPUT_NAME, TensorProto.DOUBLE, [None, feature_count])],
            [helper.make_tensor_value_info(_OUTPUT_NAME, TensorProto.DOUBLE, [None, class_count])],
            self._constants,
        )
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="paleoml")
        return model.SerializeToString()

    def _add_node(
        self, op_type: str, inputs: Sequence[Any], output_count: int, attributes: dict[str, Any]
    ) -> list[TensorName]:
        input_names = [x if isinstance(x, str) else self._add_constant(x) for x in inputs]
        output_names = [f"{op_type}_{len(self._nodes)}_{index}" for index in range(output_count)]
        self._nodes.append(helper.make_node(op_type, input_names, output_names, **attributes))
        return output_names

    def _add_constant(self, value: ArrayLike) -> TensorName:
        array = np.asarray(value)
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, f"constant_{len(self._constants)}"))
        return self._constants[-1].name
