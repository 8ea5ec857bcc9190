"""Making a model with new heads in each regime, and keeping what the starting model can keep."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from himae.cohorts.cohort import Cohort
from himae.cohorts.splits import Split
from himae.cohorts.store import Store
from himae.errors import UsageError
from himae.evaluation.blocks import map_windows
from himae.models.config import Config, Head
from himae.models.gate import Gate
from himae.models.heads import activate
from himae.models.model import Model, load
from himae.nn import Encoder, PooledEncoder
from himae.nn.devices import pick_device
from himae.nn.weights import to_arrays
from himae.observer import Observer
from himae.training.finetune import fine_tune
from himae.training.probe import Features, Readout, fit_probe
from himae.training.scoring import is_clearly_better
from himae.training.settings import Training

CHECKED_WINDOWS = 2000  # at most, in the comparison of int8 with fp32


def can_keep_heads(start: Model, cohort: Cohort, settings: Training) -> bool:
    """Tell whether the starting model has heads, and they read the same features as the new ones will."""
    config = start.config
    same_pooling = config.pooling.override(settings.stage, settings.pooling) == config.pooling
    return bool(config.heads) and same_pooling and config.conditioning == cohort.store.conditioning


def lost_outputs(start: Model, cohort: Cohort) -> list[str]:
    """Name what the starting model gives, and a model with only the cohort's heads does not."""
    config = start.config
    kept = {config.gate, config.polarity, *(head.name for head in cohort.heads)}
    lost = [head.name for head in config.heads if head.name not in kept]
    if config.heads and config.pulse:
        lost.append("beats")
    return lost


def add_heads(start: Model, cohort: Cohort, split: Split, settings: Training, observer: Observer) -> Model:
    """Fit heads beside the starting model's own, whose weights stay as they are.

    A label that names one of its heads learns a correction to that head. A correction that helps on one
    cohort can do harm on other signal, so it is kept only if validation clearly favours it.
    """
    _refuse_reserved(start.config, cohort.heads)
    readouts = _readouts_of(start)
    heads = {head.name: head for head in start.config.heads}
    existing = [head.name for head in cohort.heads if _is_same_task(heads.get(head.name), head)]
    running = load(start, pick_device(settings.device))

    def features_of(indices: NDArray) -> Features:
        features = map_windows(running.features, cohort.store, indices, observer)
        offsets = {name: readouts[name](features) for name in existing}
        return Features(features, cohort.targets[indices], offsets)

    validation = features_of(split["validation"])
    people = cohort.groups(split["validation"]).to_numpy()
    fitted = fit_probe(cohort.heads, features_of(split["train"]), validation)
    for head, truth in zip(cohort.heads, validation.targets.T, strict=True):
        name = head.name
        if name not in existing:
            heads[name], readouts[name] = head, fitted[name]
            continue
        old = readouts[name]
        corrected = Readout(old.weight + fitted[name].weight, old.bias + fitted[name].bias)
        new_scores, old_scores = (activate([head], one(validation.features)) for one in (corrected, old))
        if is_clearly_better(head, new_scores, old_scores, truth, people):
            readouts[name] = corrected
            observer.note(f"{name} is now fitted to signal like this cohort's. Validate it on any other.")
        else:
            observer.note(
                f"{name} keeps its weights, since new ones are not clearly better on the validation "
                f'participants. To learn it afresh, give it another name: `labels="my_{name}=COLUMN"`.'
            )
    config = replace(start.config, heads=tuple(heads.values()), int8_check=None)
    return Model(config, start.arrays | _linear_arrays(readouts))


def probe(start: Model, cohort: Cohort, split: Split, settings: Training, observer: Observer) -> Model:
    """Fit heads to the starting model's embedding, and keep only its encoder."""
    config = _new_config(start, cohort, settings)
    running = load(start, pick_device(settings.device))

    def features_of(indices: NDArray) -> Features:
        features = map_windows(
            partial(running.embed_conditioned, pooling=config.pooling), cohort.store, indices, observer
        )
        return Features(features, cohort.targets[indices])

    readouts = fit_probe(cohort.heads, features_of(split["train"]), features_of(split["validation"]))
    encoder = {name: array for name, array in start.arrays.items() if name.startswith("encoder.")}
    return Model(config, encoder | _linear_arrays(readouts))


def train_whole(
    start: Model, cohort: Cohort, split: Split, settings: Training, observer: Observer, *, scratch: bool
) -> Model:
    """Train an encoder with the heads, from the starting model's weights or from `scratch`."""
    config = _new_config(start, cohort, settings)
    torch.manual_seed(settings.seed)
    encoder = Encoder(config.architecture) if scratch else start.new_encoder()
    predictor = fine_tune(PooledEncoder(encoder, config.pooling), cohort, split, settings, observer)
    return Model(config, to_arrays(predictor))


def checked_in_int8(
    model: Model, kept_from: Model | None, cohort: Cohort, split: Split, observer: Observer
) -> Model:
    """Let the model run in int8 if that agrees with fp32 on the cohort's windows.

    Heads that were `kept_from` another model have had their check, so only the cohort's need one. If they
    ran in fp32 they stay so, since their scores must not change.
    """
    if kept_from and kept_from.precision != "int8":
        return model
    windows = _windows_to_check(model, cohort.store, np.union1d(split["train"], split["validation"]))
    if not kept_from:
        return model.with_int8_check(windows)

    readouts = _readouts_of(model)
    heads = tuple(model.config.head(head.name) for head in cohort.heads)
    arrays = model.arrays | _linear_arrays({head.name: readouts[head.name] for head in heads})
    new_heads_alone = Model(replace(model.config, heads=heads, gate=None, polarity=None), arrays)
    checked = new_heads_alone.with_int8_check(windows)
    if checked.precision != "int8":
        observer.note(
            "The new heads are not accurate enough in int8, so the model runs in fp32. Its other outputs are "
            'those of the starting model with `precision="fp32"`.'
        )
    return Model(replace(model.config, int8_check=checked.config.int8_check), model.arrays)


def _windows_to_check(model: Model, store: Store, indices: NDArray) -> NDArray[np.float32]:
    """Pick windows that pass the gate. A small cohort's are repeated with shifts, to make enough."""
    windows = store[indices[:: math.ceil(len(indices) / CHECKED_WINDOWS)]]
    passing = Gate(model).passes_conditioned(windows)
    if passing.any():
        windows = windows[passing]
    shifts = range(math.ceil(CHECKED_WINDOWS / 2 / len(windows)))
    return np.vstack([np.roll(windows, shift, axis=1) for shift in shifts])


def _new_config(start: Model, cohort: Cohort, settings: Training) -> Config:
    pooling = start.config.pooling.override(settings.stage, settings.pooling)
    return Config(start.config.architecture, cohort.store.conditioning, pooling, cohort.heads)


def _refuse_reserved(config: Config, heads: tuple[Head, ...]) -> None:
    """Refuse to change the heads that the other outputs rest on, or one that tracking would hide."""
    reserved = {config.gate, config.polarity, "heart_rate" if config.pulse else None}
    for head in heads:
        if head.name in reserved:
            raise UsageError(
                f"The starting model needs its own {head.name}. Give the new head another name, as in "
                f'`labels="my_{head.name}={head.name}"`, or start from `model="base"`.'
            )


def _is_same_task(old: Head | None, new: Head) -> bool:
    if old is None or old.kind != new.kind:
        return False
    return old.classes in (new.classes, ("0", "1"))


def _readouts_of(model: Model) -> dict[str, Readout]:
    weight, bias = model.arrays["linear.weight"], model.arrays["linear.bias"]
    readouts = {}
    for head in model.config.heads:
        rows = [model.config.outputs.index(name) for name in head.outputs]
        readouts[head.name] = Readout(weight[rows], bias[rows])
    return readouts


def _linear_arrays(readouts: dict[str, Readout]) -> dict[str, NDArray]:
    return {
        "linear.weight": np.vstack([readout.weight for readout in readouts.values()]),
        "linear.bias": np.concatenate([readout.bias for readout in readouts.values()]),
    }
