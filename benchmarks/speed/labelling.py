"""Labelling beside transformers and CTranslate2, with the quality of each against fp32."""

import json
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from cases import CORPORA, ONE_OF_SEVEN, SEVERAL_OF_SEVEN, load_case
from measuring import UNSTICK, cold_folder, heading, row, timed_command
from sklearn.metrics import roc_auc_score
from turns import peer_turn, unstick_turn

from unstick.models.local.model import LocalModel
from unstick.models.local.scoring import against_best_rival
from unstick.tracking.exports.export import Export

OURS = "Unstick"
ROUND, FEW, SEVEN_LABEL_ITEMS, FITTED_ITEMS = 1500, 100, 400, 1000
COLUMNS = ["work", "runner", "items", "a second", "Unstick's ratio"]
COLUMNS += ["AUROC", "in fp32", "same labels", "peak MB"]


def flan_t5(scale):
    """flan-t5-base, with the definition"""
    _compare("google/flan-t5-base", {OURS: 1, "transformers": 2, "CTranslate2": 3}, scale)


def smollm(scale):
    """SmolLM2-360M-Instruct, with the definition and examples"""
    strides = {OURS: 1, "transformers": 3, "CTranslate2": 3}
    _compare("HuggingFaceTB/SmolLM2-360M-Instruct", strides, scale)


def workloads(exact, scale):
    """A title, a case, its rows, and whether it is one of the small jobs."""
    sizes = CORPORA | dict.fromkeys((ONE_OF_SEVEN, SEVERAL_OF_SEVEN), SEVEN_LABEL_ITEMS)
    cases = {name: load_case(name) for name in sizes}
    for name, case in cases.items():
        yield name, case, case.rows[: max(FEW, int(sizes[name] * scale))], False
    chat, unseen = cases["gametox"], CORPORA["gametox"] + FEW
    rows = chat.rows[unseen : unseen + max(FEW, int(FITTED_ITEMS * scale))]
    yield "gametox, fitted threshold", chat.fitted(exact, chat.rows[:FITTED_ITEMS]), rows, False
    for name, count in CORPORA.items():
        yield f"{name}, {FEW}", cases[name], cases[name].rows[count : count + FEW], True


def _compare(repository, strides, scale):
    heading(*COLUMNS)
    with cold_folder() as (folder, _), ExitStack() as stack:
        workers = {
            name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for name in strides
        }
        # The reference is not timed, so its answers may come from the usual cache.
        bench = Bench(LocalModel(f"hf/{repository}", precision="fp32"), workers, str(folder))
        bench.convert()
        for title, case, rows, small in workloads(bench.exact, scale):
            steps = dict.fromkeys(strides, 1) if small else strides
            bench.report(title, case, bench.in_python(case, rows, steps))
            if small:
                bench.report(f"{title}, command", case, bench.as_commands(case, rows))


@dataclass
class Record:
    """What one runner did."""

    rows: list = field(default_factory=list)
    probabilities: list = field(default_factory=list)
    seconds: float = 0.0
    peak: int = 0

    def add(self, rows, probabilities, seconds, peak):
        self.rows.append(rows)
        self.probabilities.append(probabilities)
        self.seconds += seconds
        self.peak = max(self.peak, peak)

    @property
    def speed(self):
        return sum(map(len, self.rows)) / self.seconds


@dataclass
class Bench:
    exact: LocalModel
    workers: dict
    answer_cache: str

    def convert(self):
        """A first use converts the weights, which is no part of any turn's time or memory."""
        case = load_case("gametox")
        for name in self.workers:
            with ProcessPoolExecutor(1, get_context("spawn")) as first:
                replace(self, workers={name: first})._turn(name, case, case.rows[-2:])

    def in_python(self, case, rows, strides):
        """With the weights loaded. Of each round, a slow runner takes every so-manyth text."""
        records = defaultdict(Record)
        for name in self.workers:
            self._turn(name, case, case.rows[-104:-100])
        for start in range(0, len(rows), ROUND):
            for name, stride in strides.items():
                some = rows[start : start + ROUND : stride]
                records[name].add(some, *self._turn(name, case, some))
        return records

    def _turn(self, name, case, rows):
        repository = self.exact.checkpoint.files.place
        if name == OURS:
            work = (unstick_turn, repository, self.answer_cache, case, rows)
        else:
            work = (peer_turn, name, repository, *case.for_peers(self.exact, rows))
        probabilities, *cost = self.workers[name].submit(*work).result()
        if name != OURS and case.task.multilabel:
            probabilities = np.array([against_best_rival(one)[:-1] for one in probabilities])
        return probabilities, *cost

    def as_commands(self, case, rows):
        """From the start of a process to its written file. Two labels only."""
        records = defaultdict(Record)
        with cold_folder() as (folder, environment):
            key = {"dataset": "benchmark", "condition": "definition"}
            Export(key, case.program(LocalModel(self.exact.name)), []).write_program(
                folder / "export"
            )
            rows[["text"]].to_csv(folder / "in.csv", index=False)
            command = [*UNSTICK, "annotate", "in.csv", "--program", "export", "--output", "out.csv"]
            cost = timed_command(command, folder, environment)
            said = pd.read_csv(folder / "out.csv")
            sure = said["confidence"].to_numpy()[:, None]
            records[OURS].add(
                rows, np.where(case.task.encode(said["prediction"]), sure, 1 - sure), *cost
            )

            (folder / "in.json").write_text(json.dumps(case.for_peers(self.exact, rows)))
            for name in self.workers.keys() - {OURS}:
                script = [sys.executable, Path(__file__).resolve().with_name("peers.py"), name]
                cost = timed_command(
                    [*script, self.exact.checkpoint.files.place, "in.json", "out.json"], folder
                )
                records[name].add(rows, json.loads((folder / "out.json").read_text()), *cost)
        return {name: records[name] for name in self.workers}

    def report(self, title, case, records):
        program = case.program(self.exact)
        for name, record in records.items():
            rows, own = pd.concat(record.rows), np.concatenate(record.probabilities)
            exact, gold = program.score(rows).probabilities, case.task.encode(rows["gold"])
            # Unstick gives no label to the few texts that the tokenizer cannot read.
            read = np.isfinite(exact).all(axis=1)
            own, exact, gold = own[read], exact[read], gold[read]
            same = (program.rule.choose(own) == program.rule.choose(exact)).all(axis=1).mean()
            ratio = "" if name == OURS else f"{records[OURS].speed / record.speed:.2f}"
            quality = (_auroc(gold, own), _auroc(gold, exact), f"{same:.2%}")
            row(
                title,
                name,
                f"{len(rows):,}",
                f"{record.speed:.1f}",
                ratio,
                *quality,
                f"{record.peak:,}",
            )


def _auroc(gold, probabilities):
    varied = gold.any(axis=0) & ~gold.all(axis=0)
    return f"{roc_auc_score(gold[:, varied], probabilities[:, varied]):.4f}" if varied.any() else ""
