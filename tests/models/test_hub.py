import hashlib
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import himae
from himae.models.card import model_card
from himae.models.config import Config, Head

LOAD_EACH = """
import sys, himae
himae.load("screen")
assert "huggingface_hub" not in sys.modules
for name in sys.argv[1:]:
    try:
        print(himae.load(name))
    except himae.InputError as error:
        print(error)
"""


@pytest.fixture
def hub(tmp_path):
    """A stand-in for the Hub on loopback, whose one repository is lab/ppg. Gives its address and its log."""
    himae.load("screen").save(tmp_path / "repository")
    requested = []

    class Files(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requested.append(self.path)
            folder, _, name = self.path.rpartition("/")
            exists = folder in ("/lab/ppg/resolve/main", "/lab/ppg/resolve/v1")
            content = (tmp_path / "repository" / name).read_bytes() if exists else b""
            self.send_response(200 if exists else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", requested
        server.shutdown()


def test_only_the_prefix_loads_from_the_hub(hub, tmp_path):
    """In a new process, since huggingface_hub reads its address when it is imported."""
    address, requested = hub
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "cache"), "no_proxy": "*"}
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
    names = ["hf://lab/ppg", "hf://lab/ppg@v1", "hf://lab/absent", "hf://ppg", "lab/local"]
    command = [sys.executable, "-c", LOAD_EACH, *names]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    main, tagged, absent, unowned, local = result.stdout.splitlines()
    assert main == tagged == repr(himae.load("screen"))
    assert "the Hub did not give it" in absent
    assert "hf://owner/name" in unowned
    assert "nor a model folder" in local
    assert "/lab/ppg/resolve/v1/config.json" in requested
    assert not any("local" in path for path in requested)


def test_a_model_that_starts_from_screen_passes_on_the_terms_of_its_data():
    screen = {"recipe": "recipes/screen.py", "started_from": {"recipe": "recipes/base.py"}}
    provenance = {"regime": "frozen", "started_from": screen, "calibrated": {"af": {"participants": 31}}}
    card = model_card(Config(provenance=provenance))
    steps = ["`base` was pretrained", "has no licence", "frozen encoder", "calibrated on 31 participants"]
    assert sorted(steps, key=card.index) == steps


def test_the_card_tells_the_training_without_ids_paths_or_markup(pulse_model, tmp_path):
    from huggingface_hub import ModelCard

    name = "<b>a|f</b>"
    provenance = {
        "regime": "frozen",
        "settings": {"corpus": "/home/someone/cohort"},
        "participants": {"train": 40, "validation": ["S017"], "test": 12},
        "results": {"test": {name: {"auroc": 0.87654}}},
        "started_from": {"checkpoint": "S017.ckpt"},
    }
    config = replace(
        pulse_model.config, heads=(Head(name, "binary", ("0", "1"), 0.25),), provenance=provenance
    )
    himae.Model(config, pulse_model.arrays).save(tmp_path)
    card = ModelCard((tmp_path / "README.md").read_text())
    assert card.data.library_name == "himae"
    assert "| train | 40 |" in card.text
    assert r"| \<b\>a\|f\</b\> | AUROC |  | 0.877 |" in card.text
    assert not any(secret in card.text for secret in ("S017", "someone", str(tmp_path), name))
