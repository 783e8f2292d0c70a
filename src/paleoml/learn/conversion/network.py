"""The multilayer perceptron."""

from typing import Any

from sklearn.neural_network import MLPClassifier

from paleoml.inference.onnx_graph import OnnxGraph, TensorName
from paleoml.learn.conversion.dispatch import add_probabilities, add_softmax

_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "relu": "Relu", "tanh": "Tanh"}


@add_probabilities.register(MLPClassifier)
def _convert_perceptron(model: Any, graph: OnnxGraph, x: TensorName) -> TensorName:
    *hidden_layers, output_layer = zip(model.coefs_, model.intercepts_, strict=True)
    for layer in hidden_layers:
        x = graph.add_op(_ACTIVATIONS[model.activation], graph.add_affine(x, *layer))
    return add_softmax(graph, graph.add_affine(x, *output_layer), len(model.classes_))
