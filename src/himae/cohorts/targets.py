"""From a column of labels to the head that it needs, and the numbers that the head learns."""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl
from numpy.typing import NDArray

from himae.cohorts.parts import TRUTH
from himae.errors import InputError, UsageError
from himae.models.config import Head
from himae.observer import QUIET, Observer
from himae.readers.tables import normalise_name
from himae.readers.tables.cells import numbers

Positive = str | Sequence[str] | None
"""The positive class of a label, such as `AF`. With several labels there may be several, or `LABEL=CLASS`."""

MOST_CLASSES = 10
MOST_TEXT_CLASSES = 100
UNKNOWN = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "?", "unknown", "missing")
"""Words for a missing label. `none` and `-` are not among them, since they can name a class."""
NEGATIVE = re.compile(
    r"0|-|n|false|neg|negative|no|none|absent|normal|healthy|controls?|n?sr|(normal )?sinus( rhythm)?"
    r"|(no|non|not|without) .+"
)
_REPEATED_DIGITS = [int(digit * count) for digit in "789" for count in range(3, 8)]
SENTINELS = (
    *(-1, -7, -8, -9, -77, -88, -99, -99.9, -100, -998, -999.9, -999.99, -1000, -32768),
    *(99, 998, 999.9, 999.99, 65535),
    *_REPEATED_DIGITS,
    *(-code for code in _REPEATED_DIGITS),
)
"""Numbers that statistics packages and spreadsheets use for a missing value."""
FAR = 3  # times the largest other value


def is_measurement(values: pl.Series) -> bool:
    """Say whether a label is a quantity (fractions, many numbers, or large ones) and not a set of classes."""
    if not values.dtype.is_numeric():
        return False
    distinct = values.drop_nulls().unique()
    if len(distinct) > MOST_CLASSES:
        return True
    unlike_codes = (distinct % 1 != 0).any() or (distinct > MOST_CLASSES).all()
    return len(distinct) > 2 and unlike_codes


def plain_words(values: pl.Series) -> pl.Series:
    """Spell each class one way, whatever its letter case, and make those that mean "unknown" null."""
    words = values.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    words = words.str.strip_chars().str.strip_chars_end(".").str.replace_all(r"\s+", " ")
    words = words.set(words.is_in(UNKNOWN).fill_null(True), None)
    distinct = words.drop_nulls().unique()
    spellings_of_truth = distinct.is_in(list(TRUTH)).all()
    if spellings_of_truth and distinct.replace(TRUTH).n_unique() < len(distinct):
        return words.replace(TRUTH)
    return words


def without_sentinels(values: pl.Series, observer: Observer = QUIET) -> pl.Series:
    """Make null what is not finite, and codes such as -999 that lie far from all the other numbers."""
    values = values.set(~values.cast(float).is_finite().fill_null(True), None)
    distinct = values.drop_nulls().unique().cast(float)
    suspect = distinct.round(3).is_in([float(code) for code in SENTINELS])
    others = distinct.filter(~suspect)
    codes = [code for code in distinct.filter(suspect) if _is_sentinel(code, others)]
    if not codes:
        return values
    missing = values.cast(float).is_in(codes).fill_null(False)
    listed = " or ".join(f"{code:g}" for code in sorted(codes))
    observer.note(f"In {values.name}, a value of {listed} is taken as missing ({missing.sum():,} rows).")
    return values.set(missing, None)


def encode(values: pl.Series, positive: Positive = None, observer: Observer = QUIET) -> tuple[Head, NDArray]:
    """Choose a label's head, and give its targets: a class's number or a measurement, NaN if missing."""
    name = "status_label" if values.name == "status" else values.name  # the screening table has a status
    values = _cleaned(values, observer)
    if is_measurement(values):
        return Head(name, "regression"), values.cast(float).to_numpy()
    words, classes = _classes(values)
    if len(classes) < 2:
        found = "one value only" if classes else "no values"
        raise InputError(f"The label {name} has {found}: nothing to learn.")
    chosen = _named_positive(values.name, classes, positive)
    if chosen is None and len(classes) > 2:
        _refuse_minus_one(name, classes)
        return Head(name, "multiclass", tuple(classes)), _numbered(words, classes)
    if chosen is None:
        chosen = classes[1] if values.dtype.is_numeric() else _plain_positive(name, classes)
    others = [word for word in classes if word != chosen]
    negative = others[0] if len(others) == 1 else f"not {chosen}"
    return Head(name, "binary", (negative, chosen)), (words == chosen).cast(float).to_numpy()


def targets_for(
    head: Head, values: pl.Series, positive: Positive = None, observer: Observer = QUIET
) -> NDArray:
    """Give a label's targets for a head that exists. One class is enough, as when everyone is healthy."""
    values = _cleaned(values, observer)
    if head.kind == "regression":
        if values.count() and not values.dtype.is_numeric():
            raise InputError(f"{head.name} is a measurement, but the label {values.name} holds words.")
        return values.cast(float).to_numpy()
    if is_measurement(values):
        raise InputError(f"{head.name} has classes, but the label {values.name} is a measurement.")
    words, classes = _classes(values)
    chosen = _named_positive(values.name, classes, positive)
    if head.kind == "binary" and chosen is not None:
        return (words == chosen).cast(float).to_numpy()
    if set(classes) <= set(head.classes) and not (head.kind == "binary" and _wanted(values.name, positive)):
        return _numbered(words, head.classes)
    if head.kind == "multiclass":
        stray = sorted(set(classes) - set(head.classes))[0]
        raise InputError(
            f"The label {values.name} holds {stray!r}; the classes are {', '.join(head.classes)}."
        )
    if _wanted(values.name, positive) and not all(_is_negative(word, classes) for word in classes):
        check_positive(positive, {values.name: classes})
    return (words == _positive_for(head, values.name, classes)).cast(float).to_numpy()


def check_positive(positive: Positive, classes: dict[str, Sequence[str]]) -> None:
    """Refuse a `positive` that is no class of any label, as after a typing error."""
    for given in _listed(positive):
        if not any(_named_positive(label, words, given) for label, words in classes.items()):
            found = "; ".join(f"{label} has {', '.join(words) or 'none'}" for label, words in classes.items())
            raise UsageError(f"`positive={given!r}` is not a class of the labels: {found}.")


def _is_sentinel(code: float, others: pl.Series) -> bool:
    if len(others) < 2:
        return False
    if code < 0 and (others >= 0).all():
        return code != -1 or is_measurement(others)
    # A pressure of 99 is no code, even beside low ones.
    if code == 99 and is_measurement(others):
        return False
    return bool((FAR * others.abs() < abs(code)).all()) and abs(code) >= 99


def _cleaned(values: pl.Series, observer: Observer) -> pl.Series:
    """Give numbers without sentinels, or plain words. Numbers that are held as text become numbers."""
    if not values.dtype.is_numeric():
        words = plain_words(values)
        parsed = numbers(words)
        if parsed.null_count() > words.null_count():
            _refuse_mixed(words, parsed)
            return words
        values = parsed
    return without_sentinels(values, observer)


def _classes(values: pl.Series) -> tuple[pl.Series, list[str]]:
    """Give each row's class as text, and the classes in order."""
    distinct = values.drop_nulls().unique().sort()
    if values.dtype.is_numeric():
        classes = [f"{value:.15g}" for value in distinct]
        return values.replace_strict(distinct, classes, default=None, return_dtype=pl.String), classes
    if len(distinct) > MOST_TEXT_CLASSES:
        raise InputError(
            f"The label {values.name} has {len(distinct)} different values; the limit is {MOST_TEXT_CLASSES}."
        )
    return values, distinct.to_list()


def _numbered(words: pl.Series, classes: Sequence[str]) -> NDArray:
    return words.replace_strict(
        classes, range(len(classes)), default=None, return_dtype=pl.Float64
    ).to_numpy()


def _listed(positive: Positive) -> list[str]:
    if positive is None:
        return []
    return [str(given) for given in positive] if isinstance(positive, list | tuple) else [str(positive)]


def _wanted(label: str, positive: Positive) -> list[str]:
    """List the classes that the user named for this label, or for any."""
    wanted = []
    for given in _listed(positive):
        owner, _, word = given.partition("=")
        is_addressed = bool(word) and owner[:1].isalpha()  # unlike a class such as >=140
        if is_addressed and normalise_name(owner) != label:
            continue
        text = word if is_addressed else given
        wanted.append(" ".join(unicodedata.normalize("NFKC", text).lower().split()).rstrip("."))
    return wanted


def _named_positive(label: str, classes: Sequence[str], positive: Positive) -> str | None:
    wanted = _wanted(label, positive)
    truths = [TRUTH[word] for word in wanted if word in TRUTH and set(classes) <= {"0", "1"}]
    named = [word for word in classes if word in (*wanted, *truths)]
    if len(named) > 1:
        raise UsageError(
            f"Both {named[0]} and {named[1]} are named as the positive class of {label}. "
            f"Name one for each label, as in `positive='{label}={named[0]}'`."
        )
    return named[0] if named else None


def _is_negative(word: str, classes: Sequence[str]) -> bool:
    """Say whether a word plainly means the absence of something, as `no`, `healthy` and `non-AF` do."""
    spaced = re.sub(r"[_-](?=\w)", " ", word)
    denies_another = any(word in (f"no{other}", f"non{other}", f"not{other}") for other in classes)
    return denies_another or NEGATIVE.fullmatch(spaced) is not None


def _plain_positive(label: str, classes: Sequence[str]) -> str:
    candidates = [word for word in classes if not _is_negative(word, classes)]
    if len(classes) != 2 or len(candidates) != 1:
        raise UsageError(
            f"The label {label} has the classes {', '.join(classes[:MOST_CLASSES])}, and it is not plain "
            "which is the positive one. Name it with `positive=`."
        )
    return candidates[0]


def _positive_for(head: Head, label: str, classes: Sequence[str]) -> str:
    """Find the class that a binary head flags, among words that are not its own."""
    for word in (head.name, *head.classes[1:]):
        if word in classes and not word.isdecimal():
            return word
    if all(word in TRUTH for word in classes):
        return next((word for word in classes if TRUTH[word] == "1"), "1")
    if len(classes) == 1 and _is_negative(classes[0], classes):
        return f"not {classes[0]}"
    return _plain_positive(label, classes)


def _refuse_minus_one(label: str, classes: Sequence[str]) -> None:
    if classes[0] == "-1":
        raise InputError(
            f"The label {label} holds -1 beside {classes[1]} and {classes[2]}, and -1 often stands for a "
            "missing value. Leave those cells empty or, if it is a class, number the classes from 0."
        )


def _refuse_mixed(words: pl.Series, parsed: pl.Series) -> None:
    """Refuse a stray word among numbers, which would turn a measurement or a 0/1 label into many classes."""
    strays = words.filter(parsed.is_null()).drop_nulls().unique().sort()
    distinct = words.drop_nulls().n_unique()
    if distinct > 2 and len(strays) <= distinct / 2:
        raise InputError(
            f"The label {words.name} mixes numbers with {strays[0]!r}. Leave a missing value empty."
        )
