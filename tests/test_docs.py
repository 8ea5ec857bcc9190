"""The manual's commands and snippets, taken from its pages and run on simulated files."""

import io
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import typer

import himae
from himae.cli import COMMANDS, app
from himae.training.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
SHELLS = ("console", "sh", "bash")
# These are only parsed: they need a cluster or several devices, change the user's shell, or are slow and
# have tests of their own.
PARSED_ONLY = re.compile(
    r"^(torchrun|srun) |--(devices|cluster|install-completion)|--device cuda|--format watch"
)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def arguments_of(line):
    """What follows the word himae in a shell line; None for another program."""
    words = shlex.split(line, comments=True)
    return words[words.index("himae") + 1 :] if "himae" in words[:-1] and words[0] != "cd" else None


def assert_known(arguments):
    """The subcommand and every option exist."""
    command = typer.main.get_command(app)
    if not arguments[0].startswith("-"):
        command = command.commands[arguments[0]]
    known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    assert {word for word in arguments if re.fullmatch(r"--?[a-z][\w-]*", word)} <= known | {"--help"}


@pytest.fixture(scope="module")
def examples(tmp_path_factory, manifest, write_recording):
    """A folder with every file that the manual takes for granted."""
    folder = shutil.copytree(manifest.parent, tmp_path_factory.mktemp("manual") / "files")
    for name in ("PPG.csv", "recordings/a.csv", "recordings/b.csv"):
        write_recording(folder / name, 30)
    pulse = himae.simulate(30, rate=64).recording.samples
    np.savetxt(folder / "BVP.csv", np.r_[1_700_000_000, 64, pulse], "%.6f")
    np.savetxt(folder / "logger.txt", np.c_[np.arange(len(pulse)) * 1000 / 64, 0 * pulse, pulse], "%.6f")
    (folder / "watch.csv").write_text("model,run,latency_s,throughput_wps\nm,1,0.02,50\nm,2,0.025,40\n")
    pl.read_csv(manifest, infer_schema=False).with_columns(device="sex").write_csv(folder / "manifest.csv")
    store = himae.prepare(folder / "manifest.csv", folder / "store")
    himae.train(store, "af", folder / "my-model", "frozen")
    options = {"regimes": ["frozen"], "stages": False, "by": ["sex", "device"], "report": False}
    himae.study(store, "af", folder / "study", **options)
    (folder / "study/predictions.csv").rename(folder / "predictions.csv")
    return folder


@pytest.fixture
def brief_training(monkeypatch):
    """Whatever a page asks for, a training run takes one small step."""

    def shorten(settings):
        for name, value in {"windows": 4, "batch": 4, "epochs": 1, "checks": 1}.items():
            if hasattr(settings, name):
                object.__setattr__(settings, name, value)

    monkeypatch.setattr(Settings, "__post_init__", shorten)


def givens():
    """The variables that snippets take for granted."""
    samples = himae.simulate(30, rate=25).recording.samples
    return {
        "himae": himae,
        "samples": samples,
        "packets": np.array_split(samples, 9),
        "x": himae.simulate(30).recording.samples.reshape(3, 1000),
        "x_at_any_rate": samples.reshape(3, 250),
        "my_module": torch.nn.Sequential(torch.nn.Conv1d(1, 2, 500, 250), torch.nn.Flatten()),
    }


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {kind for kind, _ in BLOCK.findall(text_of(page))} & {"python", *SHELLS}],
    ids=lambda page: page.name,
)
@pytest.mark.usefixtures("brief_training")
def test_commands_and_snippets_run(page, examples, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "files"))
    variables = givens()
    for kind, code in BLOCK.findall(text_of(page)):
        if kind == "python":
            exec(compile(code, page.name, "exec"), variables)
        for line in code.replace("\\\n", "").splitlines() if kind in SHELLS else ():
            if (arguments := arguments_of(line)) is None:
                continue
            assert_known(arguments)
            if not PARSED_ONLY.search(line):
                monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("PPG.csv").read_bytes())))
                code, said = cli(*arguments)
                assert code == 0, f"{line}\n{said}"


@each_page
def test_commands_and_scripts_that_a_page_mentions_exist(page):
    text = text_of(page)
    for command in re.findall(r"`(?:\w+=\S+ )?(himae [^`]+)`", BLOCK.sub("", text)):
        assert_known(arguments_of(command))
    for script in re.findall(r"\b(?:benchmarks|examples|recipes|src|tests)/[\w/]+\.py", text):
        assert (ROOT / script).is_file()


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-").lower() for one in headings]


def test_the_readme_lists_every_page():
    assert [
        page for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in text_of(ROOT / "README.md")
    ] == []


@pytest.mark.parametrize("command", [command for group in COMMANDS.values() for command in group])
def test_the_examples_in_the_help_use_real_options(command):
    assert_known(arguments_of(re.search("Example: `(.*)`", command.__doc__)[1]))


def test_the_walk_through(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["pvc.py", str(tmp_path), "--people", "12", "--windows", "1280"])
    made = runpy.run_path(str(ROOT / "examples/pvc.py"))
    assert made["probe"].arrays["linear.weight"].shape == (1, 256)
    assert made["evaluation"].auroc.filter(model="base")["auroc"].item() > 0.8
    assert (tmp_path / "probe.pt").stat().st_size > 2e6
