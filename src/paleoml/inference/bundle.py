"""A deployable model: `card.json`, ONNX members and plain arrays. Loading one runs no code."""

import io
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from paleoml.data.samples import SampleBatch, Verdict
from paleoml.datasets.dataset import Dataset
from paleoml.exceptions import BundleError
from paleoml.inference.assemblages import HELD_OUT_FILENAME, HeldOutPredictions
from paleoml.inference.blending import blend_probabilities, calibrate_probabilities
from paleoml.inference.card import CARD_FILENAME, SHORT_HASH_LENGTH, ModelCard, Thresholds
from paleoml.inference.centroid_novelty import CentroidNoveltyDetector
from paleoml.inference.decisions import derive_predictions
from paleoml.inference.examples import TrainingExamples
from paleoml.inference.gaussians import TiedGaussians
from paleoml.inference.new_class_novelty import NewClassDetector
from paleoml.inference.predictions import PredictionBatch
from paleoml.modalities.backbones import list_backbones
from paleoml.modalities.registry import create_backbone_provider, load_modality
from paleoml.tabular.raw_table import normalize_name_key
from paleoml.utils.arrays import BoolArray, FloatArray, IntArray
from paleoml.utils.files import hash_file, write_directory_atomically

EXAMPLES_FILENAME = "examples.npz"
NOVELTY_FILENAME = "familiarity.npz"
CENTROID_NOVELTY_FILENAME = "reach.npz"
NEW_CLASS_FILENAME = "new-class.npz"
SIMILARITY_SCALE_FILENAME = "shape-scale.npy"
IMPUTER_FILENAME = "gaps-{feature_set}.npz"
_MAX_BATCH_SIZE = 1024
"""Bounds memory: a kernel member builds a matrix shaped (batch rows, training rows)."""
_MAX_BATCH_BYTES = 2**26
"""Bounds the activations of a member whose features are whole images."""


class Bundle:
    """A loaded bundle. Each file is checked against the card's hash before it is parsed."""

    def __init__(self, directory: Path, reference: str | None = None) -> None:
        """`reference` is `NAME/version`, if the bundle was loaded from the registry."""
        self.directory = directory
        self.card = card = ModelCard.load(directory)
        self.card_sha256 = hash_file(directory / CARD_FILENAME)
        self.reference = reference or self.card_sha256[:SHORT_HASH_LENGTH]
        self.modality = load_modality(card.kind, card.inputs, directory.absolute())
        spec = self.modality.spec
        self._sessions = [self._load_file(m.filename, _create_session) for m in card.members]
        for name in list_backbones(card.feature_set_names):
            self._verify_file(create_backbone_provider(spec, directory).get_path(name).name)
        self.imputers = {
            name: self._load_npz(IMPUTER_FILENAME.format(feature_set=name), TiedGaussians)
            for name in card.feature_set_names
            if spec.get_feature_set(name).allows_missing
        }
        self._novelty_model = self._load_npz(NOVELTY_FILENAME, TiedGaussians)
        self._centroid_detector = (
            self._load_npz(CENTROID_NOVELTY_FILENAME, CentroidNoveltyDetector)
            if CENTROID_NOVELTY_FILENAME in card.files
            else None
        )
        self._new_class_detector = (
            self._load_npz(NEW_CLASS_FILENAME, NewClassDetector)
            if card.new_class_features
            else None
        )

    @cached_property
    def examples(self) -> TrainingExamples | None:
        """None in a bundle that was exported without them."""
        if EXAMPLES_FILENAME not in self.card.files:
            return None
        return self._load_npz(EXAMPLES_FILENAME, TrainingExamples)

    @cached_property
    def held_out(self) -> HeldOutPredictions | None:
        """None in a bundle that predates assemblages."""
        if HELD_OUT_FILENAME not in self.card.files:
            return None
        return self._load_npz(HELD_OUT_FILENAME, HeldOutPredictions)

    @cached_property
    def similarity_scale(self) -> FloatArray:
        """The divisor of each similarity feature that puts two training samples about 1 apart."""
        return self._load_file(SIMILARITY_SCALE_FILENAME, _parse_arrays)

    def predict_proba(self, samples: SampleBatch) -> FloatArray:
        """Return calibrated probabilities, shaped (samples, classes)."""
        return self.run_members(self.extract_member_features(samples))

    def detect_unfamiliar(self, samples: SampleBatch) -> BoolArray:
        return self._detect_unfamiliar(samples, self.extract_member_features(samples))

    def score_samples(self, samples: SampleBatch) -> tuple[FloatArray, IntArray]:
        """Return the probabilities, and the best verdict that each sample can get with any."""
        features = self.extract_member_features(samples)
        novelty_verdicts = self._detect_unfamiliar(samples, features) * Verdict.UNFAMILIAR
        return self.run_members(features), np.maximum(samples.input_verdicts, novelty_verdicts)

    def predict(self, samples: SampleBatch) -> PredictionBatch:
        return self.build_predictions(samples.ids, *self.score_samples(samples), samples.notes)

    def build_predictions(
        self,
        ids: Sequence[str],
        probabilities: FloatArray,
        input_verdicts: IntArray,
        notes: Sequence[str],
        thresholds: Thresholds | None = None,
    ) -> PredictionBatch:
        """Derive verdicts, sets, parents and notes from `probabilities`, which may be adjusted.

        `notes` follow the model's own. `thresholds` replace the card's.
        """
        card = self.card
        if thresholds:
            card = card.model_copy(update={"thresholds": thresholds})
        return derive_predictions(card, self.reference, ids, probabilities, input_verdicts, notes)

    def find_training_overlap(self, dataset: Dataset) -> tuple[BoolArray, BoolArray] | None:
        """Return masks of the samples that equal a training sample, and that share one's group.

        Returns None if the bundle holds no examples.
        """
        if self.examples is None:
            return None
        training_rows = {row.tobytes() for row in self.examples.shapes}
        training_groups = set(map(normalize_name_key, self.examples.groups.tolist())) - {""}
        features = dataset.get_features_for("similarity").astype(np.float32)
        return (
            np.array([row.tobytes() in training_rows for row in features]),
            np.array([normalize_name_key(name) in training_groups for name in dataset.group_names]),
        )

    def export(self, output_directory: Path, include_examples: bool = True) -> None:
        """Copy the bundle. The caller must have checked that `output_directory` is replaceable."""
        hashes = dict(self.card.files)
        if not include_examples:
            hashes.pop(EXAMPLES_FILENAME, None)
        example_count = self.card.examples if include_examples else 0
        card = self.card.model_copy(update={"files": hashes, "examples": example_count})
        with write_directory_atomically(output_directory.resolve()) as temporary_directory:
            for filename in hashes:
                shutil.copyfile(self._verify_file(filename), temporary_directory / filename)
            card.save(temporary_directory)

    def read_file(self, filename: str) -> bytes:
        return self._verify_file(filename).read_bytes()

    def extract_member_features(self, samples: SampleBatch) -> dict[str, FloatArray]:
        """Return the members' feature sets, imputed."""
        names = self.card.feature_set_names
        features = {name: self.modality.extract_features(samples, name) for name in names}
        return features | {
            name: imputer.impute(features[name]) for name, imputer in self.imputers.items()
        }

    def run_members(self, features: Mapping[str, FloatArray]) -> FloatArray:
        card = self.card
        outputs = self._run_sessions(features)
        return calibrate_probabilities(blend_probabilities(outputs, card.members), card.calibration)

    def compute_log_scores(self, features: Mapping[str, FloatArray]) -> FloatArray:
        """Return the members' mean log-probabilities, which calibration would saturate."""
        logs = [np.log(output + np.finfo(float).tiny) for output in self._run_sessions(features)]
        return np.average(logs, axis=0, weights=[member.weight for member in self.card.members])

    def _run_sessions(self, features: Mapping[str, FloatArray]) -> Iterator[FloatArray]:
        for member, session in zip(self.card.members, self._sessions, strict=True):
            yield _run_session(session, [features[n] for n in member.recipe.feature_set_names])

    def _detect_unfamiliar(
        self, samples: SampleBatch, member_features: Mapping[str, FloatArray]
    ) -> BoolArray:
        thresholds = self.card.thresholds
        features = self.modality.extract_features_for(samples, "novelty")
        is_unfamiliar = self._novelty_model.compute_novelty_scores(features) > thresholds.unfamiliar
        if self._centroid_detector:
            features = self.modality.extract_features_for(samples, "centroid_novelty")
            is_unfamiliar |= self._centroid_detector.detect_outliers(features)
        name = self.card.new_class_features
        if self._new_class_detector and name and thresholds.new_class is not None:
            scores = self._new_class_detector.compute_novelty_scores(member_features[name])
            is_unfamiliar |= scores > thresholds.new_class
        return is_unfamiliar

    def _verify_file(self, filename: str) -> Path:
        """Return the file's path. Raise BundleError unless it has the hash in the card."""
        path = self.directory / filename
        if not path.is_file() or hash_file(path) != self.card.files.get(filename):
            cause = "is not the file that the card describes" if path.is_file() else "is missing"
            raise BundleError(f"{path} {cause}. Export or register the model again.")
        return path

    def _load_file[Loaded](self, filename: str, parse: Callable[[bytes], Loaded]) -> Loaded:
        path, content = self.directory / filename, self.read_file(filename)
        try:
            return parse(content)
        except Exception as error:  # NumPy's and ONNX Runtime's errors share no base class
            raise BundleError(
                f"{path} cannot be read ({type(error).__name__}). Export or register the model "
                "again."
            ) from error

    def _load_npz[Loaded](self, filename: str, dataclass_type: Callable[..., Loaded]) -> Loaded:
        return self._load_file(filename, lambda content: dataclass_type(**_parse_arrays(content)))


def _parse_arrays(content: bytes) -> Any:
    return np.load(io.BytesIO(content), allow_pickle=False)


def _create_session(content: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options)


def _run_session(session: onnxruntime.InferenceSession, blocks: list[FloatArray]) -> FloatArray:
    features = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
    batch_count = max(len(features) // _MAX_BATCH_SIZE, features.nbytes // _MAX_BATCH_BYTES) + 1
    batches = np.array_split(features, batch_count) if batch_count > 1 else [features]
    return np.concatenate([session.run(None, {"features": batch})[0] for batch in batches])
