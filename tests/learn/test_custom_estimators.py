"""A user's own entries in `train.candidates`, on synthetic data."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.svm import SVC

from paleoml.config.settings import Params, TrainSettings
from paleoml.exceptions import InputError, SettingsError
from paleoml.learn.candidates import EstimatorSpec, get_estimator_spec
from paleoml.learn.training import trainer
from tests.estimators import write_workspace_estimator
from tests.tables import build_table_dataset, generate_blobs, train_quick_bundle

PARAMS = """
train:
  candidates:
    - lda
    - name: machine
      estimator: sklearn.svm.SVC
      parameters: {tol: 0.01, random_state: 7}
      search:
        C: {low: 2.0, high: 50.0, log: true}
        degree: {low: 2, high: 4}
        kernel: [poly, linear]
        class_weight: [null, balanced]
    - estimator: sklearn.neural_network.MLPClassifier
      parameters: {solver: lbfgs, max_iter: 5}
      search: {hidden_layer_sizes: [[3], [4, 3]]}
      preprocess: true
"""


class InvertedBayes(GaussianNB):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


def train_blobs(workers=1, **settings):
    dataset = build_table_dataset(generate_blobs(noise_scale=0.4))
    return train_quick_bundle(dataset, workers, **{"folds": 2} | settings)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_search_space_in_params_file_is_searched():
    Path("params.yaml").write_text(PARAMS)
    bundle, history = train_blobs(trials=12, **Params.load().train)

    names = ("lda", "machine", "sklearn.neural_network.MLPClassifier")
    assert bundle.card.training.candidates == names
    lda, machines, networks = (
        [trial.recipe for trial in history.trials if trial.recipe.candidate == name]
        for name in names
    )
    assert len(lda) == 1
    values = {key: {r.parameters[key] for r in machines} for key in machines[0].parameters}
    assert (values["tol"], values["kernel"]) == ({0.01}, {"poly", "linear"})
    assert values["degree"] <= {2, 3, 4}
    assert len(values["C"]) == len(machines)
    assert 2 <= min(values["C"]) < max(values["C"]) <= 50
    assert {(recipe.oversampler, recipe.axes) for recipe in machines} == {("none", 0)}
    assert {tuple(r.parameters["hidden_layer_sizes"]) for r in networks} == {(3,), (4, 3)}
    assert any(recipe.axes for recipe in networks)
    assert not any(trial.failed for trial in history.trials)


def test_lda_is_one_trial_of_scikit_learns_lda():
    frame = generate_blobs(noise_scale=0.4)
    bundle, history = train_blobs(candidates="lda", trials=40)
    assert len(history.trials) == bundle.card.training.trials == 1

    x, labels, is_test = (
        np.log(frame[list("abc")]),
        np.array(history.labels),
        np.array(history.folds) == 0,
    )
    expected = LinearDiscriminantAnalysis().fit(x[~is_test], labels[~is_test]).predict(x[is_test])
    assert np.array(history.predicted)[is_test].tolist() == expected.tolist()


def test_objects_and_workspace_modules_give_the_same_model_on_two_workers():
    class LocalBayes(GaussianNB):
        pass

    candidates = [
        make_pipeline(StandardScaler(), PCA(2), SVC(C=3)),
        LocalBayes,
        write_workspace_estimator(),
        EstimatorSpec(name="logistic", estimator=LogisticRegression(alpha=0.01)),
    ]
    bundle, history = train_blobs(candidates=candidates, trials=8)
    assert bundle.card.training.candidates == ("Pipeline", "LocalBayes", candidates[2], "logistic")
    assert history.trials[0].recipe.parameters == {"pca__n_components": 2, "svc__C": 3}
    assert not any(trial.failed for trial in history.trials)
    assert train_blobs(2, candidates=candidates, trials=8)[0].card == bundle.card


@pytest.mark.parametrize(
    ("candidate", "message"),
    [
        ("ldaa", "or import paths such as sklearn.svm.SVC, got ldaa"),
        ("sklearn.svm.SCV", "has no attribute 'SCV'"),
        ("absent.Model", "No module named 'absent'"),
        ("sklearn.svm.SVR", "SVR() is not a scikit-learn classifier"),
        ("pathlib.Path", "is not a scikit-learn classifier"),
        ({"estimator": SVC, "name": "svm"}, "'svm' is built in"),
        ({"estimator": SVC, "name": "Pipeline"}, "two entries have the name 'Pipeline'"),
        ({"estimator": SVC, "params": {}}, "candidates.params: there is no such setting"),
        ({"estimator": SVC, "parameters": {"c": 1}}, "it has no parameter c; it has C,"),
        ({"estimator": SVC, "search": {"C": {"low": 1}}}, "search.C.range.high: Field required"),
        ({"estimator": SVC, "search": {"C": {"low": 2, "high": 1}}}, "low <= high"),
        ({"estimator": SVC, "search": {"C": [1]}, "parameters": {"C": 1}}, "both `parameters`"),
        ("sklearn.semi_supervised.LabelSpreading", "no ONNX converter for LabelSpreading"),
        (
            {"estimator": make_pipeline(QuantileTransformer(), SVC()), "name": "quantiles"},
            "no ONNX converter for QuantileTransformer",
        ),
        (
            {"estimator": SVC, "search": {"decision_function_shape": ["ovr", "ovo"]}},
            "no ONNX converter for SVC with decision_function_shape='ovo'",
        ),
        (InvertedBayes(), "probabilities differ"),
    ],
)
def test_invalid_candidate_is_refused_before_the_search(monkeypatch, candidate, message):
    monkeypatch.delattr(trainer, "run_search")
    with pytest.raises(SettingsError, match=re.escape(message)):
        train_blobs(candidates=[make_pipeline(GaussianNB()), candidate])


def test_import_path_in_a_card_is_only_a_name():
    import_path = write_workspace_estimator()
    stored = TrainSettings.parse({"candidates": [import_path]}).model_dump_json()
    with pytest.raises(InputError, match="neither built in nor defined"):
        get_estimator_spec(import_path, TrainSettings.model_validate_json(stored))
    assert import_path.partition(".")[0] not in sys.modules
