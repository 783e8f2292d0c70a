"""Format lists and counts for messages."""

from collections.abc import Iterable


def format_list(items: Iterable[object], max_count: int = 8) -> str:
    """The first few items for a message: `a, b, c and 4 more`."""
    texts = [str(item) for item in items]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def format_count(count: int, noun: str) -> str:
    """A count with its noun: `1 row`, `2 classes`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
