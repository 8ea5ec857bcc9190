from pathlib import Path

import numpy as np
import pytest
import torch

import himae
from himae.export import COMPARISONS, export, graphs
from himae.export.runtimes import KINDS
from himae.models.config import Architecture, Head
from himae.nn.comparison import MODELS

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
SMALL = Architecture((4, 8), 3)


def test_onnx_takes_any_batch_of_raw_windows(cli, tmp_path):
    import onnxruntime

    assert cli("export", "screen", "--format", "onnx", "-o", tmp_path / "m.onnx")[0] == 0
    x = 500 + 30 * himae.simulate(30, "af").recording.samples.reshape(3, 1000).astype(np.float32)
    session, model = onnxruntime.InferenceSession(tmp_path / "m.onnx"), himae.load("screen", precision="fp32")
    assert [output.name for output in session.get_outputs()][:4] == ["pvc", "af", "heart_rate", "quality"]
    for batch in (x, x[:1]):
        np.testing.assert_allclose(
            session.run(["af"], {"ppg": batch})[0], model.score(batch)["af"], atol=1e-3
        )
    assert str(Path(himae.__file__).parent).encode() not in (tmp_path / "m.onnx").read_bytes()
    assert KINDS["onnx"].matches(tmp_path / "m.onnx")


@pytest.mark.parametrize("seconds", [4, 10, 25])
def test_ones_own_model_carries_the_gate_that_screen_applies(own_model, seconds, tmp_path):
    model = own_model(SMALL, seconds)
    export(model, "torchscript", tmp_path / "model.pt")
    x = himae.simulate(3 * seconds, seed=0).recording.samples.reshape(3, -1).copy()
    x[1] = np.random.default_rng(0).normal(size=x.shape[1])
    outputs = torch.jit.load(tmp_path / "model.pt")(torch.tensor(x).float())
    assert list(outputs) == [*model.config.outputs, "quality", "usable"]
    table = himae.screen(himae.Recording(x.ravel(), 100, polarity="up"), model)
    assert outputs["usable"].tolist() == (table["status"] == "ok").to_list() == [True, False, True]


def test_a_users_head_keeps_its_name_and_the_gate_can_be_left_out(own_model):
    model = own_model(SMALL, heads=(Head("quality", "regression"),))
    assert graphs.graph_of(model, gate=True).names == ["quality", "himae_quality", "usable"]
    assert graphs.graph_of(model, gate=False).names == ["quality"]


def test_executorch_takes_a_model_with_its_gate(own_model, tmp_path):
    assert export(own_model(SMALL), "executorch", tmp_path / "model") < 1e-3
    assert KINDS["executorch"].matches(tmp_path / "model")


def test_a_comparison_model_is_exported_for_timing(cli, tmp_path):
    assert set(COMPARISONS) == set(MODELS)
    code, said = cli("export", "mae1d", "--format", "torchscript", "-o", tmp_path / "model.pt")
    assert (code, "random" in said) == (0, True)
    assert torch.jit.load(tmp_path / "model.pt")(torch.rand(1, 1000))["embedding"].shape == (1, 256)


def test_random_weights_give_outputs_large_enough_to_be_checked():
    assert graphs.ComparisonGraph("efficientnet")(torch.rand(1, 1000))["embedding"].std() > 0.01


def test_an_export_never_replaces_its_own_model(own_model, tmp_path):
    own_model(SMALL).save(tmp_path)
    with pytest.raises(himae.UsageError, match="one of the inputs"):
        export(tmp_path, "torchscript", tmp_path / "model.safetensors", overwrite=True)


def test_only_an_earlier_export_is_replaced(tmp_path):
    (path := tmp_path / "recording.csv").write_text("ppg\n1\n")
    with pytest.raises(himae.UsageError, match="overwrite=True"):
        export("base", "torchscript", path)
    assert path.read_text() == "ppg\n1\n"
    export("base", "torchscript", path, overwrite=True)
    assert export("base", "torchscript", path) < 1e-3


def test_an_export_that_differs_is_not_kept(tmp_path, monkeypatch):
    matrices = graphs.matrices
    monkeypatch.setattr(graphs, "matrices", lambda *given: (-matrices(*given)[0], matrices(*given)[1]))
    with pytest.raises(himae.HimaeError, match="differs from its source"):
        export("screen", "torchscript", tmp_path / "model")
    assert not any(tmp_path.iterdir())
