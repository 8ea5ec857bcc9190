"""A column of timestamps in any notation, as seconds since its first."""

import re
from datetime import datetime
from itertools import product

import numpy as np
import polars as pl

from himae.errors import InputError
from himae.readers.options import agrees
from himae.readers.tables.cells import numbers, stripped
from himae.readers.timing import typical_step
from himae.signal.recording import MAX_RATE, MIN_RATE, Floats

_DAY = 86400.0
_UNITS = (1.0, 1e-3, 1e-6, 1e-9, _DAY)
_EPOCHS = {  # unit: the values that it takes between 2005 and 2040
    **{unit: (1.1e9 / unit, 2.2e9 / unit) for unit in (1.0, 1e-3, 1e-6, 1e-9)},
    1e-7: (6.32e17, 6.44e17),  # .NET ticks
}
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y"),
)
_CLOCKS = ("%H:%M:%S%.f", "%H:%M:%S%.f%#z", "%H:%M:%S%.f %#z", "%H:%M:%S%.f UTC", "%I:%M:%S%.f %p", "%H:%M")
_FORMATS = [date + join + clock for clock, date, join in product(_CLOCKS, _DATES, " T")]
_ELAPSED = r"^(?:(?<d>\d+) days?,? )?(?:(?<h>\d+):)?(?<m>\d+):(?<s>\d\d(?:\.\d+)?) ?(?<half>[AP]M)?$"
_ODD_FRACTION = r"(:\d\d:\d\d)[,:](\d)"
_AT_ONCE = 1 << 20


def is_clock_text(cells: pl.Series) -> bool:
    """Whether a column holds dates with times, or times of day."""
    if cells.dtype == pl.String:
        return 2 * cells.str.contains(r"\d:\d\d").sum() > cells.count()
    return cells.dtype.is_temporal() and cells.dtype != pl.Date


class Stamps:
    """Reads the batches of one column as offsets from its first stamp; NaN where a cell holds none."""

    def __init__(self, head: pl.Series, unit: float | None) -> None:
        self._textual = is_clock_text(head)
        self._unit = 1.0 if self._textual else unit
        self._origin: int | float | None = None
        self._whole = True
        self._first = ""
        self._formats: list[str] = []
        if self._textual and head.dtype == pl.String:
            self._first = _tidied(head.filter(head.str.contains(r"\d:\d\d")).head(1))[0]
            if not re.match(_ELAPSED.replace("?<", "?P<"), self._first):
                self._formats = _formats_of(self._first)

    def offsets(self, cells: pl.Series) -> Floats:
        if self._formats:
            return self._since_first(_tidied(cells))
        if cells.dtype.is_temporal():
            nanoseconds = {"ms": 10**6, "us": 1000}.get(getattr(cells.dtype, "time_unit", "ns"), 1)
            return self._relative(cells.to_physical()) * (nanoseconds / 1e9)
        return self._relative(_elapsed(_tidied(cells)) if self._textual else numbers(cells))

    def to_seconds(self, offsets: Floats, name: str, rate: float | None) -> None:
        """Turns all the offsets, with no NaN left, into seconds in place."""
        if self._textual and not self._formats:
            _unwrap(offsets, 3600.0 if self._first.count(":") == 1 else _DAY, 0.5)
        elif (
            self._whole
            and not self._textual
            and self._origin is not None
            and offsets.argmax() < len(offsets) - 1
        ):
            _unwrap(offsets, 2.0 ** int(offsets.max() + self._origin).bit_length(), 0.98)
        unit = self._unit or _infer_unit(typical_step(offsets[: 1 << 15]), self._origin or 0, name, rate)
        offsets *= unit
        if not self._whole or unit < 1e-6:  # drops the noise of floating point, so that all units agree
            np.round(offsets, 6, out=offsets)

    def _relative(self, values: pl.Series) -> Floats:
        """The origin is taken off while the stamps are still integers, as floats would blur nanoseconds."""
        if values.dtype.is_float():
            self._whole = False
        if self._origin is None:
            self._origin = next(iter(values.filter(values.is_finite()).head(1)), None)
        return (values - (self._origin or 0)).cast(pl.Float64).to_numpy()

    def _since_first(self, cells: pl.Series) -> Floats:
        """Where 01/02 has two readings, the right one keeps the recording short."""

        def parse(cells: pl.Series, form: str) -> Floats:
            moments = pl.concat([pl.Series([self._first]), cells.alias("")])
            moments = moments.str.to_datetime(form, time_unit="us", strict=False, cache=False).to_physical()
            return (moments[1:] - moments[0]).cast(pl.Float64).to_numpy() / 1e6

        probe = pl.concat([cells.gather_every(max(1, len(cells) // 16)), cells.tail(16)])
        forms = self._formats
        if len(forms) > 1:
            forms = sorted(forms, key=lambda form: np.nan_to_num(np.abs(parse(probe, form)), nan=1e9).sum())
        fixed = parse(cells, _fixed_width(forms[0], self._first))
        return fixed if np.isnan(fixed).sum() == cells.null_count() else parse(cells, forms[0])


def _fixed_width(form: str, stamp: str) -> str:
    """The format with the fraction and zone of this stamp spelt out, which polars parses six times faster."""
    fraction = re.search(r":\d\d\.(\d{9}|\d{6}|\d{3})(?!\d)", stamp)
    form = form.replace("%.f", f".%{len(fraction[1])}f") if fraction else form
    return form.replace("%#z", "Z") if stamp.endswith("Z") else form


def _tidied(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String and not cells.head(64).str.contains(rf"^\D|\s$|{_ODD_FRACTION}").any():
        return cells
    return stripped(cells).str.strip_chars("'[]").str.replace(_ODD_FRACTION, "$1.$2")


def _formats_of(stamp: str) -> list[str]:
    frame = pl.DataFrame({"stamp": [stamp]})
    for forms in ([form for form in _FORMATS if form.startswith(_DATES[0])], _FORMATS):
        parsed = frame.select(
            pl.col("stamp").str.to_datetime(form, strict=False).alias(form) for form in forms
        )
        fits = [
            form
            for form, at in parsed.row(0, named=True).items()
            if isinstance(at, datetime) and at.year > 1800
        ]
        if fits:
            return fits
    raise InputError(f"its times, such as {stamp!r}, are in an unknown notation: use ISO 8601 or Unix time")


def _elapsed(cells: pl.Series) -> pl.Series:
    parts = cells.str.extract_groups(_ELAPSED).struct.unnest()
    days, hours, minutes, seconds = (parts[part].cast(pl.Float64, strict=False) for part in "dhms")
    hours = (hours % 12 + 12 * (parts["half"] == "PM").cast(pl.Float64)).fill_null(hours)
    return days.fill_null(0) * _DAY + hours.fill_null(0) * 3600 + minutes * 60 + seconds


def _unwrap(times: Floats, period: float, least_share: float) -> None:
    """Undoes the fall back to zero of a clock at midnight, or of a timer that has used up its bits."""
    turns = 0.0
    previous = times[0]
    for start in range(0, len(times), _AT_ONCE):
        part = times[start : start + _AT_ONCE]
        steps, previous = np.diff(part, prepend=previous), part[-1]
        if turns or steps.min() < -least_share * period:
            turned = turns + np.cumsum((steps < -least_share * period) * 1.0 - (steps > 0.98 * period))
            part += turned * period
            turns = turned[-1]


def _infer_unit(step: float, origin: float, name: str, rate: float | None) -> float:
    """The unit that makes the stamps a date of our times, or else gives a rate that PPG can have."""
    if step == 0:
        return next((unit for unit, (low, high) in _EPOCHS.items() if low < origin < high), 1.0)
    dated = [unit for unit, (low, high) in _EPOCHS.items() if low < origin < high]
    plausible = [unit for unit in (*dated, *_UNITS) if MIN_RATE / 1.5 < 1 / (step * unit) < MAX_RATE * 1.5]
    if rate is not None and not dated and step == 1:
        return 1 / rate  # it counts samples
    if plausible and (plausible[0] in dated or agrees(rate, 1 / (step * plausible[0]))):
        return plausible[0]
    if dated and step * dated[0] <= (300 if dated[0] >= 1e-3 else 2):
        return dated[0]  # a slow series, which the rate check refuses
    if plausible and plausible[0] == 1e-3 and step <= 1:
        raise InputError(
            f"the column {name} rises by {step:.4g} a row and has no unit. In seconds, {1 / step:.4g} Hz is "
            "too low for a waveform; if it counts milliseconds or samples, give the rate with --rate"
        )
    return plausible[0] if plausible else 1.0
