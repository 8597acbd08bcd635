"""How many labels the review loop saves, against labelling random rows.

python benchmarks/review.py [--dataset NAME]...

`supervised` starts from 100 random labels. Each round, it labels a pool, and the rows of its review
sheet get their true labels. The figures are macro-F1 on the fixed test rows, over five seeds.
"""

import argparse
from collections.abc import Iterator

import pandas as pd

from unstick.corpus.review import ReviewSheet
from unstick.data.corpus import Corpus
from unstick.data.dataset import Dataset
from unstick.data.load import load_dataset
from unstick.data.splits.additions import with_training
from unstick.data.splits.plan import Plan, plan_splits
from unstick.models.budget import Budget
from unstick.models.opening import open_model
from unstick.objectives import Objective
from unstick.optimizers.setup import Setup
from unstick.optimizers.supervised import supervised
from unstick.programs.variables import Programs
from unstick.settings import DEFAULT_MODEL, Access, FileOptions
from unstick.tracking.exports.export import fingerprint

START, SIZES, POOL, SEEDS = 100, (178, 256, 333, 500, 750), 6000, 5
UNASKED = open_model(DEFAULT_MODEL, Access(), Budget())


def fitted(dataset: Dataset, plan: Plan) -> tuple[object, float]:
    task, test = dataset.task, plan.splits[0].test
    program = supervised(Setup(task, UNASKED, plan.final, Objective()))
    said = task.encode(program.annotate(test)["prediction"])
    return program, Objective().value(task.encode(test["gold"]), said)


def scores(dataset: Dataset, seed: int) -> Iterator[tuple[str, int, float]]:
    for size in 333, 500, 750, 1000:
        yield "random", size, fitted(dataset, plan_splits(dataset, size, None, None, seed))[1]
    plan = plan_splits(dataset, START, None, None, seed)
    pool = plan_splits(dataset, POOL, None, None, 0).final
    corpus, program = Corpus(pool[["text"]], FileOptions()), fitted(dataset, plan)[0]
    for before, size in zip((START, *SIZES), SIZES, strict=False):
        known = {"": list(map(fingerprint, plan.final["text"]))}
        review = ReviewSheet(size - before, corpus, Programs({"": program}), known)
        for chunk in corpus.chunks():
            review.add(chunk, {"": program.annotate(chunk)})
        plan = with_training(plan, pool.iloc[review.sheet()["row"] - 1], dataset.task)
        program, score = fitted(dataset, plan)
        yield "review", size, score


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", action="append")
    for name in parser.parse_args().dataset or ["gametox", "twitter-hate"]:
        data = load_dataset(name)
        rows = [row for seed in range(SEEDS) for row in scores(data, seed)]
        table = pd.DataFrame(rows, columns=["rows", "labels", "macro_f1"])
        print(name, table.pivot_table("macro_f1", "rows", "labels").round(3), sep="\n", flush=True)
