from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from paleoml.config.settings import PaperSettings
from paleoml.papers.dinosaur_tracks import network, protocol, splits
from paleoml.reporting.page import write_page
from paleoml.sources.dinosaur_tracks import FOUR_CLASSES, TWO_CLASSES, Tracks, TrackSubset
from paleoml.sources.synthetic_tracks import MAKERS
from tests.drawings import generate_track_mask


def test_real_tracks_have_expected_class_and_publication_counts(mirror):
    two_classes, four_classes = (
        tracks.read_tracks(mirror / "dinosaur-tracks") for tracks in (TWO_CLASSES, FOUR_CLASSES)
    )
    assert Counter(two_classes.makers) == {"ornithopod": 662, "theropod": 978}
    assert len(set(two_classes.publications)) == 170
    assert len(four_classes.images) == len(set(four_classes.files)) == 1949


def test_outcome_rates_are_class_balanced():
    scores, labels = np.array([0.1, 0.9, 0.9, 0.55, 0.2]), np.array([0, 1, 1, 1, 1])
    expected = {"correct": 0.75, "ambiguous": 0.125, "wrong": 0.125}
    assert splits.compute_outcome_rates(scores, labels, 0.1) == pytest.approx(expected)


def test_undersampling_balances_classes():
    labels = np.array([0, 1, 1, 1, 1])
    assert np.bincount(labels[network.undersample_classes(labels, np.arange(5), 0)]).tolist() == [
        1,
        1,
    ]


def test_protocol_returns_learning_curves_and_parameters_for_each_split(monkeypatch):
    images = np.array([generate_track_mask(MAKERS[index % 2], index, 100) for index in range(40)])
    names = [f"synthetic_{index}.png" for index in range(40)]
    tracks = Tracks(
        images, names, ["ornithopod", "theropod"] * 20, [str(index // 4) for index in range(40)]
    )
    monkeypatch.setattr(TrackSubset, "read_tracks", lambda *_: tracks)
    monkeypatch.setattr(network, "train_network", partial(network.train_network, epochs=2))
    reproduction, sections = protocol.run_protocol(PaperSettings(data=Path()), Path())
    results = reproduction.results
    assert [result.parameters["split"] for result in results] == ["random", "by publication"]
    assert [len(result.curves["val_loss"]) for result in results] == [2, 2]
    write_page(Path(), reproduction.title, sections)
    assert Path("grad-cam.png").exists()
