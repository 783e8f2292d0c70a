"""The product of a sparse vector and a dense matrix, as a Numba intrinsic.

A plain Numba loop loads and stores the sums for every term, after checking its arrays for overlap.
This one keeps them in vector registers, and is several times faster on rows of about 100 values.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_VECTOR_SIZES = (64, 32, 8, 3, 1)
"""A row is covered greedily. LLVM splits each vector into the registers that the processor has."""


@intrinsic
def add_sparse_product(
    _: Any, target: Any, source: Any, terms: Any, length: Any
) -> tuple[Any, Any]:
    """Add `factors[j] * source[offset + starts[j] :][:length]` to `target[index:][:length]`.

    `target` is (array, index), `source` is (array, offset), and `terms` is (starts, factors, first,
    stop), with j in `range(first, stop)`. Arrays are contiguous and indexed as if flat; `starts`
    and all scalars have 64 bits, and the other arrays are float32. No bounds are checked.
    """
    return types.void(target, source, terms, length), _generate_code


def _generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    target, index, source, offset, starts, factors, first, stop = (
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kinds, values in zip(signature.args[:3], arguments, strict=False)
        for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values), strict=True)
    )
    length = arguments[3]
    position = length.type(0)
    for size in _VECTOR_SIZES:
        vector, step = ir.VectorType(ir.FloatType(), size), length.type(size)
        end = builder.sub(length, builder.urem(builder.sub(length, position), step))
        total = cgutils.alloca_once(builder, vector)
        with cgutils.for_range_slice(builder, position, end, step) as (column, _):
            sums = _get_pointer(builder, target, builder.add(index, column), vector)
            columns = builder.gep(source, [builder.add(offset, column)])
            builder.store(builder.load(sums, align=4), total)
            with cgutils.for_range(builder, stop, first) as loop:
                start, factor = (
                    builder.load(builder.gep(a, [loop.index])) for a in (starts, factors)
                )
                row = builder.load(_get_pointer(builder, columns, start, vector), align=4)
                term = builder.fmul(
                    _broadcast_scalar(builder, factor, vector), row, flags=["contract"]
                )
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
            builder.store(builder.load(total), sums, align=4)
        position = end


def _get_pointer(builder: Any, data: Any, index: Any, vector: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _broadcast_scalar(builder: Any, scalar: Any, vector: Any) -> Any:
    single = builder.insert_element(vector(None), scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(
        single, single, ir.VectorType(cgutils.int32_t, vector.count)(None)
    )
