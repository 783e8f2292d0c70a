"""The paper's correlation analysis: Pearson's r between the variables, raw and log."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage

from paleoml.papers.theropod_teeth.cleaning import VARIABLES, CleanedTeeth
from paleoml.papers.theropod_teeth.estimators import TRANSFORMS
from paleoml.utils.arrays import FloatArray


class CorrelationMatrix(NamedTuple):
    variables: list[str]
    """Ordered by complete-linkage clustering on 1 - r, as by R's `corrplot(order = "hclust")`."""
    coefficients: FloatArray

    def list_pairs(self) -> list[tuple[str, str, float]]:
        """Return each pair of variables once, with its coefficient."""
        return [
            (self.variables[row], self.variables[column], float(self.coefficients[row, column]))
            for row, column in zip(*np.triu_indices(len(self.variables), 1), strict=True)
        ]


def compute_correlations(teeth: CleanedTeeth) -> dict[str, CorrelationMatrix]:
    """Return one matrix per transform."""
    matrices = {}
    for name, transform in TRANSFORMS.items():
        coefficients = np.asarray(np.corrcoef(transform(teeth.values), rowvar=False))
        distances = 1 - coefficients[np.triu_indices(len(VARIABLES), 1)]
        order = leaves_list(linkage(distances, "complete"))
        variables = [VARIABLES[index] for index in order]
        matrices[name] = CorrelationMatrix(variables, coefficients[np.ix_(order, order)])
    return matrices
