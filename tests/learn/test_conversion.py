"""scikit-learn's classifiers agree with their ONNX graphs, on synthetic data with many ties."""

import numpy as np
import onnx
import onnxruntime
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from sklearn import ensemble, linear_model, naive_bayes, preprocessing, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from paleoml.learn.candidates import EstimatorSpec
from paleoml.learn.conversion import substitute_exportable_classes
from paleoml.learn.training.member import FittedMember

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LOGISTIC, BAYES = linear_model.LogisticRegression(alpha=0.01), naive_bayes.GaussianNB()
TRANSFORMERS = [
    preprocessing.MinMaxScaler(clip=True),
    preprocessing.MaxAbsScaler(),
    preprocessing.RobustScaler(),
    preprocessing.Normalizer(),
    preprocessing.PolynomialFeatures(),
    SimpleImputer(),
    SelectKBest(k=3),
    TruncatedSVD(3),
    LinearDiscriminantAnalysis(),
]
CLASSIFIERS = [
    LOGISTIC,
    linear_model.RidgeClassifier(),
    linear_model.Perceptron(),
    linear_model.SGDClassifier("log_loss"),
    linear_model.SGDClassifier("modified_huber"),
    LinearDiscriminantAnalysis(),
    QuadraticDiscriminantAnalysis(),
    BAYES,
    naive_bayes.BernoulliNB(binarize=1),
    naive_bayes.MultinomialNB(),
    naive_bayes.ComplementNB(),
    KNeighborsClassifier(),
    KNeighborsClassifier(weights="distance"),
    KNeighborsClassifier(weights="distance", p=1),
    NearestCentroid(),
    *(svm.SVC(kernel=kernel) for kernel in ("rbf", "linear", "poly", "sigmoid")),
    svm.NuSVC(),
    svm.LinearSVC(),
    DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(5),
    ensemble.ExtraTreesClassifier(5),
    ensemble.GradientBoostingClassifier(n_estimators=5),
    ensemble.HistGradientBoostingClassifier(max_iter=5, max_bins=8, min_samples_leaf=3),
    ensemble.AdaBoostClassifier(n_estimators=10),
    *(MLPClassifier((6, 4), name, max_iter=10) for name in ("relu", "tanh", "logistic")),
    ensemble.BaggingClassifier(KNeighborsClassifier(), n_estimators=3, max_features=3),
    ensemble.VotingClassifier([("a", LOGISTIC), ("b", BAYES)], voting="soft", weights=[1, 3]),
    ensemble.StackingClassifier([("a", svm.SVC()), ("b", BAYES)], cv=2, passthrough=True),
    OneVsRestClassifier(LOGISTIC),
    OneVsRestClassifier(svm.SVC()),
    CalibratedClassifierCV(svm.SVC(), cv=2),
    GridSearchCV(svm.SVC(), {"C": [1, 2]}, cv=2),
    make_pipeline(preprocessing.StandardScaler(), PCA(3, whiten=True), svm.SVC()),
    make_pipeline(preprocessing.StandardScaler(), DecisionTreeClassifier()),
    make_pipeline(preprocessing.StandardScaler(), PCA(), KNeighborsClassifier()),
    make_sampling_pipeline(SMOTE(), "passthrough", LOGISTIC),
    *(make_pipeline(transformer, LOGISTIC) for transformer in TRANSFORMERS),
]


def generate_samples(class_count):
    options = {"n_informative": 4, "n_redundant": 0, "random_state": 0}
    return make_classification(120, 4, n_classes=class_count, **options)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda c: "".join(repr(c).split())[:90])
def test_graph_matches_the_classifier(classifier, class_count):
    x, labels = generate_samples(class_count)
    x = (x - x.min()).round() * 0.3
    spec = EstimatorSpec(name="test", estimator=classifier)
    estimator = spec.build_estimator({}, seed=0).fit(x, labels)
    member = FittedMember(spec, np.zeros(x.shape[1]), None, estimator)
    queries = np.vstack([x, x + 0.15, x * 5])  # + 0.15 lies on tree thresholds

    model = member.to_onnx()
    onnx.checker.check_model(model)
    (exported,) = onnxruntime.InferenceSession(model).run(None, {"features": queries})
    assert exported == pytest.approx(member.predict_proba(queries), abs=1e-6)
    if not isinstance(classifier, linear_model.SGDClassifier):  # its probabilities saturate
        top_probabilities = exported[np.arange(len(queries)), estimator.predict(queries)]
        assert np.mean(top_probabilities > exported.max(axis=1) - 1e-6) > 0.9


@pytest.mark.parametrize("parameters", [{}, {"weights": "distance"}, {"metric": "manhattan"}])
def test_substituted_neighbors_match_scikit_learn_without_ties(parameters):
    x, labels = generate_samples(3)
    original = KNeighborsClassifier(**parameters)
    substitute = substitute_exportable_classes(clone(original)).fit(x[:80], labels[:80])
    expected = original.fit(x[:80], labels[:80]).predict_proba(x)
    assert substitute.predict_proba(x) == pytest.approx(expected)
