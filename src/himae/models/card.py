"""The model card, README.md, which lets a model folder be uploaded to the Hub as it is.

Of the provenance it repeats only numbers and words that we chose, so it holds no id and no path.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from himae.models.config import Config, Head

MARKER = "<!-- Written by himae. Delete this line, and himae will never replace this file. -->"
REGIMES = {
    "frozen": "Linear heads were fitted on a frozen encoder.",
    "fine-tuned": "The encoder was fine-tuned with its heads.",
    "scratch": "The encoder was trained with its heads, from random weights.",
}
OBJECTIVES = {
    "masked reconstruction": "The encoder was pretrained by masked reconstruction.",
    "synthetic tasks and masked reconstruction": (
        "The encoder was pretrained on himae's synthetic tasks and by masked reconstruction."
    ),
}
RECIPES = {
    "recipes/base.py": (
        "himae's `base` was pretrained on openly licensed recordings and simulated signal, with no labelled "
        "cohort. The page on models in himae's manual credits the data, and gives the results and limits."
    ),
    "recipes/screen.py": (
        "himae's `screen` was fine-tuned from `base` on the arrhythmia cohort of Liu et al., "
        "JAHA 11(7):e023555, 2022, which has no licence: its authors publish it for use with citation."
    ),
}
"""What is said of the bundled models, in their own cards and in those of models that start from them."""
PARTS = ("train", "validation", "test")
METRICS = {"auroc": "AUROC", "mae": "MAE"}


def model_card(config: Config) -> str:
    """Write the card's Markdown."""
    sections = [
        _introduction(config),
        _usage(config),
        _outputs(config),
        _training(config.provenance),
        _results(config),
        _limits(config),
    ]
    return "\n\n".join(section for section in sections if section) + "\n"


def _introduction(config: Config) -> str:
    kind = "encoder with linear heads" if config.heads else "autoencoder"
    conditioning = config.conditioning
    return f"""---
library_name: himae
tags: [himae, ppg, photoplethysmography, wearables, time-series]
---
{MARKER}

# A HiMAE model

A HiMAE {kind} for photoplethysmography (PPG), the optical pulse signal of a watch or an oximeter. It reads
windows of {conditioning.seconds:g} s at {conditioning.rate:g} Hz; himae resamples other rates."""


def _usage(config: Config) -> str:
    function = "screen" if config.heads else "embed"
    return f"""## Use

```python
import himae

model = himae.load("hf://OWNER/NAME")  # or this folder's path
table = himae.{function}("recording.csv", model)
```"""


def _outputs(config: Config) -> str:
    if not config.heads:
        return f"## Outputs\n\nAn embedding of {config.pooling.width(config.architecture):,} values."
    rows = [(_plain(head.name), _meaning(head), _number(head.threshold)) for head in config.heads]
    table = _table(("Head", "Gives", "Threshold"), rows)
    gate = "its own quality head" if config.gate else "the quality head of himae's `screen`"
    remarks = [f"Noisy windows are rejected by {gate}."]
    if config.pulse:
        remarks.append("It also finds beats and their kinds, and tracks heart rate.")
    if config.passed_int8_check:
        remarks.append("It runs in int8, which was checked against fp32.")
    return f"## Outputs\n\n{table}\n\n{' '.join(remarks)}"


def _meaning(head: Head) -> str:
    if head.kind == "regression":
        return "A value in the label's unit"
    if head.kind == "multiclass":
        return f"A probability for each of {len(head.classes)} classes"
    if head.classes in ((), ("0", "1")):
        return "A probability"
    return f"The probability of {_plain(head.classes[-1])}"


def _training(provenance: Mapping[str, Any]) -> str:
    steps = list(_history(provenance))[::-1]
    for name, record in provenance.get("calibrated", {}).items():
        steps.append(f"{_plain(name)} was calibrated on {_number(_at(record, 'participants'))} participants.")
    sentences = " ".join(steps)
    people, windows = _at(provenance, "participants"), _at(provenance, "windows")
    rows = [(part, _number(_at(people, part)), _number(_at(windows, part))) for part in PARTS]
    counted = [row for row in rows if any(row[1:])]
    paragraphs = [sentences, _table(("Part", "Participants", "Windows"), counted) if counted else ""]
    return "\n\n".join(["## Training", *filter(None, paragraphs)]) if any(paragraphs) else ""


def _history(provenance: object) -> Iterator[str]:
    """Describe each step that led to the model, the last one first."""
    while isinstance(provenance, Mapping):
        if str(provenance.get("recipe")) in RECIPES:
            yield RECIPES[provenance["recipe"]]
        elif str(provenance.get("objective")) in OBJECTIVES:
            yield OBJECTIVES[provenance["objective"]]
        elif str(provenance.get("regime")) in REGIMES:
            yield REGIMES[provenance["regime"]]
        elif "checkpoint" in provenance:
            yield "It derives from a checkpoint in the format of the HiMAE paper's authors."
        provenance = provenance.get("started_from")


def _results(config: Config) -> str:
    rows = []
    for head in config.heads:
        for metric, title in METRICS.items():
            figures = [_at(config.provenance, "results", part, head.name, metric) for part in PARTS[1:]]
            cells = [_number(figure) for figure in figures]
            if any(cells):
                rows.append((_plain(head.name), title, *cells))
    if not rows:
        return ""
    table = _table(("Head", "Measure", "Validation", "Test"), rows)
    return f"## Results\n\n{table}\n\nValidation participants guided training; test participants did not."


def _limits(config: Config) -> str:
    text = "## Limits\n\nA research tool, not a medical device. Validate it on your own people and devices."
    if config.provenance.get("seen"):
        text += " `config.json` keeps digests of the training data, so that himae can refuse to test on it."
    return text


def _at(nested: object, *keys: str) -> object:
    """Follow keys into nested mappings; None if one is absent."""
    for key in keys:
        nested = nested.get(key) if isinstance(nested, Mapping) else None
    return nested


def _number(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3g}" if isinstance(value, float) else ""


def _plain(text: object) -> str:
    """Escape a user's text, so that it is neither Markdown nor HTML."""
    return re.sub(r"([\\`*_\[\]<>|&~$!:@])", r"\\\1", " ".join(str(text).split()))


def _table(headings: tuple[str, ...], rows: list[Any]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
