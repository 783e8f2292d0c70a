"""The searches and classifiers of Plyusnin et al. (2008), as scikit-learn estimators."""

from paleoml.learn.selection.bayes import NaiveBayes
from paleoml.learn.selection.neighbors import RangeNeighbours
from paleoml.learn.selection.scoring import build_subset_scorer
from paleoml.learn.selection.searches import BestFirstSearch, RankSearch
from paleoml.learn.selection.tree import GainRatioTree

__all__ = [
    "BestFirstSearch",
    "GainRatioTree",
    "NaiveBayes",
    "RangeNeighbours",
    "RankSearch",
    "build_subset_scorer",
]
