"""A reference to a registered version: `NAME`, `NAME@alias` or `NAME/version`."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

CANDIDATE, PRODUCTION = "candidate", "production"
BUNDLE_ARTIFACT_PATH = "artifacts/bundle"
"""The bundle's path within a logged model."""
LOCK_PREFIX = "_locked "
"""The prefix of a registered model that is a lock record."""


class Reference(NamedTuple):
    name: str
    alias: str | None = None
    version_number: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := re.fullmatch(r"([^@/]+)(?:@(.+)|/(\d{1,9}))", text):
            return cls(match[1], match[2], int(match[3]) if match[3] else None)
        return cls(text)

    @property
    def is_bare_name(self) -> bool:
        return self.alias is None and self.version_number is None

    def resolve_version(self, aliases: Mapping[str, int]) -> int | None:
        """A bare name resolves to `production`, or to `candidate` if that alias is unset."""
        if self.is_bare_name:
            return aliases.get(PRODUCTION, aliases.get(CANDIDATE))
        return aliases.get(self.alias) if self.alias else self.version_number
