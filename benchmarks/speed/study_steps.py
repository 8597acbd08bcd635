"""Each step of a study, on a small and a large file. A stand-in takes the place of the model."""

import os
import time
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from growth import Instant
from measuring import UNSTICK, cold_folder, heading, row, timed_command

import unstick

CODEBOOK = """
[variables.tone]
labels = ["toxic", "normal"]
[variables.topic]
labels = ["play", "other"]
"""
ESTIMATE = "estimate labelled.csv --sample sheet.csv --task codebook.toml"
COMMANDS = {
    "`sample`, raw": "sample corpus.csv --task codebook.toml --output first.csv",
    "`sample`, by doubt and group": "sample labelled.csv --task codebook.toml --output sheet.csv "
    "--group-column forum",
    "`estimate`, with differences": f"{ESTIMATE} --group-column forum",
    "`estimate --formula`, clustered": f"{ESTIMATE} --formula toxic~forum+year "
    "--cluster-column thread",
    "`estimate --corrected`": f"{ESTIMATE} --corrected corrected.csv",
}


def _times(count, folder, environment):
    rng = np.random.default_rng(0)
    words = pd.DataFrame(rng.integers(50_000, size=(count, 4))).astype(str)
    rows = pd.DataFrame({"id": range(count), "text": words[0].str.cat(words[[1, 2, 3]], " ")})
    rows = rows.assign(forum=rng.choice(list("abc"), count), year=rng.integers(2015, 2025, count))
    rows = rows.assign(thread=rng.integers(count // 20, size=count))
    rows.to_csv(folder / "corpus.csv", index=False)
    truth = {
        "tone": rng.choice(["toxic", "normal"], count),
        "topic": rng.choice(["play", "other"], count),
    }
    rows.assign(**truth).to_csv(folder / "coded.csv", index=False)
    Path("codebook.toml").write_text(CODEBOOK)
    given = {"task": "codebook.toml", "model": Instant("instant"), "quiet": True}

    began = time.perf_counter()
    unstick.annotate("corpus.csv", output="labelled.csv", review=200, **given)
    yield "`annotate --task --review`, in Python", f"{time.perf_counter() - began:.1f}"
    began = time.perf_counter()
    unstick.optimize("coded.csv", conditions="few-shot", out="v1", **given)
    yield "`optimize` with two prompts, in Python", f"{time.perf_counter() - began:.1f}"
    for name, command in COMMANDS.items():
        seconds, peak = timed_command([*UNSTICK, *command.split()], folder, environment)
        yield name, f"{seconds:.1f} ({peak:,} MB)"
        if "--output sheet.csv" in command:
            sheet = pd.read_csv("sheet.csv")
            coded = {name: labels[sheet["row"] - 1] for name, labels in truth.items()}
            sheet.assign(**coded).to_csv("sheet.csv", index=False)


def steps(scale):
    """The steps of a study"""
    sizes, times = (1000, int(1_000_000 * scale)), []
    for count in sizes:
        with (
            cold_folder() as (folder, environment),
            chdir(folder),
            patch.dict(os.environ, environment),
        ):
            times.append(dict(_times(count, folder, environment)))
    heading("seconds, with two variables", *(f"{count:,} rows" for count in sizes))
    for name in times[0]:
        row(name, *(own[name] for own in times))
