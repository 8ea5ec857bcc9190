"""How the lines of a text file are split into cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

from himae.readers.tables.cells import is_value
from himae.readers.tables.layout import Row, expected_in

DECIMAL_COMMA = r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?"

_BLANKS = r"[ \t]+(?![ \t(\[])"  # "Time (s)" is one name
_LABEL = r"([A-Za-z_][\w ]{0,30}?) *[=:\[] *(?=-?\d)"  # serial monitors print "red=1, ir=2" or "R[1] IR[2]"
_ARROW = " -> "  # Arduino's serial monitor puts this between the time and each line


@dataclass(frozen=True)
class Dialect:
    """The separator, and what it takes to make the text plain delimited text."""

    separator: str
    rewrites: tuple[tuple[str, str], ...] = ()
    """Substitutions that keep the lines."""
    decimal_comma: bool = False
    labels: tuple[str, ...] = ()
    """The names of the columns, where each line labels its own values."""

    def rewrite(self, text: str) -> str:
        """Apply the substitutions."""
        for pattern, replacement in self.rewrites:
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        return text

    def split(self, line: str) -> Row:
        """Split one line into stripped cells."""
        line = self.rewrite(line[:100_000])
        if '"' in line:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        else:
            cells = line.split(self.separator) if line else []
        return [cell.strip().strip("'") for cell in cells]


_SEPARATED = tuple(Dialect(separator) for separator in "\t;|,")
_SPACED = Dialect("\t", ((r"^[ \t]+| ->", ""), (_BLANKS, "\t")))


def find_dialect(lines: list[str], text: str, expect: Collection[str]) -> Dialect:
    """Find the dialect of a file from its first lines. `text` is a longer stretch of it."""
    lines = [line[:4096] for line in lines if line.strip()]
    if not lines:
        return Dialect("\t")
    if declared := re.fullmatch(r'"?sep=([!#-~\t ])"?\s*', lines[0], re.IGNORECASE):
        return Dialect(declared[1])
    body = lines[len(lines) // 2 :][:64]
    return _by_expected_names(lines, expect) or _labelled(body) or _by_body(lines, body, text)


def _by_expected_names(lines: list[str], expect: Collection[str]) -> Dialect | None:
    if not expect:
        return None
    dialects = (*_SEPARATED, _SPACED)
    hits = [max(expected_in(dialect.split(line), expect) for line in lines[:100]) for dialect in dialects]
    *separated, spaced = hits
    if max(hits) > min(hits) and (max(separated) or spaced > 1):
        return dialects[hits.index(max(hits))]
    return None


def _labelled(body: list[str]) -> Dialect | None:
    """Recognise the lines of a serial monitor, which all carry the same labels."""
    if not re.match(rf"\s*(\S+ -> +)?{_LABEL}", body[len(body) // 2]):
        return None
    labels, lines_alike = Counter(tuple(re.findall(_LABEL, line)) for line in body).most_common(1)[0]
    if not labels or lines_alike <= 0.8 * len(body):
        return None
    names = [label.strip() for label in labels]
    if _ARROW in body[0]:
        names.insert(0, "time")
    rewrites = ((rf"{_LABEL}| ->", " "), (r"^[ \t]+|\]", ""), (r"[,; \t]+", "\t"))
    return Dialect("\t", rewrites, labels=tuple(names))


def _by_body(lines: list[str], body: list[str], text: str) -> Dialect:
    """Take the first separator that splits most rows of data."""
    for dialect in _SEPARATED:
        holding = [line for line in body if dialect.separator in line]
        if 2 * sum(len(dialect.split(line)) > 1 for line in holding) < len(body):
            continue
        if dialect.separator == "," and _commas_are_decimal(lines, body, text):
            continue
        if _ARROW in "".join(body):
            return replace(dialect, rewrites=((_ARROW, dialect.separator),))
        return dialect
    rows = [_SPACED.split(line) for line in body if " " in line]
    spaced = sum(len(row) > 1 and any(map(is_value, row)) for row in rows)
    return _SPACED if 2 * spaced > len(body) else Dialect("\t")


def _commas_are_decimal(lines: list[str], body: list[str], text: str) -> bool:
    """Say whether 12,5 is one number, as told by a header of one name or by digits such as 12,05."""
    worded = [line for line in lines[: len(lines) // 2] if re.search("[A-Za-z]{2}", line)]
    one_name = bool(worded) and "," not in worded[-1] and " " not in worded[-1].strip()
    if not one_name and not re.search(r",0\d", text) and "-0," not in text:
        return False
    only_numbers = rf"(\s*({DECIMAL_COMMA}|[-+]?\d+)(?!\S))+\s*"
    return all(re.fullmatch(only_numbers, line) for line in body[:-4] or body)
