"""Read text and binary PLY files."""

import re
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paleoml.data.sample_file import SampleFile
from paleoml.exceptions import InputError
from paleoml.modalities.scan.formats.base import (
    ParsedMesh,
    build_truncation_error,
    check_face_count,
)
from paleoml.modalities.scan.formats.polygons import (
    expand_ranges,
    split_at_terminators,
    triangulate_polygons,
)
from paleoml.modalities.scan.formats.text import (
    NumberRows,
    normalize_text,
    parse_numbers,
    quote_token,
)
from paleoml.utils.arrays import FloatArray, IntArray

_TYPE_CODES = {
    name: code
    for code, names in {
        "b": "char int8",
        "B": "uchar uint8",
        "h": "short int16",
        "H": "ushort uint16",
        "i": "int int32",
        "I": "uint uint32",
        "q": "int64",
        "Q": "uint64",
        "e": "float16",
        "f": "float float32",
        "d": "double float64",
    }.items()
    for name in names.split()
}
"""Type codes that `struct` and NumPy share."""
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    name: str
    value_type: str
    length_type: str | None
    """None for a scalar property."""


class _Element(NamedTuple):
    name: str
    record_count: int
    properties: list[_Property]


def read_ply(file: SampleFile) -> ParsedMesh:
    content = file.read_bytes()
    header_end = re.search(rb"[\r\n]\s{0,80}end_header[ \t]*(\r\n|\n|\r|\Z)", content)
    if not header_end:
        raise ValueError("expected a header that ends with 'end_header'")
    encoding, elements = _parse_header(normalize_text(content[: header_end.start()]))
    body = content[header_end.end() :]
    if encoding == "ascii":  # converted to a binary body in which every value is a double
        body = parse_numbers(normalize_text(body)).tobytes()

    data, offset = {}, 0
    for element in elements:
        data[element.name], offset = _read_element(body, offset, element, encoding)
    if body[offset:].strip(b"" if encoding == "ascii" else b"\0 \r\n"):
        raise InputError("it holds more values than its header declares")

    vertices = _get_vertices(elements, data.get("vertex", {}))
    indices, lengths = _get_indices(data.get("face", {}))
    strips = _unpack_strips(*_get_indices(data.get("tristrips", {})))
    indices = np.concatenate([indices, strips.ravel()])
    lengths = np.concatenate([lengths, np.full(len(strips), 3)])
    return ParsedMesh(triangulate_polygons(vertices, indices, lengths))


def _parse_header(header: bytes) -> tuple[str, list[_Element]]:
    """Return the encoding, and the elements that have data."""
    encoding, elements = None, list[_Element]()
    for line in header.split(b"\n"):
        match line.decode("latin-1").lower().split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                check_face_count(int(count) if name == "face" else 0)
                elements.append(_Element(name, int(count), []))
            case ["property", "list", length_type, value_type, name] if (
                elements and {length_type, value_type} <= _TYPE_CODES.keys()
            ):
                codes = _TYPE_CODES[value_type], _TYPE_CODES[length_type]
                elements[-1].properties.append(_Property(name, *codes))
            case ["property", value_type, name, *_] if elements and value_type in _TYPE_CODES:
                elements[-1].properties.append(_Property(name, _TYPE_CODES[value_type], None))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"unsupported header line {quote_token(line)}")
    if encoding is None:
        raise ValueError("expected a 'format' line in the header")
    return encoding, [
        element for element in elements if element.record_count and element.properties
    ]


def _read_element(
    body: bytes, offset: int, element: _Element, encoding: str
) -> tuple[dict[str, NumberRows], int]:
    """Return each property's values, and the offset at which `element` ends."""
    order = _BYTE_ORDERS[encoding]
    properties = [
        _Property(
            name,
            order + ("d" if encoding == "ascii" else value_type),
            length_type and order + ("d" if encoding == "ascii" else length_type),
        )
        for name, value_type, length_type in element.properties
    ]
    element = element._replace(properties=properties)
    return _read_uniform_records(body, offset, element) or _read_ragged_records(
        body, offset, element
    )


def _read_uniform_records(
    body: bytes, offset: int, element: _Element
) -> tuple[dict[str, NumberRows], int] | None:
    """Read by strides, or return None unless all records have the first one's list lengths."""
    starts, lengths, first_end = _scan_records(body, offset, element, record_count=1)
    stride, count = first_end - offset, element.record_count
    if offset + stride * count > len(body):
        return None
    data = {}
    for item, start, length in zip(element.properties, starts[0], lengths[0], strict=True):
        if item.length_type:
            length_offset = start - struct.calcsize(item.length_type)
            if (np.ndarray(count, item.length_type, body, length_offset, [stride]) != length).any():
                return None
        strides = stride, struct.calcsize(item.value_type)
        values: NDArray[Any] = np.ndarray((count, length), item.value_type, body, start, strides)
        data[item.name] = NumberRows(values.reshape(-1), np.broadcast_to(length, count))
    return data, offset + stride * count


def _read_ragged_records(
    body: bytes, offset: int, element: _Element
) -> tuple[dict[str, NumberRows], int]:
    starts, lengths, end = _scan_records(body, offset, element, element.record_count)
    data = {}
    for index, item in enumerate(element.properties):
        size = struct.calcsize(item.value_type)
        value_at_offset: NDArray[Any] = np.ndarray(
            len(body) - size + 1, item.value_type, body, 0, [1]
        )
        offsets = expand_ranges(starts[:, index], lengths[:, index], size)
        data[item.name] = NumberRows(value_at_offset[offsets], lengths[:, index])
    return data, end


def _scan_records(
    body: bytes, offset: int, element: _Element, record_count: int
) -> tuple[IntArray, IntArray, int]:
    """Return byte offsets and value counts, shaped (records, properties), and the end offset."""
    truncation_error = build_truncation_error(
        f"it has fewer than the {element.record_count:,} {element.name!r} records in its header"
    )
    layout = [
        (
            struct.calcsize(item.value_type),
            struct.Struct(item.length_type) if item.length_type else None,
        )
        for item in element.properties
    ]
    min_record_size = sum(prefix.size if prefix else size for size, prefix in layout)
    if offset + record_count * min_record_size > len(body):
        raise truncation_error
    starts, lengths = [], []
    for _ in range(record_count):
        for value_size, prefix in layout:
            length = 1
            if prefix:
                if offset + prefix.size > len(body):
                    raise truncation_error
                (length,) = prefix.unpack_from(body, offset)
                if length < 0 or length % 1:
                    raise InputError(
                        f"its {element.name!r} records do not match its header: "
                        f"expected a list length, got {length}"
                    )
                offset, length = offset + prefix.size, int(length)
            starts.append(offset)
            lengths.append(length)
            offset += length * value_size
    if offset > len(body):
        raise truncation_error
    return np.reshape(starts, (record_count, -1)), np.reshape(lengths, (record_count, -1)), offset


def _get_vertices(elements: list[_Element], data: dict[str, NumberRows]) -> FloatArray:
    if not data:
        return np.empty((0, 3))
    if not data.keys() >= set("xyz"):
        raise ValueError(f"expected vertex properties x, y and z, got {', '.join(data)}")
    types = {p.name: p.value_type for e in elements if e.name == "vertex" for p in e.properties}
    # Rounding text to the declared precision makes it equal to the same mesh in binary.
    columns = [data[axis].values.astype("f" if types[axis] == "f" else "d") for axis in "xyz"]
    return np.stack(columns, axis=1, dtype=float)


def _get_indices(data: dict[str, NumberRows]) -> NumberRows:
    if not data:
        return NumberRows(np.empty(0, np.int64), np.empty(0, np.int64))
    names = [name for name in data if name in ("vertex_indices", "vertex_index")] or list(data)
    if len(names) != 1:
        raise ValueError(f"expected a face property vertex_indices, got {', '.join(data)}")
    return data[names[0]]


def _unpack_strips(indices: NDArray[Any], record_lengths: IntArray) -> NDArray[Any]:
    """Return the triangles of strips, each of which ends with -1 or with its record."""
    terminated = np.insert(
        indices.astype(np.result_type(indices, np.int8)), record_lengths.cumsum(), -1
    )
    indices, lengths = split_at_terminators(terminated)
    starts, triangle_counts = lengths.cumsum() - lengths, np.maximum(lengths - 2, 0)
    first = expand_ranges(starts, triangle_counts)
    is_odd = (first - starts.repeat(triangle_counts)) % 2
    triangles = indices[np.column_stack([first + is_odd, first + 1 - is_odd, first + 2])]
    # Triangles with a repeated vertex only connect strips.
    return triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
