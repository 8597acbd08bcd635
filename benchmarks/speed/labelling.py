"""Labelling beside its peers, and the quality of its arithmetic against fp32."""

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
from cases import CHAT_MODEL, load_case
from measuring import UNSTICK, cold_folder, heading, row, timed_command
from sklearn.metrics import roc_auc_score
from turns import peer_turn, unstick_turn

from unstick.evaluation.keys import Key
from unstick.models.local.int8 import PACK_AT_CALL
from unstick.models.local.model import LocalModel
from unstick.objectives import Objective
from unstick.programs.rule import Rule
from unstick.tracking.exports.export import Export

OURS, ROUNDS, FEW = "Unstick", 3, 100
T5, SMALL_CHAT_MODEL = "google/flan-t5-base", "HuggingFaceTB/SmolLM2-360M-Instruct"
CHAT_PEERS = ["transformers", "llama.cpp"]


def flan_t5(scale):
    """flan-t5-base"""
    sizes = {("gametox", 0): 240, ("olid", 0): 180, ("jigsaw", 0): 90}
    _compare(T5, ["transformers", "CTranslate2"], sizes, scale)


def smollm2(scale):
    """SmolLM2-360M-Instruct"""
    sizes = {("gametox", 4): 252, ("gametox", 48): 180, ("olid", 4): 72, ("olid", 48): 36}
    _compare(SMALL_CHAT_MODEL, CHAT_PEERS, sizes, scale)


def smollm3(scale):
    """SmolLM3-3B"""
    sizes = {("gametox", 4): 150, ("gametox", 48): 150, ("olid", 4): 24, ("olid", 48): 24}
    _compare(CHAT_MODEL, CHAT_PEERS, sizes, scale)


def quality(scale):
    """The fastest precision, less fp32. Each fits its own threshold on these items"""
    heading("model", "work", "items", "AUROC", "macro-F1", "with a threshold", "same labels")
    for repository, examples, sizes in (
        (T5, 0, (1000, 500)),
        (SMALL_CHAT_MODEL, 4, (1000, 300)),
        (CHAT_MODEL, 4, (500, 0)),
    ):
        models = [LocalModel(f"hf/{repository}", precision=own) for own in (None, "fp32")]
        for name, size in zip(("gametox", "olid"), sizes, strict=True):
            case = load_case(name, examples)
            if len(rows := case.rows[: int(size * scale)]):
                scores = [case.program(model).score(rows).probabilities for model in models]
                row(Path(repository).name, name, *_gaps(case.task.encode(rows["gold"]), *scores))


def _gaps(gold, rough, exact):
    # Unstick gives no label to the few texts that the tokenizer cannot read.
    read = np.isfinite(exact).all(axis=1)
    gold, rough, exact = gold[read], rough[read], exact[read]
    objective = Objective()

    def labels(shares):
        return [rule.choose(shares) for rule in (Rule(), Rule.fit(shares, gold, objective))]

    def figures(shares):
        macro_f1 = [objective.value(gold, chosen) for chosen in labels(shares)]
        return np.array([roc_auc_score(gold, shares), *macro_f1])

    same = [(a == b).all(axis=1).mean() for a, b in zip(labels(rough), labels(exact), strict=True)]
    gaps = [f"{gap:+.4f}" for gap in figures(rough) - figures(exact)]
    return f"{len(gold):,}", *gaps, f"{same[0]:.1%}; {same[1]:.1%}"


def _compare(repository, peers, sizes, scale):
    heading("work", "runner", "items", "a second", "Unstick's ratio", "same labels", "peak MB")
    with cold_folder() as (folder, _), ExitStack() as stack:
        workers = {
            name: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn")))
            for name in (OURS, *peers)
        }
        bench = Bench(LocalModel(f"hf/{repository}"), workers, str(folder))
        bench.convert()
        cases = {work: load_case(*work) for work in sizes}
        bench.warm_up(next(iter(cases.values())))
        for (name, examples), case in cases.items():
            rows = case.rows[: max(3 * ROUNDS, int(sizes[name, examples] * scale))]
            _report(f"{name}, {examples} examples", bench.in_python(case, rows))
        stack.close()
        (name, examples), case = next(iter(cases.items()))
        _report(f"{name}, {examples} examples, command", bench.as_commands(case, case.rows[:FEW]))


def _report(title, records):
    ours = records[OURS]
    for name, record in records.items():
        ratio, same = f"{ours.speed / record.speed:.2f}", (record.labels == ours.labels).mean()
        against = ("", "") if name == OURS else (ratio, f"{same:.0%}")
        row(title, name, len(record.labels), f"{record.speed:.1f}", *against, f"{record.peak:,}")


@dataclass
class Record:
    """What one runner did."""

    probabilities: list = field(default_factory=list)
    seconds: float = 0.0
    peak: int = 0

    def add(self, probabilities, seconds, peak):
        self.probabilities.append(probabilities)
        self.seconds += seconds
        self.peak = max(self.peak, peak)

    @property
    def labels(self):
        return np.concatenate(self.probabilities).argmax(axis=1)

    @property
    def speed(self):
        return len(self.labels) / self.seconds


@dataclass
class Bench:
    model: LocalModel
    workers: dict
    answer_cache: str

    def convert(self):
        """A first use converts the weights, which is no part of any turn's time or memory."""
        case = load_case("gametox")
        for name in self.workers:
            with ProcessPoolExecutor(1, get_context("spawn")) as first:
                replace(self, workers={name: first})._turn(name, case, case.rows[-2:])

    def warm_up(self, case):
        """Unstick packs its weights only once they have been used a dozen times."""
        for at in range(PACK_AT_CALL):
            self._turn(OURS, case, case.rows.iloc[[-300 - at]])

    def in_python(self, case, rows):
        """With the weights loaded and the prefix cached, as for most of a corpus."""
        records = defaultdict(Record)
        for name in self.workers:
            self._turn(name, case, case.rows[-204:-200])
        for start in range(ROUNDS):
            for name in self.workers:
                records[name].add(*self._turn(name, case, rows[start::ROUNDS]))
        return records

    def _turn(self, name, case, rows):
        repository = self.model.checkpoint.files.place
        if name == OURS:
            work = (unstick_turn, repository, self.answer_cache, case, rows)
        else:
            work = (peer_turn, name, repository, *case.for_peers(self.model, rows))
        return self.workers[name].submit(*work).result()

    def as_commands(self, case, rows):
        """From the start of a process to its written file. Two labels only."""
        records = defaultdict(Record)
        with cold_folder() as (folder, environment):
            key = Key("benchmark", self.model.name, "definition")
            Export(key, case.program(self.model), []).write_program(folder / "export")
            rows[["text"]].to_csv(folder / "in.csv", index=False)
            command = [*UNSTICK, "annotate", "in.csv", "--program", "export", "--output", "out.csv"]
            cost = timed_command(command, folder, environment)
            said = pd.read_csv(folder / "out.csv")
            records[OURS].add(
                case.task.encode(said["prediction"].fillna(case.task.names[0])), *cost
            )

            (folder / "in.json").write_text(json.dumps(case.for_peers(self.model, rows)))
            for name in self.workers.keys() - {OURS}:
                script = [sys.executable, Path(__file__).resolve().with_name("peers.py"), name]
                cost = timed_command(
                    [*script, self.model.checkpoint.files.place, "in.json", "out.json"], folder
                )
                records[name].add(json.loads((folder / "out.json").read_text()), *cost)
        return {name: records[name] for name in self.workers}
