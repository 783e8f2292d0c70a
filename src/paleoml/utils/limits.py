"""Refuse an input that exceeds a limit of docs/limits.md."""

from pathlib import Path

from paleoml.exceptions import LimitError


def check_limit(
    subject: Path | str, unit: str, count: int, max_count: int, error_hint: str = ". Split it."
) -> None:
    """Raise `LimitError` if `count` exceeds `max_count`. The message ends with `error_hint`."""
    if count > max_count:
        raise LimitError(f"{subject} has more than {max_count:,} {unit}, the limit{error_hint}")
