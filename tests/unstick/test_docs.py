import re
import runpy
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
from exports import scripted_export
from scripted import chat

import unstick.optimizers
from unstick.cli import app, main
from unstick.experiments import conditions

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    )


def test_the_tutorial_runs_as_written(store):
    chat(60).to_csv("coded.csv", index=False)
    corpus = chat(240)[60:].reset_index(drop=True)
    corpus[["text"]].to_csv("corpus.csv", index=False)

    def filled(sheet):
        return sheet.assign(label=corpus["label"].to_numpy()[sheet["row"] - 1])

    for command in "".join(blocks("sh")).replace("\\\n", " ").splitlines():
        main(shlex.split(command)[1:])
        if command.startswith("unstick sample"):
            filled(pd.read_csv("sheet.csv")).to_csv("sheet.csv", index=False)
    toxic = pd.read_csv("shares.csv").set_index("label").loc["toxic"]
    assert toxic["share_low"] < 1 / 3 < toxic["share_high"]

    first, second = blocks("python")
    exec(first, names := {})
    names["sheet"] = filled(names["sheet"])
    exec(second, names)
    assert names["shares"]["share"][0] == pytest.approx(toxic["share"])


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
