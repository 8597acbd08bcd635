"""Labelling a corpus: the panel's speed beside the definition prompt's, and memory by size.

python benchmarks/corpus.py speed --dataset gametox
python benchmarks/corpus.py memory
"""

import argparse
import copy
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

import unstick
from unstick.experiments.conditions import choose_conditions
from unstick.experiments.settings import Settings
from unstick.experiments.study import Study
from unstick.programs.handwritten import hand_written
from unstick.programs.models.base import Model, Reply
from unstick.programs.models.cache import Cache


def speed(dataset: str, items: int) -> None:
    study = Study("corpus", [dataset], Settings(quiet=True))
    [job] = study.jobs(lambda data: choose_conditions("panel", data.task)[0])
    setup, test = job.setup, job.plan.splits[0].test
    panel = job.conditions[-1].build(setup)
    always = copy.copy(panel)
    always.policy = replace(panel.policy, doubt=None)
    for name, program in {"panel": panel, "panel, asking about every text": always}.items():
        chosen = setup.task.encode(program.annotate(test)["prediction"])
        print(
            f"{name}: macro-F1 {setup.objective.value(setup.task.encode(test['gold']), chosen):.3f}"
        )

    unseen = job.dataset.rows[~job.dataset.rows["id"].isin(setup.train["id"])]
    texts = unseen.sample(min(items, len(unseen)), random_state=0)
    speeds = {}
    with tempfile.TemporaryDirectory() as cold:
        setup.model.cache = panel.features.encoder._cache = Cache(Path(cold))
        # A tenth of the texts is enough to time the prompt.
        for name, (program, rows) in {
            "definition": (setup.prompt(), texts[::10]),
            "panel": (panel, texts),
        }.items():
            program.annotate(setup.train[:20])
            began = time.perf_counter()
            program.annotate(rows)
            speeds[name] = len(rows) / (time.perf_counter() - began)
    print(
        f"{dataset}: definition {speeds['definition']:.0f} and panel {speeds['panel']:.0f} "
        "distinct texts a "
        f"second, {speeds['panel'] / speeds['definition']:.1f} times; asks about "
        f"{panel.policy.asked_share:.0%}"
    )


class Instant(Model):
    """Takes no time or memory of its own, so that what is measured is the rest of the job."""

    identity = property(lambda self: {"model": "instant"})

    def _score(self, requests, state):
        yield dict.fromkeys(range(len(requests)), Reply(probabilities=(0.7, 0.3)))

    def _generate(self, prompts, sampling):
        raise NotImplementedError


def label_file(rows: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["UNSTICK_CACHE"] = folder
        corpus = Path(folder, "corpus.csv")
        for start in range(0, rows, 10_000):
            numbers = pd.Series(range(start, start + 10_000))
            part = pd.DataFrame(
                {"id": numbers, "text": "a distinct message, number " + numbers.astype(str)}
            )
            part.to_csv(corpus, mode="a", header=not start, index=False)
        program = hand_written(unstick.Task(labels=["toxic", "normal"]), Instant("instant"))
        began = time.perf_counter()
        unstick.annotate(corpus, program, Path(folder, "labelled.csv"), quiet=True)
        seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{rows:>9,} rows: {seconds:5.1f} s, peak memory {peak:,.0f} MB"


def memory() -> None:
    for rows in 100_000, 1_000_000:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print(fresh.submit(label_file, rows).result())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--dataset", default="gametox")
    parser.add_argument("--items", type=int, default=5000)
    arguments = parser.parse_args()
    speed(arguments.dataset, arguments.items) if arguments.what == "speed" else memory()
