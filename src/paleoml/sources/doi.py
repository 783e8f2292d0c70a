"""Parse the forms in which users paste a data set's DOI."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote

DOI_LABEL = re.compile(r"\W*doi:?", re.IGNORECASE)
"""The first argument of an unquoted `DOI: 10.7910/...`."""
_DOI = re.compile(
    r"(?:doi\s*:?\s*)?(?:(?:https?://)?(?:dx\.|www\.)?doi\.org/)?(?:doi:)?"
    r"(?P<prefix>10\.\d+)/(?P<suffix>[^\s?#]*\w)/?(?:[?#]\S*)?",
    re.IGNORECASE,
)
_PAGE_URL = re.compile(
    r"(?P<scheme>https?://)?(?P<host>[^/\s]+)/[^?\s]*\?(?P<query>[^#\s]*)(?:#\S*)?", re.IGNORECASE
)


@dataclass(frozen=True)
class DatasetReference:
    prefix: str
    suffix: str
    server: str | None = None
    version: str | None = None

    @property
    def doi(self) -> str:
        return f"doi:{self.prefix}/{self.suffix}"


def parse_dataset_reference(text: str) -> DatasetReference | None:
    """Parse a DOI, a resolver's URL or a Dataverse page's URL; return None for other text."""
    text = re.sub(r"\A[^\w.]+|\W+\Z", "", text)  # enclosing quotes, brackets and punctuation
    server = version = None
    if (url := _PAGE_URL.fullmatch(text)) and "persistentId" in (query := parse_qs(url["query"])):
        text = query["persistentId"][0]
        server = (url["scheme"] or "https://") + url["host"]
        version = query["version"][0] if "version" in query else None
    if match := _DOI.fullmatch(unquote(text)):
        return DatasetReference(match["prefix"], match["suffix"].upper(), server, version)
    return None
