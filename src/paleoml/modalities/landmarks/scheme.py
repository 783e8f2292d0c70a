"""The points that a data set's records share, and how a record is arranged into them."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate
from typing import Self

import numpy as np
from pydantic import BaseModel

from paleoml.exceptions import InputError
from paleoml.modalities.coordinates.record import CoordinateRecord
from paleoml.modalities.landmarks import point_clouds
from paleoml.modalities.landmarks.semilandmarks import Slider, resample_curve
from paleoml.utils.arrays import FloatArray
from paleoml.utils.formatting import format_count

MAX_LANDMARK_COUNT = 5_000
_MIN_POINT_COUNT = 3
_MIN_OBSERVED_FRACTION = 1 / 3


class LandmarkScheme(BaseModel, frozen=True):
    dimension: int
    point_count: int
    """Of fixed landmarks; without correspondence, the count to which larger sets are thinned."""
    has_correspondence: bool = True
    """Whether a point's index means the same in every record."""
    point_names: list[str] = []
    """Empty unless the names are more than a numbering. Named points are matched by name."""
    curve_point_counts: list[int] = []
    unused_indices: list[int] = []
    """The points that most training records lack, among the landmarks and then the curves'."""

    @classmethod
    def fit(cls, records: Sequence[CoordinateRecord]) -> Self:
        """Return the scheme of most `records`."""
        dimension = _find_mode(stack_points(record).shape[1] for record in records)
        records = [record for record in records if stack_points(record).shape[1] == dimension]
        point_count, curve_count = _find_mode((len(r.points), len(r.curves)) for r in records)
        matching = [
            r for r in records if (len(r.points), len(r.curves)) == (point_count, curve_count)
        ]
        curve_lengths = np.array([list(map(len, record.curves)) for record in matching])
        names = _find_mode(tuple(record.point_names) for record in matching)
        is_named = len(set(names)) == len(names) and len({re.sub(r"\d+", "", n) for n in names}) > 1
        scheme = cls(
            dimension=dimension,
            point_count=point_count,
            point_names=list(names) if is_named else [],
            curve_point_counts=np.median(curve_lengths, axis=0).round().astype(int).tolist(),
        )
        points = np.array(list(map(scheme._concatenate_points, matching)))
        counts = [len(stack_points(record)) for record in records]
        if np.median(counts) >= point_clouds.MIN_POINT_COUNT and (
            2 * len(matching) < len(records) or not point_clouds.detect_correspondence(points)
        ):
            count = min(int(np.quantile(counts, 0.1)), point_clouds.MAX_POINT_COUNT)
            count = max(count, point_clouds.MIN_POINT_COUNT)
            return cls(dimension=dimension, point_count=count, has_correspondence=False)
        is_unused = np.isnan(points).any(axis=2).mean(axis=0) > 0.5
        if not _MIN_POINT_COUNT <= (count := int((~is_unused).sum())) <= MAX_LANDMARK_COUNT:
            raise InputError(
                f"Most records must have {_MIN_POINT_COUNT} to {MAX_LANDMARK_COUNT:,} landmarks, "
                f"got {count:,}."
            )
        return scheme.model_copy(update={"unused_indices": np.flatnonzero(is_unused).tolist()})

    @property
    def total_point_count(self) -> int:
        return self.point_count + sum(self.curve_point_counts)

    def list_point_labels(self) -> list[str]:
        """Return the name, or else the number from 1, of each point that is used."""
        numbers = range(len(self.point_names) + 1, self.total_point_count + 1)
        return np.delete([*self.point_names, *map(str, numbers)], self.unused_indices).tolist()

    def list_curve_sliders(self) -> list[Slider]:
        """All points of a curve slide, except its ends."""
        starts = accumulate(self.curve_point_counts, initial=self.point_count)
        return [
            (index - 1, index, index + 1)
            for start, count in zip(starts, self.curve_point_counts, strict=False)
            for index in range(start + 1, start + count - 1)
        ]

    def renumber_sliders(self, sliders: Iterable[Slider]) -> list[Slider]:
        """Return `sliders` as indices into the points that are used."""
        used = np.delete(np.arange(self.total_point_count), self.unused_indices).tolist()
        indices = {old: new for new, old in enumerate(used)}
        return [
            (indices[before], indices[index], indices[after])
            for before, index, after in sliders
            if {before, index, after} <= indices.keys()
        ]

    def arrange_points(self, record: CoordinateRecord) -> FloatArray:
        """Return the points that are used. Raise `InputError` if `record` does not fit."""
        points = stack_points(record)
        if points.shape[1] != self.dimension:
            raise InputError(f"it is {points.shape[1]}D, and {self.dimension}D is expected")
        if self.has_correspondence:
            points = self._concatenate_points(record)
            if self.unused_indices:
                points = np.delete(points, self.unused_indices, axis=0)
            min_count = max(_MIN_POINT_COUNT, round(_MIN_OBSERVED_FRACTION * len(points)))
        else:
            min_count = point_clouds.MIN_POINT_COUNT
        is_missing = np.isnan(points).any(axis=1)
        observed = points[~is_missing]
        if len(observed) < min_count:
            raise InputError(f"it has {len(observed)} points, and at least {min_count} are needed")
        if not 1e-100 < np.ptp(observed, axis=0).max() < 1e100:
            raise InputError("its points coincide, or their coordinates are out of range")
        if self.has_correspondence:
            return np.where(is_missing[:, None], np.nan, points)
        return point_clouds.thin_points(observed, self.point_count)

    def _concatenate_points(self, record: CoordinateRecord) -> FloatArray:
        points = record.points.reshape(-1, self.dimension)
        by_name = dict(zip(record.point_names, points, strict=False)) if self.point_names else {}
        if 0 < len(by_name) == len(points) and by_name.keys() <= set(self.point_names):
            missing = np.full(self.dimension, np.nan)
            points = np.array([by_name.get(name, missing) for name in self.point_names])
        for noun, count, expected_count in (
            ("landmark", len(points), self.point_count),
            ("curve", len(record.curves), len(self.curve_point_counts)),
        ):
            if count != expected_count:
                raise InputError(f"it has {format_count(count, noun)} instead of {expected_count}")
        return np.vstack(
            [points, *map(resample_curve, record.curves, self.curve_point_counts, strict=True)]
        )


def stack_points(record: CoordinateRecord) -> FloatArray:
    return np.vstack([array for array in (record.points, *record.curves) if len(array)])


def _find_mode[Value: Hashable](values: Iterable[Value]) -> Value:
    """Ties are resolved independently of the order of `values`."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], str(value)))
