"""Parse VRML97 text into a graph of nodes. Number fields stay text until they are needed."""

import re
from dataclasses import dataclass

from paleoml.modalities.scan.formats.base import build_truncation_error
from paleoml.modalities.scan.formats.text import quote_token
from paleoml.utils.limits import check_limit

MAX_DEPTH = 100
EXTERNAL_PROTOTYPE = "EXTERNPROTO"

_STRING_OR_COMMENT = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|#[^\n]*', re.DOTALL)
_TOKEN = re.compile(
    rb"""[\s,]*+(
        (?:[-+.\d][^\s,\[\]{}"]*+[\s,]*+)++  # consecutive numbers
        | [\[\]{}"]
        | [^\s,\[\]{}"]++
        | \Z
    )""",
    re.VERBOSE,
)
_LITERAL_LIST = re.compile(rb"[\s,]*+((?:[-+.\d\"]|nan\b|inf\b)[^\[\]{}]*+)\]", re.IGNORECASE)
_LITERAL = re.compile(rb'[-+.\d"]|(?:TRUE|FALSE|true|false)\Z')


@dataclass(eq=False)
class Node:
    type_name: str
    literals: dict[str, bytes]
    """The text of number and boolean fields."""
    children: dict[str, list[Node]]
    """The values of node fields."""
    prototype_base: str | None = None
    """For a prototype's instance, the type of the first node in the prototype's body."""
    is_reused: bool = False

    def __post_init__(self) -> None:
        heights = (child.height for nodes in self.children.values() for child in nodes)
        self.height: int = 1 + max(heights, default=0)
        _check_depth(self.height)


def parse_scene(text: bytes) -> Node:
    """Return a Group of the top-level nodes. USE shares a node, so the graph is acyclic."""
    # No string affects geometry, so each is reduced to one quotation mark.
    text = _STRING_OR_COMMENT.sub(lambda match: b" " if match[0][:1] == b"#" else b' " ', text)
    return Node("Group", {}, {"children": _Parser(text).parse_nodes(terminator=b"", depth=0)})


def _check_depth(depth: int) -> None:
    check_limit("it", "levels of nested nodes", depth, MAX_DEPTH, error_hint="")


class _Parser:
    def __init__(self, text: bytes) -> None:
        self._text = text
        self._offset = 0
        self._definitions: dict[bytes, Node] = {}
        self._prototype_bases: dict[bytes, str] = {}

    def parse_nodes(self, terminator: bytes, depth: int) -> list[Node]:
        nodes = []
        while (token := self._read_token(allow_end=not terminator)) != terminator:
            if not self._skip_declaration(token):
                nodes += self._parse_node(token, depth)
        return nodes

    def _parse_node(self, token: bytes, depth: int) -> list[Node]:
        """Return the node that starts with `token`, or no node for NULL."""
        _check_depth(depth)
        if token == b"NULL":
            return []
        if token == b"USE":
            name = self._read_token()
            if name not in self._definitions:
                raise ValueError(f"USE {quote_token(name)} follows no complete DEF of that name")
            self._definitions[name].is_reused = True
            return [self._definitions[name]]
        if token != b"DEF":
            return [self._parse_node_body(token, depth)]
        name = self._read_token()
        self._definitions[name] = self._parse_node_body(self._read_token(), depth)
        return [self._definitions[name]]

    def _parse_node_body(self, type_name: bytes, depth: int) -> Node:
        self._expect_token(b"{", after=type_name)
        literals, children = {}, {}
        while (token := self._read_token()) != b"}":
            if self._skip_declaration(token):
                continue
            if token == b"field":  # a Script's field: its type precedes its name and value
                self._read_token()
                token = self._read_token()
            if not token[:1].isalpha() and token[:1] != b"_":
                raise ValueError(f"expected a field name, got {quote_token(token)}")
            name, value = token.decode("latin-1"), self._read_token()
            if value == b"[" and (match := _LITERAL_LIST.match(self._text, self._offset)):
                literals[name], self._offset = match[1], match.end()
            elif value == b"[":
                children[name] = self.parse_nodes(b"]", depth + 1)
            elif _LITERAL.match(value):
                literals[name] = value
            else:
                children[name] = self._parse_node(value, depth + 1)
        base = self._prototype_bases.get(type_name)
        return Node(type_name.decode("latin-1"), literals, children, base)

    def _skip_declaration(self, keyword: bytes) -> bool:
        """Skip the declaration that starts with `keyword`; return False if none does."""
        if keyword in (b"ROUTE", b"eventIn", b"eventOut"):
            for _ in range(3 if keyword == b"ROUTE" else 2):
                self._read_token()
        elif keyword in (b"PROTO", b"EXTERNPROTO"):
            name = self._read_token()
            self._expect_token(b"[", after=name)
            self._skip_block(b"[", b"]")
            self._prototype_bases[name] = self._skip_prototype_body(keyword)
        else:
            return False
        return True

    def _skip_prototype_body(self, keyword: bytes) -> str:
        """Return the prototype's base type."""
        if keyword == b"EXTERNPROTO":
            if self._read_token() == b"[":
                self._skip_block(b"[", b"]")
            return EXTERNAL_PROTOTYPE
        self._expect_token(b"{", after=b"]")
        body_offset = self._offset
        if (base := self._read_token()) == b"DEF":
            self._read_token()
            base = self._read_token()
        self._offset = body_offset
        self._skip_block(b"{", b"}")
        return self._prototype_bases.get(base, base.decode("latin-1"))

    def _skip_block(self, opening: bytes, closing: bytes) -> None:
        depth = 1
        while depth:
            token = self._read_token()
            depth += (token == opening) - (token == closing)

    def _expect_token(self, expected: bytes, after: bytes) -> None:
        if (token := self._read_token()) != expected:
            if self._text.find(b"}", self._offset - 1) < 0:
                raise build_truncation_error("it ends inside a node")
            raise ValueError(
                f"expected {quote_token(expected)} after {quote_token(after)}, "
                f"got {quote_token(token)}"
            )

    def _read_token(self, allow_end: bool = False) -> bytes:
        match = _TOKEN.match(self._text, self._offset)
        assert match  # its alternatives cover every character, and the end
        if not match[1] and not allow_end:
            raise build_truncation_error("it ends inside a node")
        self._offset = match.end()
        return match[1]
