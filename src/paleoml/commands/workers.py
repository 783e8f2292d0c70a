"""The worker count of the commands that apply a model, rather than train one."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from paleoml.config.settings import Params, read_params_file
from paleoml.execution.parallel import use_workers
from paleoml.modalities.protocols import ModalitySpec


def use_local_workers(spec: ModalitySpec[Any], workers: int | None) -> AbstractContextManager[None]:
    """Return a context with `workers` processes or, if None, with the `workers` of `params.yaml`.

    Only that key of the file is checked, since it may be another project's.
    """
    workers = Params.parse({"workers": workers}).workers
    if spec.file_decoder is None:
        return nullcontext()
    if workers is None:
        workers = Params.parse({"workers": read_params_file().get("workers")}).workers
    return use_workers(workers)
