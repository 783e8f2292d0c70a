"""The seven classifiers and three searches that the paper combines."""

from functools import partial
from typing import Any

from paleoml.learn.selection.bayes import NaiveBayes
from paleoml.learn.selection.neighbors import RangeNeighbours
from paleoml.learn.selection.scoring import SubsetClassifier
from paleoml.learn.selection.searches import BestFirstSearch, RankSearch
from paleoml.learn.selection.tree import GainRatioTree

CLASSIFIERS: dict[str, SubsetClassifier] = {
    "NB normal": NaiveBayes(),
    "NB kernel": NaiveBayes(kernel=True),
    "tree": GainRatioTree(),
    **{f"{k}-NN": RangeNeighbours(k) for k in (1, 3, 5, 7)},
}
SEARCHES: dict[str, Any] = {
    "rank": RankSearch,
    "best-first": BestFirstSearch,
    "repeated": partial(BestFirstSearch, starts=50),
}
