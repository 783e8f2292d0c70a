"""`paleoml register` after a run was deleted in MLflow."""

import shutil

from mlflow.entities import ViewType

from paleoml.tracking import store
from tests.training_runs import list_runs


def test_register_restores_a_deleted_run_or_logs_it_again(trained_workspace, cli):
    shutil.copytree(trained_workspace, ".", dirs_exist_ok=True)
    with store.connect() as backend:
        client = backend.client
        (run,), trials = list_runs("model", "teeth"), list_runs("trial", "teeth")
        run_id, experiment_id = run.info.run_id, run.info.experiment_id
        for deleted_run in (run, *trials):
            client.delete_run(deleted_run.info.run_id)
        assert cli("register").exit_code == 0
        assert client.search_runs([experiment_id], run_view_type=ViewType.DELETED_ONLY) == []
        assert client.get_run(run_id).data.tags == run.data.tags

        client.delete_experiment(experiment_id)
        assert cli("register").exit_code == 0
        assert len(list_runs("trial", "teeth")) == len(trials)

        client.delete_run(run_id)
        client._tracking_client.store._hard_delete_run(run_id)  # what `mlflow gc` calls
        assert cli("register").exit_code == 0
        (new_run,) = list_runs("model", "teeth")
        candidate = client.get_model_version_by_alias("teeth", "candidate")
        assert (candidate.version, candidate.run_id) == (2, new_run.info.run_id)
        assert client.list_artifacts(candidate.run_id, "report")
