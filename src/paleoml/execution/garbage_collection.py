"""Tune the garbage collector in the processes that paleoml starts, never in a user's program."""

import atexit
import gc
from functools import cache

_YOUNG_GENERATION_THRESHOLD = 50_000


@cache
def reduce_garbage_collection() -> None:
    """Importing MLflow and the training libraries creates millions of objects that stay alive.

    Scanning those repeatedly, and once more at exit, takes about a quarter of a short command.
    """
    gc.set_threshold(_YOUNG_GENERATION_THRESHOLD)
    atexit.register(gc.freeze)
