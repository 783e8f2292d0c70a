"""Read a Parquet file."""

from pathlib import Path

from paleoml.exceptions import InputError
from paleoml.tabular.layout import MAX_BYTES, check_table_shape
from paleoml.tabular.raw_table import RawTable
from paleoml.utils.limits import check_limit


def read_parquet(path: Path) -> RawTable:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_table_shape(path, file.metadata.num_rows, file.metadata.num_columns)
            row_groups = map(file.metadata.row_group, range(file.num_row_groups))
            byte_count = sum(row_group.total_byte_size for row_group in row_groups)
            check_limit(path, "bytes unpacked", byte_count, MAX_BYTES)
            frame = file.read().to_pandas(integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} is not a valid Parquet file ({error}). Save it again.") from None
    if frame.empty:
        raise InputError(f"{path} has no rows.")
    return RawTable.from_frame(frame, path.as_posix())
