"""Model folders as himae 0.2.0 wrote them, with the results that it gave. They must open for ever."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import himae

FOLDER = Path(__file__).parent / "format-1"


def windows():
    seconds = np.arange(1000) / 100
    phases = 2 * np.pi * np.array([[0.9], [1.3], [2.2]]) * seconds
    return 500 + 3 * seconds + 20 * np.sin(phases) + 7 * np.sin(2 * phases + 1)


def seeded_weights(shapes):
    random, arrays = np.random.RandomState(0), {}  # NumPy promises never to change this stream
    for name, shape in sorted(shapes.items()):
        if len(shape) > 1:
            arrays[name] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        elif name.endswith(("weight", "running_var")):
            arrays[name] = random.uniform(0.5, 1.5, shape)
        else:
            arrays[name] = random.normal(0, 0.2, shape)
    return {name: array.astype(np.float32) for name, array in arrays.items()}


@pytest.fixture(params=["tiny", "tiny-autoencoder", "card"])
def folder(request, tmp_path):
    """The card's shape is too large to keep, so its weights are drawn again."""
    folder = shutil.copytree(FOLDER / request.param, tmp_path / request.param)
    if (folder / "shapes.json").exists():
        weights = seeded_weights(json.loads((folder / "shapes.json").read_text()))
        safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder


def test_it_opens_whole_and_gives_the_same_results(folder):
    model, written = himae.load(folder), json.loads((folder / "config.json").read_text())
    assert written.pop("format_version") == 1
    assert written.items() <= json.loads(model.config.to_json()).items()
    assert model.precision == "fp32"

    expected = json.loads((FOLDER / "results.json").read_text())[folder.name]
    results = model.score(windows()) if model.config.heads else {}
    results["embedding_sum"] = model.embed(windows()).sum(axis=1)
    assert list(results) == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(results[name], values, rtol=1e-4, atol=2e-5)
