import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from exports import scripted_export
from scipy.special import logit
from scripted import SMALL_T5

import unstick.optimizers
from unstick.cli import app, main
from unstick.data.catalog import Benchmark
from unstick.experiments import conditions

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    )


def tweets(count):
    """Made-up rows in the form of the stance data. Coal has more opponents than tea."""
    rng = np.random.default_rng(0)
    target, tone = rng.choice(["Coal", "Tea"], count), rng.integers(3, size=count)
    side = np.where(
        rng.random(count) < np.where(target == "Coal", 0.6, 0.15),
        1,
        2 * rng.integers(2, size=count),
    )
    starts = np.array(["@all I back", "@all I oppose", "Someone named"])[side]
    ends = np.array(["awful", "so", "lovely"])[tone]
    words = ["".join(own) for own in rng.choice(list("abcdefghijklmnop"), (count, 5))]
    texts = [
        f"{a} it, {word[:2]} {word[2:]} {b}" for a, word, b in zip(starts, words, ends, strict=True)
    ]
    labels = {
        "stance": np.array(["favor", "against", "neither"])[side],
        "sentiment": np.array(["negative", "neutral", "positive"])[tone],
    }
    return pd.DataFrame({"ID": np.arange(count) + 100, "Target": target, "Tweet": texts, **labels})


@pytest.mark.slow
def test_the_tutorial_runs_as_written(store, monkeypatch):
    for module in "experiments.study", "corpus.annotate":
        monkeypatch.setattr(f"unstick.{module}.DEFAULT_MODEL", SMALL_T5)
    rows, (fetching, in_python), [codebook] = tweets(700), blocks("python"), blocks("toml")
    monkeypatch.setattr(Benchmark, "read", lambda self: ("stance", rows, []))
    exec(fetching)
    Path("codebook.toml").write_text(codebook)
    for command in "".join(blocks("sh")).splitlines():
        main(arguments := shlex.split(command)[1:])
        if arguments[0] == "sample":
            sheet = pd.read_csv(arguments[-1]).drop(columns=["stance", "sentiment"])
            sheet.merge(rows[["ID", "stance", "sentiment"]]).to_csv(arguments[-1], index=False)
        if arguments[-1] == "v1":
            Path("codebook.toml").write_text(codebook.replace("against the target.", "against it."))

    odds = (rows["stance"] == "against").groupby(rows["Target"]).mean().map(logit)
    tea = pd.read_csv("against.csv").iloc[1]
    assert tea["low"] < odds["Tea"] - odds["Coal"] < tea["high"] < 0
    assert "2 versions of the codebook" in Path("v2/methods.md").read_text()
    assert pd.read_csv("for-r.csv")["corrected_sentiment"].mean() == pytest.approx(2, abs=0.1)
    exec(in_python, names := {})
    assert names["terms"]["estimate"][1] == pytest.approx(tea["estimate"], abs=0.1)


def test_the_reference_is_that_of_the_code():
    made = runpy.run_path(str(ROOT / "docs/make_reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text() == made, "Run docs/make_reference.py."


def test_the_docs_name_only_real_flags():
    commands = typer.main.get_command(app).commands.values()
    parameters = [parameter for command in commands for parameter in command.params]
    real = {flag for parameter in parameters for flag in parameter.opts + parameter.secondary_opts}
    lines = [line for page in PAGES for line in page.read_text().splitlines()]
    ours = " ".join(line for line in lines if "benchmarks/" not in line and "pip " not in line)
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", ours)) <= real | {"--help"}


@pytest.mark.parametrize("document", PAGES, ids=lambda path: path.name)
def test_every_link_leads_to_a_file_and_its_heading(document):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", document.read_text()):
        target = document.parent / file if file else document
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings]


def test_the_example_of_an_optimizer_runs_with_its_one_line(store, monkeypatch):
    [code] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL
    )
    Path("shortest.py").write_text(code)
    monkeypatch.setattr(
        unstick.optimizers, "__path__", [*unstick.optimizers.__path__, str(Path.cwd())]
    )
    line = conditions._search("shortest", "shortest:shortest")
    monkeypatch.setattr(conditions, "BUILT_IN", [*conditions.BUILT_IN, line])
    assert "shortest+threshold" in set(scripted_export(conditions="shortest").table["condition"])
