"""How the work around the model grows. Stand-ins take the place of the model and the encoder."""

import os
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import cold_folder, heading, peak_megabytes, row

import unstick
from unstick.data.load import load_dataset
from unstick.data.splits.plan import plan_splits
from unstick.experiments.comparison import judged
from unstick.experiments.conditions import choose_conditions
from unstick.experiments.study import Study
from unstick.experiments.tables import tabulate
from unstick.models.base import Answers, Model, Reply
from unstick.models.encoders.embeddings import Encoder
from unstick.programs.examples import as_examples
from unstick.programs.handwritten import MISALIGNED, hand_written
from unstick.programs.trained.retrieval import RetrievalProgram
from unstick.settings import Settings
from unstick.tracking.report.page import write_report

TASK = unstick.Task(labels=["toxic", "normal"], definition="A message is toxic if it insults.")


class Instant(Model):
    identity = property(lambda self: {"model": "instant"})

    def _score(self, requests, depths):
        shares = (zlib.crc32(prompt.encode()) / 2**32 for prompt, _ in requests)
        yield {at: Reply(probabilities=(share, 1 - share)) for at, share in enumerate(shares)}

    def _generate(self, requests):
        raise NotImplementedError


def messages(count, start=0):
    numbers = pd.Series(range(start, start + count))
    labels = np.where(numbers % 4, "normal", "toxic")
    return pd.DataFrame(
        {"text": "a distinct message, number " + numbers.astype(str), "label": labels}
    )


def message_file(count):
    for start in range(0, count, 10_000):
        messages(10_000, start).to_csv("messages.csv", mode="a", header=not start, index=False)
    return "messages.csv"


def read_and_split(count):
    """reading and splitting rows"""
    file = message_file(count)
    return lambda: plan_splits(load_dataset(file), None, None, None, 0)


def annotate(count):
    """annotating rows, from CSV to CSV"""
    file, program = message_file(count), hand_written(TASK, Instant("instant"))
    return lambda: unstick.annotate(file, program, "labelled.csv", quiet=True)


def cache(count):
    """storing answers in the cache, and reading them back"""
    model, answers = Instant("instant"), Answers(("toxic", "normal"))

    def work():
        for start in 2 * [*range(0, count, 5000)]:
            model.score([f"prompt {number}" for number in range(start, start + 5000)], answers)

    return work


def retrieval(count):
    """retrieval for 1,000 texts among examples"""
    Encoder._compute = lambda self, texts: np.random.default_rng(0).normal(size=(len(texts), 384))
    start, rows = hand_written(TASK, Instant("instant")), messages(count).assign(beside="")
    pool, texts = rows.rename(columns={"label": "gold"}), messages(1000, count)
    return lambda: RetrievalProgram(
        start.varied(examples=as_examples(pool)), 4, Encoder()
    ).annotate(texts)


def _finished_study(count):
    names = ["definition", *(f"misaligned-{name}" for name in MISALIGNED)]
    settings = Settings(
        task=TASK, model=Instant("instant"), test_size=count, train_size=100, quiet=True
    )
    study = Study("optimize", [messages(2 * count + 200)], settings)
    study.run(study.jobs(lambda data: choose_conditions(names, data.task)[0]))
    return study


def _judge(study):
    objective = study.runs[0].entries[0].setup.objective
    return judged(study.findings([], *tabulate(study.runs)), objective, lambda winner: [])[0]


def intervals(count):
    """intervals and tests for 16 rows of results, on items"""
    study = _finished_study(count)
    return lambda: _judge(study)


def report(count):
    """the report on those"""
    findings = _judge(_finished_study(count))
    return lambda: write_report(findings, Path())


LARGE = {
    read_and_split: 1_000_000,
    annotate: 1_000_000,
    cache: 1_000_000,
    retrieval: 100_000,
    intervals: 10_000,
    report: 10_000,
}


def _measure(prepare, count):
    with cold_folder() as (folder, environment):
        os.chdir(folder)
        os.environ.update(environment)
        work = prepare(count)
        began = time.perf_counter()
        work()
        return time.perf_counter() - began, peak_megabytes()


def tenfold(scale):
    """Ten times the size"""
    heading("work", "size", "seconds", "at a tenth", "ratio", "peak MB", "at a tenth")
    for prepare, usual in LARGE.items():
        count, costs = int(usual * scale), []
        for size in count, count // 10:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                costs.append(fresh.submit(_measure, prepare, size).result())
        (large, small), peaks = zip(*costs, strict=True)
        times = (f"{figure:.1f}" for figure in (large, small, large / small))
        row(prepare.__doc__, f"{count:,}", *times, *(f"{peak:,}" for peak in peaks))
