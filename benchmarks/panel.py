"""The panel's speed on a corpus, beside the definition prompt's.

python benchmarks/panel.py --dataset gametox
"""

import argparse
import copy
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from unstick.experiments.conditions import choose_conditions
from unstick.experiments.study import Study
from unstick.models.cache import Cache
from unstick.settings import Settings


def speed(dataset: str, items: int) -> None:
    study = Study("corpus", [dataset], Settings(quiet=True))
    [job] = study.jobs(lambda data: choose_conditions("panel", data.task)[0])
    setup, test = job.setup, job.plan.splits[0].test
    panel = job.conditions[-1].build(setup)
    always = copy.copy(panel)
    always.policy = replace(panel.policy, deferral_margin=None)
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="gametox")
    parser.add_argument("--items", type=int, default=5000)
    arguments = parser.parse_args()
    speed(arguments.dataset, arguments.items)
