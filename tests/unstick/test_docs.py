import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
from scripted import chat

from unstick.cli import app, main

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


def test_the_docs_name_every_flag_and_no_other():
    commands = typer.main.get_command(app).commands.values()
    real = {
        flag
        for command in commands
        for parameter in command.params
        for flag in parameter.opts + parameter.secondary_opts
        if flag[:2] == "--"
    }
    lines = [line for page in PAGES for line in page.read_text().splitlines()]
    ours = " ".join(line for line in lines if "benchmarks/" not in line and "pip " not in line)
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", ours)) | {"--browser", "--help"} == real | {
        "--help"
    }


@pytest.mark.parametrize("document", PAGES, ids=lambda path: path.name)
def test_every_link_leads_to_a_file(document):
    links = re.findall(r"\]\((?!http)([^)#]+)", document.read_text())
    assert not [link for link in links if not (document.parent / link).exists()]
