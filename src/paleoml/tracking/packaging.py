"""Write a bundle as an MLflow model, with a signature, an input example and an ONNX flavor.

The files are those of `mlflow.pyfunc.save_model`, which takes seconds with its imports. The format
is public, and `tests/tracking/test_logged_model.py` compares the two.
"""

import json
import shutil
from datetime import UTC, datetime
from importlib.metadata import distributions, version
from pathlib import Path
from platform import python_version
from uuid import uuid4

from ruamel.yaml import YAML

from paleoml.inference.bundle import Bundle
from paleoml.inference.predictions import COLUMN_TYPES
from paleoml.inference.priors import AGE_COLUMN
from paleoml.inference.result_tables import CONFLICT_COLUMN, SHAPE_COLUMNS
from paleoml.tracking.migrations import WRAPPER_PATH
from paleoml.tracking.onnx_flavor import write_onnx_flavor
from paleoml.tracking.references import BUNDLE_ARTIFACT_PATH

# The model includes a copy of paleoml, so only these distributions must be installed.
_REQUIREMENTS = (
    "mlflow",
    "numpy",
    "onnxruntime",
    "pandas",
    "pydantic",
    "python-calamine",
    "scipy",
    "tqdm",
)
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_OPTION_COLUMNS = ("group", "site", AGE_COLUMN)
"""Optional inputs for `params` to name."""
_DEFAULT_PARAMS = {
    "keep": [],
    "classes": [],
    "priors": "",
    "group": "",
    "by": "",
    "assemblage": False,
}
"""The fields of `IdentifyOptions`. `priors` is the text of a CSV file."""


def save_model(bundle_directory: Path, output_directory: Path) -> Path:
    """Write the model into `output_directory`, which is empty or missing, and return that path."""
    bundle = Bundle(bundle_directory)
    shutil.copytree(
        _PACKAGE_DIRECTORY,
        output_directory / "code" / _PACKAGE_DIRECTORY.name,
        ignore=shutil.ignore_patterns("__pycache__"),
        copy_function=shutil.copyfile,
    )
    WRAPPER_PATH.copy_into(output_directory)
    (bundle_copy := output_directory / BUNDLE_ARTIFACT_PATH).parent.mkdir()
    bundle_directory.copy(bundle_copy)
    pyfunc_flavor = {
        "loader_module": "mlflow.pyfunc.loaders.code_model",
        "model_code_path": WRAPPER_PATH.name,
        "code": "code",
        "artifacts": {"bundle": {"path": BUNDLE_ARTIFACT_PATH, "uri": BUNDLE_ARTIFACT_PATH}},
        "env": _write_environment(output_directory, bundle),
        "python_version": python_version(),
        "cloudpickle_version": version("cloudpickle"),
        "streamable": False,
    }
    manifest = {
        "flavors": {"python_function": pyfunc_flavor} | write_onnx_flavor(output_directory, bundle),
        "signature": _build_signature(bundle),
        "saved_input_example_info": _write_input_example(output_directory, bundle),
        "is_signature_from_type_hint": False,
        "type_hint_from_example": False,
        "mlflow_version": version("mlflow"),
        "model_uuid": uuid4().hex,
        "model_size_bytes": sum(path.stat().st_size for path in bundle_copy.iterdir()),
        "utc_time_created": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}",
    }
    _write_yaml(output_directory / "MLmodel", manifest)
    return output_directory


def build_column_spec(type_name: str, name: str, is_required: bool = True) -> dict[str, object]:
    """Return the serialized form of MLflow's `ColSpec`."""
    return {"type": type_name, "name": name, "required": is_required}


def _write_environment(directory: Path, bundle: Bundle) -> dict[str, str]:
    """Return the file names by environment manager."""
    libraries = sorted({*_REQUIREMENTS, *bundle.modality.spec.requirements})
    requirements = [f"{name}=={version(name)}" for name in libraries]
    (directory / "requirements.txt").write_text("\n".join(requirements), "utf-8")
    conda_environment = {
        "name": "paleoml",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python_version()}", "pip", {"pip": requirements}],
    }
    _write_yaml(directory / "conda.yaml", conda_environment)
    virtual_environment = {
        "python": python_version(),
        "build_dependencies": [
            next((f"{name}=={installed.version}" for installed in distributions(name=name)), name)
            for name in ("pip", "setuptools", "wheel")
        ],
        "dependencies": ["-r requirements.txt"],
    }
    _write_yaml(directory / "python_env.yaml", virtual_environment)
    return {"conda": "conda.yaml", "virtualenv": "python_env.yaml"}


def _write_input_example(directory: Path, bundle: Bundle) -> dict[str, str]:
    """Return the manifest's description of the example."""
    row = bundle.modality.input_schema.example_row
    frame = {"columns": list(row), "data": [list(row.values())]}
    example_path = directory / "input_example.json"
    request_path = directory / "serving_input_example.json"
    example_path.write_text(json.dumps(frame), "utf-8")
    request_path.write_text(json.dumps({"dataframe_split": frame}, indent=2), "utf-8")
    return {
        "type": "dataframe",
        "pandas_orient": "split",
        "artifact_path": example_path.name,
        "serving_input_path": request_path.name,
    }


def _write_yaml(path: Path, content: object) -> None:
    yaml = YAML(typ="safe")
    yaml.default_flow_style = False
    yaml.dump(content, path)


def _build_signature(bundle: Bundle) -> dict[str, str]:
    card = bundle.card
    # MLflow drops every column that the signature lacks.
    columns = bundle.modality.input_schema.columns
    columns = {
        **columns,
        **dict.fromkeys([*card.context_columns, *_OPTION_COLUMNS], False),
        **columns,
    }
    # `any`, since a measurement column may hold integers, or text such as `>77.3`.
    inputs = [build_column_spec("any", name, required) for name, required in columns.items()]
    column_types = dict(COLUMN_TYPES)
    if card.context:
        column_types |= {name: COLUMN_TYPES[source] for name, source in SHAPE_COLUMNS.items()}
        column_types[CONFLICT_COLUMN] = str
    column_types |= {f"p_{name}": float for name in card.classes}
    outputs = [
        build_column_spec("string" if column_type is str else "double", name)
        for name, column_type in column_types.items()
    ]
    params = [
        {
            "name": name,
            "default": default,
            "shape": [-1] if isinstance(default, list) else None,
            "type": "boolean" if default is False else "string",
        }
        for name, default in _DEFAULT_PARAMS.items()
    ]
    schemas = {"inputs": inputs, "outputs": outputs, "params": params}
    return {name: json.dumps(schema) for name, schema in schemas.items()}
