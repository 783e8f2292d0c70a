"""Translate NumPy code to ONNX by calling it with a `Tracer` instead of an array.

The exported graph and `predict` thus share one implementation. Only the part of NumPy's interface
that those functions use is supported; a call outside it raises TypeError.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from paleoml.utils.onnx_builder import ModelBuilder, declare_tensor, get_element_type

type Traced = Any
"""A `Tracer` that is passed to functions whose annotations require an array."""

_MAX_INDEX = 2**62


@dataclass(eq=False)
class Tracer(NDArrayOperatorsMixin):
    """A tensor of the graph under construction."""

    builder: ModelBuilder
    name: str
    example: Any
    """An array of this dtype and shape. Its values and variable axes' lengths are arbitrary."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    def astype(self, dtype: DTypeLike) -> Traced:
        with np.errstate(all="ignore"):
            return Tracer(self.builder, self._cast(self, dtype), self.example.astype(dtype))

    def reshape(self, *shape: int) -> Traced:
        """As in ONNX, a length of 0 keeps that axis, which may be variable."""
        lengths = [length or self.shape[axis] for axis, length in enumerate(shape)]
        return self._add_node("Reshape", [self.name, shape], self.example.reshape(lengths))

    def sum(self, axis: int | tuple[int, ...] | None = None, keepdims: bool = False) -> Traced:
        axes = np.arange(len(self.shape))[np.ravel(axis) if axis is not None else ...]
        example = self.example.sum(axis, keepdims=keepdims)
        inputs = [self._cast(self, example.dtype), axes]
        return self._add_node("ReduceSum", inputs, example, keepdims=keepdims)

    def clip(self: Traced, low: float, high: float = np.inf) -> Traced:
        return np.minimum(np.maximum(self, low), high)

    def get_length(self, axis: int) -> Traced:
        """Return the length of a variable axis, as a scalar."""
        shape = self._add_node("Shape", [self.name], np.array(self.shape))
        return shape[axis]

    def build_range(self) -> Traced:
        """Return `np.arange` of this scalar."""
        inputs = [0, self._cast(self, np.int64), 1]
        return self._add_node("Range", inputs, np.arange(int(self.example)))

    def apply_model(self, model: onnx.ModelProto, row_example: NDArray[Any]) -> Traced:
        """Return the output of `model`, with rows of the dtype and shape of `row_example`."""
        input_type = model.graph.input[0].type.tensor_type.elem_type
        input_name = self.builder.add_node("Cast", self.name, to=input_type)
        inputs = [self.builder.add_model(model, input_name)]
        example = np.stack([row_example] * self.shape[0])
        return self._add_node("Cast", inputs, example, to=get_element_type(example.dtype))

    def map_rows(self, function: Callable[[Traced], Traced]) -> Traced:
        """Apply `function` to each entry along the first axis, and stack the results."""
        with self.builder.open_subgraph() as body:
            row = self._create_tensor(self.example[0])
            result = function(row)
            _declare_interface(body, [row], [result])
        example = np.stack([result.example] * self.shape[0])
        return self._add_node("Scan", [self.name], example, body=body, num_scan_inputs=1)

    def __iter__(self) -> Iterator[Traced]:
        return (self[index] for index in range(self.shape[0]))

    def __bool__(self) -> bool:
        raise TypeError("A traced function cannot branch on the values of its input.")

    def __getitem__(self, key: Any) -> Traced:
        """At most one item of `key` may be an array."""
        items = key if isinstance(key, tuple) else (key,)
        example = self.example[tuple(map(_get_example, items))]
        add_node, name, axis = self.builder.add_node, self.name, 0
        for item in items:
            match item:
                case None:
                    name, axis = add_node("Unsqueeze", name, [axis]), axis + 1
                case slice():
                    step = item.step or 1
                    start, stop = (0, _MAX_INDEX) if step > 0 else (-1, -_MAX_INDEX)
                    start = start if item.start is None else item.start
                    stop = stop if item.stop is None else item.stop
                    name, axis = add_node("Slice", name, [start], [stop], [axis], [step]), axis + 1
                case _ if item is ...:
                    axis += len(self.shape) - sum(x is not None and x is not ... for x in items)
                case _:
                    is_mask = np.asarray(_get_example(item)).dtype == bool
                    indices = self._cast(np.flatnonzero(item) if is_mask else item, np.int64)
                    name = add_node("Gather", name, indices, axis=axis)
                    axis += np.ndim(_get_example(item))
        return Tracer(self.builder, name, np.asarray(example))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Traced:
        if method != "__call__" or not (ufunc in _OPERATORS or ufunc in _COMPOSITE_UFUNCS):
            return NotImplemented
        if "out" in options:
            (target,), result = options["out"], ufunc(*inputs)
            target.name = np.where(options.get("where", True), result, target).name
            return target
        if ufunc in _COMPOSITE_UFUNCS:
            return _COMPOSITE_UFUNCS[ufunc](*inputs)
        examples = list(map(_get_example, inputs))
        with np.errstate(all="ignore"):
            example = ufunc(*examples, **options)
        dtype = np.result_type(example, *examples)
        return self._add_node(_OPERATORS[ufunc], [self._cast(x, dtype) for x in inputs], example)

    def __array_function__(
        self, function: Any, types: Any, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Traced:
        if function is np.where:
            example = np.where(*map(_get_example, arguments))
            dtypes = (np.dtype(bool), example.dtype, example.dtype)
            inputs = list(map(self._cast, arguments, dtypes, strict=True))
            return self._add_node("Where", inputs, example)
        if function is np.concatenate:
            example = np.concatenate(list(map(_get_example, arguments[0])), **options)
            inputs = [self._cast(x, example.dtype) for x in arguments[0]]
            return self._add_node("Concat", inputs, example, axis=options.get("axis", 0))
        if function in _COMPOSITE_FUNCTIONS:
            return _COMPOSITE_FUNCTIONS[function](*arguments, **options)
        return NotImplemented

    def _add_node(
        self, op_type: str, inputs: Sequence[Any], example: Any, **attributes: Any
    ) -> Traced:
        name = self.builder.add_node(op_type, *inputs, **attributes)
        return Tracer(self.builder, name, np.asarray(example))

    def _create_tensor(self, example: Any) -> Tracer:
        """Return a tensor that no node produces yet."""
        return Tracer(self.builder, self.builder.create_name("tensor"), np.asarray(example))

    def _cast(self, value: Any, dtype: DTypeLike) -> str:
        if not isinstance(value, Tracer):
            return self.builder.add_constant(np.asarray(value, dtype))
        if value.example.dtype == dtype:
            return value.name
        return self.builder.add_node("Cast", value.name, to=get_element_type(dtype))


def trace_loop(
    step: Callable[..., tuple[Traced, Sequence[Traced]]], state: Sequence[Traced], max_count: int
) -> Sequence[Traced]:
    """Repeat `should_continue, state = step(*state)` up to `max_count` times; return the state."""
    builder, create_tensor = state[0].builder, state[0]._create_tensor
    with builder.open_subgraph() as body:
        previous_state = [create_tensor(x.example) for x in state]
        should_continue, next_state = step(*previous_state)
        inputs = [create_tensor(0), create_tensor(True), *previous_state]
        _declare_interface(body, inputs, [should_continue, *next_state])
    final_state = [create_tensor(x.example) for x in state]
    input_names, output_names = ([x.name for x in tensors] for tensors in (state, final_state))
    builder.add_named_node("Loop", [max_count, True, *input_names], output_names, body=body)
    return final_state


def _declare_interface(
    body: onnx.GraphProto, inputs: Sequence[Tracer], outputs: Sequence[Tracer]
) -> None:
    for declarations, tensors in ((body.input, inputs), (body.output, outputs)):
        declarations.extend(
            declare_tensor(x.name, x.example.dtype, None if x.shape else ()) for x in tensors
        )


def _get_example(value: Any) -> Any:
    if isinstance(value, Tracer):
        return value.example
    return np.asarray(value) if isinstance(value, list) else value


def _trace_arccos(x: Traced) -> Traced:
    """ONNX Runtime's `Acos` is float32 only, so solve for the half angle by Newton's method."""
    angle = target_sine = np.sqrt((1 - abs(x)) / 2)
    for _ in range(5):
        sine = np.sin(angle)
        angle = angle - (sine - target_sine) / np.sqrt(1 - sine * sine)
    return np.where(x < 0, np.pi - 2 * angle, 2 * angle)


def _trace_gradient(x: Traced, axis: Sequence[int]) -> Iterator[Traced]:
    for index in axis:
        leading_axes, positions = (slice(None),) * index, np.arange(x.shape[index])
        before, after = np.maximum(positions - 1, 0), np.minimum(positions + 1, positions[-1])
        spacing = (after - before).reshape(-1, *[1] * (len(x.shape) - index - 1))
        yield (x[*leading_axes, after] - x[*leading_axes, before]) / spacing


_OPERATORS: dict[np.ufunc, str] = {
    np.absolute: "Abs",
    np.add: "Add",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.divide: "Div",
    np.equal: "Equal",
    np.exp: "Exp",
    np.floor: "Floor",
    np.greater: "Greater",
    np.invert: "Not",
    np.isnan: "IsNaN",
    np.less: "Less",
    np.log: "Log",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.multiply: "Mul",
    np.negative: "Neg",
    np.power: "Pow",
    np.rint: "Round",
    np.sin: "Sin",
    np.sqrt: "Sqrt",
    np.subtract: "Sub",
}
_COMPOSITE_UFUNCS: dict[np.ufunc, Callable[..., Traced]] = {
    np.arccos: _trace_arccos,
    np.ceil: lambda x: -np.floor(-x),
    np.degrees: lambda x: x * (180 / np.pi),
    np.hypot: lambda x, y: np.sqrt(x * x + y * y),
    np.isfinite: lambda x: abs(x) < np.inf,
    np.sign: lambda x: np.where(x > 0, 1, np.where(x < 0, -1, x)),  # `Sign` is undefined for NaN
}
_COMPOSITE_FUNCTIONS: dict[Any, Callable[..., Traced]] = {
    np.append: lambda x, y: np.concatenate([x.reshape(-1), y.reshape(-1)]),
    np.gradient: _trace_gradient,
    np.hstack: lambda matrices: np.concatenate(matrices, axis=1),
    np.stack: lambda arrays: np.concatenate([x[None] for x in arrays]),
    np.vstack: np.concatenate,
}
