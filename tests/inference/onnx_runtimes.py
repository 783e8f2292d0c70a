"""Run a `model.onnx` in ONNX Runtime for Python and for Node.js."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

NODE_DIRECTORY = Path(__file__).parent / "node"


def run_in_python(path, inputs):
    return onnxruntime.InferenceSession(path).run(["probabilities"], inputs)[0]


def run_in_node(path, inputs):
    if not (NODE_DIRECTORY / "node_modules").is_dir():
        pytest.skip("needs onnxruntime-node: run `python tasks.py node`")
    tensors = {
        name: {
            "type": array.dtype.name,
            "shape": array.shape,
            "values": np.where(np.isnan(array), None, array).ravel().tolist(),
        }
        for name, array in inputs.items()
    }
    command = ["node", NODE_DIRECTORY / "predict.js", path]
    output = subprocess.check_output(command, input=json.dumps(tensors), text=True)
    sample_count = len(next(iter(inputs.values())))
    return np.array(json.loads(output), dtype=float).reshape(sample_count, -1)
