"""Apply `dvc exp run -S SECTION.KEY=VALUE` also to a study that sets the same key itself."""

import logging
import os
import subprocess
from typing import Any

from paleoml.config.settings import PARAMS_PATH, Params, StudyConfig, parse_params_text

log = logging.getLogger(__name__)

_SECTIONS = ("prepare", "validate", "train")


def resolve_study(params: Params, name: str) -> StudyConfig:
    """Return the study. In a DVC experiment, a changed shared setting takes precedence.

    DVC writes `-S` values into `params.yaml` and tells a stage only the experiment's baseline
    commit, so the changes are found by comparing the two.
    """
    baseline = _load_baseline_params()
    if not baseline or name not in params.studies:
        return params.get_study(name)
    current = params.model_dump(by_alias=True)
    baseline_study = (baseline.get("studies") or {}).get(name)
    for section in _SECTIONS:
        study_settings = current["studies"][name][section]
        baseline_settings = (baseline_study or current["studies"][name]).get(section) or {}
        for key, value in current[section].items():
            is_shared_changed = value != (baseline.get(section) or {}).get(key)
            is_override_unchanged = key in baseline_settings and (
                study_settings.get(key) == baseline_settings[key]
            )
            if is_shared_changed and is_override_unchanged and study_settings.get(key) != value:
                message = (
                    "This experiment's %s.%s, %s, replaces the %s of study %s. To keep it "
                    "afterwards, set it under `studies`."
                )
                log.warning(message, section, key, value, study_settings.get(key), name)
                study_settings[key] = value
    return Params.parse(current).get_study(name)


def _load_baseline_params() -> dict[str, Any]:
    """Return `{}` outside an experiment, or if its baseline commit has no `params.yaml`."""
    if not (revision := os.environ.get("DVC_EXP_BASELINE_REV")):
        return {}
    command = ["git", "show", f"{revision}:./{PARAMS_PATH.as_posix()}"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    return parse_params_text(result.stdout)
