"""Labelling a corpus with a distilled panel, beside a prompt and the full panel.

python benchmarks/corpus.py --dataset gametox [--model MODEL] [--items N]

The corpus is the data set's distinct texts, less the training rows. The time includes the teaching.
"""

import argparse
import os
import tempfile
import time

import pandas as pd

import unstick
from unstick.experiments.conditions import choose_conditions
from unstick.experiments.study import Study
from unstick.models.cache import Cache
from unstick.settings import Settings

MAX_LOSS, TEXTS_TO_TIME_THE_PROMPT = 0.01, 300


def measure(dataset: str, model: str, items: int | None) -> None:
    study = Study("corpus", [dataset], Settings(quiet=True, model=model))
    [job] = study.jobs(lambda data: choose_conditions("panel", data.task)[0])
    setup, test = job.setup, job.plan.splits[0].test
    panel, prompt = job.conditions[-1].build(setup), setup.prompt(examples=True)
    rest = job.dataset.rows[~job.dataset.rows["id"].isin([*setup.train["id"], *test["id"]])]
    corpus = pd.concat([test, rest.sample(frac=1, random_state=0)])[["text"]][:items]
    # This also loads the weights, so that neither side's time holds that.
    prompt.annotate([f"warm-up {time.time()} {number}" for number in range(300)])
    full = panel.always_asking().annotate(test)

    with tempfile.TemporaryDirectory() as cold:
        os.environ["UNSTICK_CACHE"] = cold
        setup.model.cache = panel.features.encoder._cache = Cache()
        began = time.perf_counter()
        prompt.annotate(corpus[-TEXTS_TO_TIME_THE_PROMPT:])
        slow = TEXTS_TO_TIME_THE_PROMPT / (time.perf_counter() - began)
        began, calls = time.perf_counter(), setup.model.usage.calls
        quick = unstick.annotate(corpus, panel, max_loss=MAX_LOSS)
        fast = len(corpus) / (time.perf_counter() - began)

    gold = setup.task.encode(test["gold"])
    before, after = (
        setup.objective.value(gold, setup.task.encode(own["prediction"][: len(test)]))
        for own in (full, quick)
    )
    print(
        f"{dataset}, {len(corpus):,} texts: the prompt labels {slow:.1f} a second. The distilled "
        f"panel labels {fast:.1f}, which is {fast / slow:.1f} times, with "
        f"{setup.model.usage.calls - calls:,} calls. "
        f"Its macro-F1 on the test items is {after:.3f}, and the full panel's {before:.3f}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="gametox")
    parser.add_argument("--model", default="hf/HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--items", type=int)
    arguments = parser.parse_args()
    measure(arguments.dataset, arguments.model, arguments.items)
