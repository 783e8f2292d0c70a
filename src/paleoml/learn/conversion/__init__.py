"""Convert fitted scikit-learn estimators to ONNX, in double precision.

skl2onnx 1.20 does not import with scikit-learn 1.10, and its tree models have no valid float64
graph. Importing this package's modules registers their converters.
"""

from paleoml.learn.conversion import linear, meta, neighbors, network, svm, transformers, trees
from paleoml.learn.conversion.dispatch import convert_classifier, predict_probabilities
from paleoml.learn.conversion.substitution import substitute_exportable_classes

__all__ = [
    "convert_classifier",
    "linear",
    "meta",
    "neighbors",
    "network",
    "predict_probabilities",
    "substitute_exportable_classes",
    "svm",
    "transformers",
    "trees",
]
