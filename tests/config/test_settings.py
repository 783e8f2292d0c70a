import re
from pathlib import Path

import pytest

from paleoml.config.settings import Params, PrepareSettings, TrainSettings, ValidateSettings
from paleoml.data.findings import FindingCode
from paleoml.exceptions import SettingsError
from paleoml.modalities.registry import MODALITIES, get_modality_spec

ROOT = Path(__file__).parents[2]
SETTINGS_TYPES = [
    PrepareSettings,
    ValidateSettings,
    TrainSettings,
    *(get_modality_spec(kind).validation_settings_type for kind in MODALITIES),
]


def load_study(yaml):
    Path("params.yaml").write_text(yaml)
    return Params.load().get_study("a")


def test_study_overrides_the_shared_sections():
    settings = load_study("train: {trials: 9, seed: 3}\nstudies: {a: {train: {seed: 4}}}").train
    assert (settings.trials, settings.seed, settings.folds) == (9, 4, 5)


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("studies: {a: {train: {trails: 9}}}", "study a: train.trails: there is no such setting"),
        ("studies: {a: {prepare: {max_missing: 15}}}", "prepare.max_missing"),
        ("studys: {}", "studys: there is no such setting"),
        ("studies: {b: {}}", "no study 'a'. It has: b"),
        ("studies: [", "not valid YAML"),
        ("prepare: {sheet: 2024-13-01}", "not valid YAML"),
        ("studies: {a: {train: }}", "studies.a.train: it should map names to values; write {}"),
    ],
)
def test_error_names_the_invalid_setting(yaml, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        load_study(yaml)


def test_file_must_be_utf_8_with_or_without_a_bom():
    yaml = "studies: {a: {prepare: {label: espèce}}}"
    assert load_study(f"\ufeff{yaml}").prepare.label == "espèce"
    for encoding in ("cp1252", "utf-16"):
        Path("params.yaml").write_text(yaml, encoding)
        with pytest.raises(SettingsError, match="not in UTF-8"):
            Params.load()


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("findings.md", list(FindingCode)),
        ("settings.md", [name for model in SETTINGS_TYPES for name in model.model_fields]),
    ],
)
def test_manual_has_an_entry_for_each_name(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if not re.search(rf"\n\|[^|]* `{name}`[, ]", text)] == []
