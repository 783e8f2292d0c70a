"""A C4.5 decision tree (Quinlan 1993, 1996) for numeric features.

It splits by gain ratio and prunes pessimistically, with Weka's defaults but no subtree raising.
The kernels use scalar loops, since each kind of array expression takes up to seconds to compile.
"""

import numpy as np
from numba import njit

from paleoml.inference.onnx_graph import OnnxGraph, TensorName, Tree
from paleoml.learn.selection.scoring import SubsetClassifier, SubsetPredictor, apply_toggles
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray

_MIN_LEAF_SIZE = 2
_PRUNING_CONFIDENCE, _PRUNING_Z_SCORE = 0.25, 0.6745
_MAX_CACHED_SPLITS = 2_000_000

type SplitCache = tuple[IntArray, IntArray, FloatArray]
"""A random hash per row, which sum to a node's key; each slot's key; and each slot's best splits.

Trees on similar feature subsets share many nodes. The splits are shaped (slots, features, 3):
gain, gain ratio and threshold. The gain is NaN until it is computed.
"""
type Nodes = tuple[IntArray, FloatArray, IntArray, FloatArray]
"""Each node's feature (-1 in a leaf), threshold, left child and class counts."""


class GainRatioTree(SubsetClassifier):
    def _fit(self, x: FloatArray, labels: IntArray) -> None:
        self.nodes_, cache = _create_nodes(labels), _create_split_cache(x, slot_count=1)
        _build_tree(x, labels, np.arange(len(x)), np.ones(x.shape[1], bool), cache, self.nodes_)

    def _predict_proba(self, x: FloatArray) -> FloatArray:
        counts = self.nodes_[3][[_find_leaf(self.nodes_, row) for row in x]]
        return counts / counts.sum(axis=1, keepdims=True)

    def convert_to_onnx(self, graph: OnnxGraph, x: TensorName) -> TensorName:
        """The graph compares float32 values, so it is exact for an `x` that is rounded to those."""
        features, thresholds, left_children, counts = self.nodes_
        nodes = [0]  # in breadth-first order, without the pruned ones
        for node in nodes:
            if features[node] >= 0:
                nodes.extend([left_children[node], left_children[node] + 1])
        is_split = features[nodes] >= 0
        left, right = (np.where(is_split, 2 * is_split.cumsum() - shift, -1) for shift in (1, 0))
        tree = Tree(features[nodes], thresholds[nodes], left, right, counts[nodes])
        return graph.add_row_normalization(graph.add_tree_sum(x, [tree]))

    def build_predictor(self, x: FloatArray, labels: IntArray, folds: IntArray) -> SubsetPredictor:
        cache = _create_split_cache(x, _MAX_CACHED_SPLITS // x.shape[1] + 1)
        nodes = _create_nodes(labels)
        splits = [
            (np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)
        ]

        def predict_labels(subset: BoolArray, toggles: IntArray) -> IntArray:
            subsets = apply_toggles(subset, toggles)
            counts = np.empty((len(toggles), len(x), labels.max() + 1))
            for train_rows, test_rows in splits:
                _predict_fold(
                    x, labels, train_rows.copy(), test_rows, subsets, cache, nodes, counts
                )
            return counts.argmax(axis=2)

        return predict_labels


def _create_nodes(labels: IntArray) -> Nodes:
    capacity = len(labels) + 1
    counts = np.zeros((capacity, labels.max() + 1))
    return np.full(capacity, -1), np.zeros(capacity), np.zeros(capacity, np.int64), counts


def _create_split_cache(x: FloatArray, slot_count: int) -> SplitCache:
    row_hashes = np.random.default_rng(0).integers(2**62, size=len(x))
    return row_hashes, np.zeros(slot_count, dtype=np.int64), np.empty((slot_count, x.shape[1], 3))


@njit(cache=True)
def _compute_xlogx(count: float) -> float:
    return count * np.log2(count) if count else 0.0


@njit(cache=True)
def _sort_rows(x: FloatArray, feature: int, rows: IntArray) -> None:
    """Shell sort in place, which compiles in a fraction of the time of `np.argsort`."""
    gap = len(rows)
    while gap > 1:
        gap = gap // 3 + 1
        for start in range(gap, len(rows)):
            index, row = start, rows[start]
            while index >= gap and x[rows[index - gap], feature] > x[row, feature]:
                rows[index] = rows[index - gap]
                index -= gap
            rows[index] = row


@njit(cache=True)
def _find_best_threshold(
    x: FloatArray, feature: int, labels: IntArray, rows: IntArray, counts: FloatArray
) -> tuple[float, float, float]:
    """Return the gain in bits (less the threshold's coding cost), gain ratio and threshold."""
    _sort_rows(x, feature, rows)
    size = len(rows)
    # Each `*_term` is a sum of n log n over class counts.
    left_counts, parent_term = np.zeros(len(counts)), 0.0
    for count in counts:
        parent_term += _compute_xlogx(count)
    child_term, threshold_count = parent_term, 0
    best_gain, best_split_info, threshold = 0.0, 0.0, 0.0
    for left_size in range(1, size - _MIN_LEAF_SIZE + 1):
        label = labels[rows[left_size - 1]]
        left_count, right_count = left_counts[label], counts[label] - left_counts[label]
        child_term += (
            _compute_xlogx(left_count + 1)
            - _compute_xlogx(left_count)
            + _compute_xlogx(right_count - 1)
        )
        child_term -= _compute_xlogx(right_count)
        left_counts[label] += 1
        lower, upper = x[rows[left_size - 1], feature], x[rows[left_size], feature]
        if left_size >= _MIN_LEAF_SIZE and lower < upper:
            threshold_count += 1
            split_info = (
                _compute_xlogx(size) - _compute_xlogx(left_size) - _compute_xlogx(size - left_size)
            )
            gain = split_info + child_term - parent_term
            if gain > best_gain + 1e-9:
                best_gain, best_split_info, threshold = gain, split_info, lower
                if (lower + upper) / 2 < upper:  # adjacent floats have no midpoint
                    threshold = (lower + upper) / 2
    gain = best_gain - np.log2(max(threshold_count, 1))
    return (gain / size, gain / best_split_info, threshold) if gain > 1e-9 else (0.0, 0.0, 0.0)


@njit(cache=True)
def _select_split(
    x: FloatArray,
    labels: IntArray,
    rows: IntArray,
    counts: FloatArray,
    subset: BoolArray,
    cache: SplitCache,
) -> tuple[int, float]:
    """Return the feature (or -1) and threshold with the best ratio and at least the mean gain."""
    row_hashes, slot_keys, cached_splits = cache
    key = 0
    for row in rows:
        key += row_hashes[row]
    slot = key % len(slot_keys)
    splits = cached_splits[slot]
    if slot_keys[slot] != key:
        slot_keys[slot] = key
        for feature in range(len(subset)):
            splits[feature, 0] = np.nan
    total_gain, positive_count = 0.0, 0
    for feature in range(len(subset)):
        if subset[feature]:
            if np.isnan(splits[feature, 0]):
                split = _find_best_threshold(x, feature, labels, rows, counts)
                splits[feature, 0], splits[feature, 1], splits[feature, 2] = split
            total_gain += splits[feature, 0]
            positive_count += splits[feature, 0] > 0
    best_feature, best_ratio, min_gain = -1, 0.0, total_gain / max(positive_count, 1) - 1e-3
    for feature in range(len(subset)):
        gain, ratio = splits[feature, 0], splits[feature, 1]
        if subset[feature] and ratio > best_ratio + 1e-9 and gain >= min_gain:
            best_feature, best_ratio = feature, ratio
    return best_feature, splits[best_feature, 2]


@njit(cache=True)
def _estimate_leaf_errors(counts: FloatArray) -> float:
    """Return the upper confidence limit of a leaf's error count."""
    size, max_count = 0.0, 0.0
    for count in counts:
        size, max_count = size + count, max(max_count, count)
    error_count = size - max_count
    if not error_count:
        return size * (1 - _PRUNING_CONFIDENCE ** (1 / size))
    rate, z2 = (error_count + 0.5) / size, _PRUNING_Z_SCORE**2 / size
    return size * (rate + z2 / 2 + np.sqrt(z2 * (rate * (1 - rate) + z2 / 4))) / (1 + z2)


@njit(cache=True)
def _build_tree(
    x: FloatArray,
    labels: IntArray,
    rows: IntArray,
    subset: BoolArray,
    cache: SplitCache,
    nodes: Nodes,
) -> None:
    """Overwrite `nodes`, and reorder `rows` so that each node's are contiguous."""
    feature, threshold, left_child, counts = nodes
    row_ranges, node = [(0, len(rows))], 0
    while node < len(row_ranges):
        start, stop = row_ranges[node]
        node_rows, feature[node] = rows[start:stop], -1
        for label in range(counts.shape[1]):
            counts[node, label] = 0
        for row in node_rows:
            counts[node, labels[row]] += 1
        is_pure = counts[node, labels[rows[start]]] == len(node_rows)
        if len(node_rows) >= 2 * _MIN_LEAF_SIZE and not is_pure:
            split = _select_split(x, labels, node_rows, counts[node], subset, cache)
            feature[node], threshold[node] = split
        if feature[node] >= 0:
            middle = start
            for index in range(start, stop):
                if x[rows[index], feature[node]] <= threshold[node]:
                    rows[middle], rows[index] = rows[index], rows[middle]
                    middle += 1
            left_child[node] = len(row_ranges)
            row_ranges.append((start, middle))
            row_ranges.append((middle, stop))
        node += 1

    errors = np.zeros(len(row_ranges))
    for node in range(len(row_ranges) - 1, -1, -1):
        errors[node] = _estimate_leaf_errors(counts[node])
        if feature[node] >= 0:
            subtree_errors = errors[left_child[node]] + errors[left_child[node] + 1]
            if errors[node] <= subtree_errors + 0.1:
                feature[node] = -1
            else:
                errors[node] = subtree_errors


@njit(cache=True)
def _find_leaf(nodes: Nodes, row: FloatArray) -> int:
    feature, threshold, left_child, _ = nodes
    node = 0
    while feature[node] >= 0:
        node = left_child[node] + (row[feature[node]] > threshold[node])
    return node


@njit(cache=True)
def _predict_fold(
    x: FloatArray,
    labels: IntArray,
    train_rows: IntArray,
    test_rows: IntArray,
    subsets: BoolArray,
    cache: SplitCache,
    nodes: Nodes,
    counts: FloatArray,
) -> None:
    """Fill the `test_rows` of `counts`, shaped (subsets, rows, classes), with their leaves'."""
    for index in range(len(subsets)):
        _build_tree(x, labels, train_rows, subsets[index], cache, nodes)
        for row in test_rows:
            leaf = _find_leaf(nodes, x[row])
            for label in range(counts.shape[2]):
                counts[index, row, label] = nodes[3][leaf, label]
