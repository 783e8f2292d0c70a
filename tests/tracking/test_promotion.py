"""Promotion checks and rollback, on stored models whose files are edited, without training.

`teeth/1` scores 93.6% and `teeth/2` 90.3%, on the same data with different folds. `teeth/2` is the
candidate, and replaced `teeth/1` in production.
"""

import getpass
import json
import shutil
from pathlib import Path

import pytest
from mlflow.utils.file_utils import local_file_uri_to_path

import paleoml
from paleoml.commands import promote as promotion
from paleoml.exceptions import BundleError, InputError, RegistryError
from paleoml.inference.bundle import Bundle
from paleoml.reporting.recognition import is_report_of
from paleoml.tracking import store
from paleoml.tracking.registry import open_registry
from tests.formats.archive import extract_workspace


@pytest.fixture(autouse=True)
def stored_workspace(tmp_path, monkeypatch):
    workspace = extract_workspace(tmp_path)
    params_path = workspace / "params.yaml"
    params_path.write_text(params_path.read_text().replace("workers:", "workers: 1", 1))
    monkeypatch.chdir(workspace)


def get_version(reference):
    with open_registry(reference) as registry:
        return registry.find_version(reference)


def get_card_path(number):
    with open_registry("teeth") as registry:
        return registry.fetch_bundle(registry.find_version(f"teeth/{number}")) / "card.json"


def edit_card(number, **changes):
    """Merge each dictionary in `changes` into that section of the card; replace other values."""
    path = get_card_path(number)
    card = json.loads(path.read_text())
    for key, value in changes.items():
        card[key] = card[key] | value if isinstance(value, dict) else value
    path.write_text(json.dumps(card))


def equalize_folds():
    for number in (1, 2):
        edit_card(number, data={"folds_sha256": "0" * 64})


def get_history_path(number):
    with open_registry("teeth") as registry:
        return registry.fetch_run_artifact(registry.find_version(f"teeth/{number}"), "history.json")


def set_errors(number, error_indices):
    """Make the version's held-out predictions incorrect at exactly these sample indices."""
    path = get_history_path(number)
    history = json.loads(path.read_text())
    history["predicted"] = [
        int(label == 0) if index in error_indices else label
        for index, label in enumerate(history["labels"])
    ]
    path.write_text(json.dumps(history))


def add_version():
    with store.connect() as backend:
        original = backend.client.get_model_version("teeth", "1")
        backend.client.create_model_version("teeth", original.source, original.run_id)


def move_production(*numbers):
    with open_registry("teeth") as registry:
        for number in numbers:
            version = registry.find_version(f"teeth/{number}")
            assert registry.promote_version(version, registry.find_version("teeth"), [])


@pytest.mark.parametrize(
    ("error_indices", "verdict"), [(range(0), "better"), (range(122), "no clear difference")]
)
def test_version_that_is_not_worse_is_promoted(error_indices, verdict):
    equalize_folds()
    set_errors(1, error_indices)
    set_errors(2, range(120))
    result = paleoml.promote("teeth", 1)
    assert (result, result.comparison.verdict) == ("teeth/1", verdict)
    assert result.comparison.difference == pytest.approx((120 - len(error_indices)) / 236, abs=1e-5)
    assert verdict in repr(result)
    production = get_version("teeth@production")
    assert (production.number, "forced" in production.tags) == (1, False)
    assert production.tags["promoted"].endswith(f"UTC by {getpass.getuser()}")


def test_worse_version_is_blocked_in_its_own_metric():
    equalize_folds()
    edit_card(1, training={"metric": "balanced_accuracy"})
    set_errors(1, range(150))
    with pytest.raises(
        RegistryError, match=r"worse\. Balanced accuracy .* 95% interval -\S+ to -.* same data"
    ):
        paleoml.promote("teeth/1")
    assert get_version("teeth@production").number == 2
    assert len(paleoml.models("teeth", history=True)) == 2


@pytest.mark.parametrize(
    ("changes", "blocker"),
    [
        ({"data": {"validated": False}}, "failed validation"),
        # The majority class scores 0.220339, and the whole interval must lie above that.
        ({"scores": {"accuracy_interval": [0.220339, 0.99]}}, "does not beat the majority"),
    ],
)
def test_blocker_is_overridden_only_by_force_and_recorded(changes, blocker):
    equalize_folds()
    edit_card(1, **changes)
    with pytest.raises(RegistryError, match=blocker):
        paleoml.promote("teeth", 1)
    paleoml.promote("teeth", 1, force=True)
    assert blocker in get_version("teeth@production").tags["forced"]


def test_force_does_not_promote_a_damaged_bundle():
    get_card_path(1).with_name("member-0.onnx").unlink()
    with pytest.raises(BundleError, match="is missing"):
        paleoml.promote("teeth", 1, force=True)


def test_other_modality_cannot_be_compared():
    edit_card(2, kind="photo")
    with pytest.raises(RegistryError, match=r"cannot be compared .* 'photo', not 'table'"):
        paleoml.promote("teeth", 1)


@pytest.mark.parametrize("differing_part", ["folds", "data"])
def test_production_recipe_is_rescored_on_the_challengers_data_and_folds(differing_part):
    paleoml.rollback("teeth")
    if differing_part == "data":
        equalize_folds()
        edit_card(1, data={"sha256": "1" * 64})
    with store.connect() as backend:  # so that reading production's data or folds fails
        run_uri = backend.client.get_run(get_version("teeth/1").run_id).info.artifact_uri
    shutil.rmtree(local_file_uri_to_path(run_uri))
    comparison = paleoml.promote("teeth").comparison
    assert (comparison.verdict, comparison.is_refitted) == ("no clear difference", True)
    assert "90.3% against 90.7%: -0.4 points" in str(comparison)


def test_weak_production_recipe_is_beaten_despite_its_stored_score():
    paleoml.rollback("teeth")
    (member,) = json.loads(get_card_path(1).read_text())["members"]
    member["recipe"]["components"] = 1
    edit_card(1, members=[member])
    assert paleoml.promote("teeth").comparison.verdict == "better"


def test_production_with_missing_files_is_replaced_only_by_force():
    equalize_folds()
    get_history_path(2).unlink()
    with pytest.raises(RegistryError, match=r"cannot be compared .* teeth/2 cannot be read"):
        paleoml.promote("teeth", 1)
    assert paleoml.promote("teeth", 1, force=True).comparison is None


def test_data_without_production_inputs_cannot_be_compared():
    variables = json.loads(get_card_path(2).read_text())["inputs"]["variables"]
    variables[-1]["name"] = "mass"
    edit_card(2, inputs={"variables": variables})
    with pytest.raises(RegistryError, match=r"cannot be compared .* no column 'mass'"):
        paleoml.promote("teeth", 1)


def test_comparison_is_repeated_if_production_moves(monkeypatch):
    def assess_version(registry, version, production, candidates):
        compared_numbers.append(production.number)
        if production.number == 2:
            move_production(3)
        return None, []

    compared_numbers = []
    add_version()
    monkeypatch.setattr(promotion, "_assess_version", assess_version)
    assert paleoml.promote("teeth", 1) == "teeth/1"
    assert compared_numbers == [2, 3]
    assert paleoml.rollback("teeth") == "teeth/3"


def test_rollback_undoes_promotions_in_reverse_order():
    add_version()
    move_production(3, 1)
    assert paleoml.promote("teeth", 1) == "teeth/1"  # already in production, so not recorded
    assert [paleoml.rollback("teeth") for _ in range(3)] == ["teeth/3", "teeth/2", "teeth/1"]
    with pytest.raises(RegistryError, match="no earlier"):
        paleoml.rollback("teeth")


def test_rollback_skips_deleted_versions_and_the_current_one():
    add_version()
    move_production(3, 2)
    with store.connect() as backend:
        backend.client.delete_model_version("teeth", "3")
    assert paleoml.rollback("teeth") == "teeth/1"


def test_history_is_appended_to_the_format_1_promotions(cli):
    def read_tags():
        with store.connect() as backend:
            tags = backend.client.get_registered_model("teeth").tags
        return {key: value for key, value in tags.items() if key.startswith("production_log.")}

    imported = paleoml.models("teeth", history=True)
    assert imported.version.tolist() == [1, 2]
    assert cli("rollback", "teeth", "--reason", "=a bad batch").exit_code == 0
    earlier_tags = read_tags()
    output = cli("promote", "teeth", "--version", 2, "--reason", "It was fine, é").stdout
    assert "no clear difference. Accuracy 90.3% against 90.7%: -0.4 points, 95% interval" in output
    edit_card(1, data={"validated": False})
    paleoml.promote("teeth/1", force=True, reason="An exception")

    assert earlier_tags.items() < read_tags().items()
    history = paleoml.models("teeth", history=True)
    assert history[["time", "user", "forced"]][:2].equals(imported[["time", "user", "forced"]])
    assert history[["action", "version", "previous", "reason"]][2:].to_numpy().tolist() == [
        ["rollback", 1, 2, "=a bad batch"],
        ["promote", 2, 1, "It was fine, é"],
        ["promote", 1, 2, "An exception"],
    ]
    last = history.iloc[-1]
    assert (last.user, last.verdict) == (getpass.getuser(), "no clear difference")
    assert last.low < last.difference < last.high
    assert "failed validation" in last.forced
    assert cli("models", "--history").read_table().reason[2] == "'=a bad batch"


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda: paleoml.promote("teeth/1", 2), InputError, "names a version already"),
        (lambda: paleoml.promote("teeth", 1, reason="x" * 1001), InputError, "maximum is 1,000"),
        (lambda: paleoml.rollback("teeth/1"), InputError, "paleoml promote teeth/1"),
        (lambda: paleoml.models("tooth", history=True), RegistryError, "are: teeth, ungrouped"),
    ],
)
def test_invalid_argument_is_named(call, error_type, message):
    with pytest.raises(error_type, match=message):
        call()


def test_version_report_comes_from_the_registry_and_keeps_the_study_report(cli):
    study_page = Path("artifacts/teeth/report/index.html")
    study_report = study_page.read_bytes()
    paleoml.rollback("teeth")
    page_path = Path(cli("report", "teeth@production").stdout.strip())
    bundle = Bundle(get_card_path(1).parent)
    assert page_path == Path("artifacts/_versions/teeth/1/index.html")
    assert is_report_of(page_path, bundle.card, bundle.card_sha256)
    assert study_page.read_bytes() == study_report

    shutil.rmtree("artifacts")
    assert "90.3%" in Path(cli("report", "teeth/2").stdout.strip()).read_text("utf-8")
    assert "There is no teeth/9" in cli("report", "teeth/9").stderr
