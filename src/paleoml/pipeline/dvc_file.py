"""Render `dvc.yaml`. Run this module in the repository's root to rewrite the repository's."""

from collections.abc import Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from paleoml.config.settings import Params
from paleoml.pipeline.code_dependencies import list_code_dependencies
from paleoml.pipeline.stages import REPOSITORY_STAGES, STAGES, StageSpec
from paleoml.utils.files import write_text

DVC_FILE_PATH = Path("dvc.yaml")

_HEADER = """\
# Each study in params.yaml runs prepare → validate → train → register → report.
# mlruns/ is no stage's output, since DVC deletes those: `paleoml register` refills it from them.
"""
_REPOSITORY_HEADER = """\
# Generated from src/paleoml/pipeline/stages.py and the imports. Do not edit; rewrite it with
# `python -m paleoml.pipeline.dvc_file`.
"""


def render_workspace_file() -> str:
    """Return a user's `dvc.yaml`, which has no code dependencies."""
    return _HEADER + _render_stages({name: _build_stage(name, s) for name, s in STAGES.items()})


def render_repository_file(params: Params) -> str:
    stages = {
        name: _build_stage(name, spec, list_code_dependencies(spec, params))
        for name, spec in REPOSITORY_STAGES.items()
    }
    return _REPOSITORY_HEADER + _HEADER + _render_stages(stages)


def _render_stages(stages: Mapping[str, Any]) -> str:
    yaml, stream = YAML(), StringIO()
    yaml.indent(sequence=4, offset=2)
    yaml.width = 200
    yaml.dump({"vars": [{"finds": {}}], "stages": stages}, stream)  # `finds` is optional
    return stream.getvalue()


def _build_stage(name: str, spec: StageSpec, code_paths: Sequence[str] = ()) -> dict[str, Any]:
    fields = {
        "desc": spec.description,
        "cmd": f"paleoml stage {name}" + (" ${key}" if spec.foreach else ""),
        "deps": [*spec.inputs, *code_paths],
        "params": spec.params,
        "outs": spec.outputs,
        "metrics": [{path: {"cache": False}} for path in spec.metrics],
        "plots": [{path: {"cache": False, **plot}} for path, plot in spec.plots.items()],
    }
    stage = {key: value for key, value in fields.items() if value}
    return {"foreach": f"${{{spec.foreach}}}", "do": stage} if spec.foreach else stage


if __name__ == "__main__":
    write_text(DVC_FILE_PATH, render_repository_file(Params.load()))
