"""Tables that hold objects or packets in their cells, as JSON does, made flat."""

import polars as pl

from himae.readers.channels import find_channel
from himae.readers.names import has, names_other_sensor, names_ppg, names_time
from himae.readers.tables.table import Table
from himae.signal.clock import check_length

_DEEPEST = 6
_MOST_CHANNELS = 4


def flattened(table: Table, wanted: str | None) -> Table:
    """Give each field its own column, and each sample its own row, unless the PPG already has both."""
    names = table.layout.names
    plain = [name for name, cells in zip(names, table.head, strict=True) if not cells.dtype.is_nested()]
    if len(plain) == len(names):
        return table
    has_wanted = wanted is not None and find_channel(plain, wanted) is not None
    if has_wanted or (any(map(names_ppg, plain)) and len(table.head[0]) > 1):
        return table

    types = {i: cells.dtype for i, cells in enumerate(table.head)}
    batches = [
        pl.DataFrame([cells.alias(f"{i}:{names[i]}") for i, cells in enumerate(batch)])
        for batch in table.batches(types)
    ]
    frame = pl.concat(batches) if batches else pl.DataFrame()
    for _ in range(_DEEPEST):
        frame = _exploded(_unnested(frame), wanted)
    columns = [cells.alias(_name(cells.name)) for cells in frame if not cells.dtype.is_nested()]
    return Table.of(table.kind, columns)


def _name(numbered: str) -> str:
    """Drop the number that keeps names apart while they are in a frame."""
    return numbered.partition(":")[2]


def _unnested(frame: pl.DataFrame) -> pl.DataFrame:
    columns: list[pl.Series] = []
    is_timed = any(map(names_time, frame.columns))
    for cells in frame:
        if _is_short_rows(cells) and (has(cells.name, "channels?") or not is_timed):  # else they are packets
            width = len(cells[0])
            columns += [cells.list.get(i).alias(f"{cells.name} {i + 1}") for i in range(width)]
        elif cells.dtype == pl.Struct:
            columns += [field.alias(f"{cells.name}/{field.name}") for field in cells.struct.unnest()]
        else:
            columns.append(cells.arr.to_list() if cells.dtype == pl.Array else cells)
    return pl.DataFrame({cells.name: cells for cells in columns})


def _is_short_rows(cells: pl.Series) -> bool:
    """Say whether each cell could be one sample of a few channels, as Polar's channelSamples is."""
    if cells.dtype != pl.List or len(cells) < 2 or cells.has_nulls():
        return False
    lengths = cells.list.len().unique()
    return len(lengths) == 1 and 0 < lengths[0] <= _MOST_CHANNELS


def _exploded(frame: pl.DataFrame, wanted: str | None) -> pl.DataFrame:
    """Spread the likeliest list over rows, with those of its length. Lists of other lengths are dropped."""
    lists = [cells for cells in frame if cells.dtype == pl.List]
    if not lists:
        return frame
    names = [_name(cells.name) for cells in lists]
    found = None if wanted is None else find_channel(names, wanted)
    lengths = [cells.list.len().fill_null(0) for cells in lists]

    def promise(i: int) -> tuple[bool, bool, bool, float]:
        is_other = names_other_sensor(names[i]) or names_time(names[i])
        return i == found, names_ppg(names[i]), not is_other, float(lengths[i].sum())

    leading = lengths[max(range(len(lists)), key=promise)]
    check_length(float(leading.sum()))
    alike = [cells.name for cells, length in zip(lists, lengths, strict=True) if (length == leading).all()]
    others = [cells.name for cells in lists if cells.name not in alike]
    kept = [name for name in frame.columns if name not in others]
    return frame[kept].filter(leading > 0).explode(pl.selectors.by_name(alike), empty_as_null=False)
