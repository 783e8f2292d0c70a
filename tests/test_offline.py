import json
import os
import subprocess
import sys

from tests import offline
from tests.servers import http


def test_audit_hook_records_a_name_lookup(tmp_path):
    """The script only raises the audit event; it performs no lookup."""
    script = "import sys; sys.audit('socket.gethostbyname', 'elsewhere.invalid')"
    subprocess.run(
        [sys.executable, "-c", script], env=offline.build_environment(tmp_path), capture_output=True
    )
    assert offline.read_connection_attempts(tmp_path) == [
        "socket.gethostbyname elsewhere.invalid -c"
    ]


def test_import_disables_telemetry_but_overwrites_no_variable():
    def read_environment_after_import(variables):
        script = "import json, os, paleoml; print(json.dumps(dict(os.environ)))"
        return json.loads(subprocess.check_output([sys.executable, "-c", script], env=variables))

    defaults = {
        "DVC_NO_ANALYTICS": "1",
        "GX_ANALYTICS_ENABLED": "false",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    variables = {name: value for name, value in os.environ.items() if name not in defaults}
    assert read_environment_after_import(variables).items() >= defaults.items()
    variables |= dict.fromkeys(defaults, "set by the user")
    assert read_environment_after_import(variables).items() >= variables.items()


def test_demo_train_predict_and_serve_connect_only_to_loopback(demo, server, tmp_path):
    """The fixtures ran the demo and the server under the same audit hook."""
    for command in (
        ["train", demo / "synthetic-teeth.csv", "--name", "m", "--trials", "1"],
        ["predict", "m", demo / "synthetic-finds.csv"],
    ):
        subprocess.run(["paleoml", *command], env=offline.build_environment(tmp_path), check=True)
    with (demo / "synthetic-mark-finds/cut/1.png").open("rb") as file:
        assert http.post(f"{server}/models/synthetic-marks/predict", files={"files": file}).ok
    assert (
        offline.read_connection_attempts(tmp_path)
        == offline.read_connection_attempts(demo.parents[1])
        == []
    )
