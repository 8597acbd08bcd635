"""Labelling on Unstick's path against the same prompt through `generate`, one item at a time.

python benchmarks/speed.py [--dataset gametox] [--items 300]
"""

import argparse
import os
import tempfile
import time

import torch

from unstick.experiments.data.load import load_dataset
from unstick.experiments.settings import DEFAULT_MODEL
from unstick.programs.handwritten import hand_written
from unstick.programs.models.local.model import LocalModel
from unstick.programs.program import as_items

ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default=None)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--items", type=int, default=200, help="for each round")
    arguments = parser.parse_args()
    dataset = load_dataset(arguments.dataset)

    with tempfile.TemporaryDirectory() as cold:
        os.environ["UNSTICK_CACHE"] = cold
        ours = LocalModel(arguments.model)
        program = hand_written(dataset.task, ours, dataset.task.definition)
        # As transformers loads it by default, and in the precision that Unstick chose.
        peers = {
            name: LocalModel(arguments.model, precision=name) for name in {"fp32", ours.precision}
        }

        def generate(model: LocalModel, rows) -> None:
            for item in as_items(rows):
                prompt = model.tokenizer.prompts([program.fitted_prompt.render(item)])
                model.network.generate(torch.tensor(prompt, device=model.device), max_new_tokens=4)

        runners = {f"Unstick, {ours.precision}": (program.annotate, 1)}
        for name, model in sorted(peers.items()):
            # A tenth of the items is enough to time these.
            runners[f"generate, {name}"] = (lambda rows, model=model: generate(model, rows), 10)
        speeds = _in_turns(runners, dataset.rows.sample(frac=1, random_state=0), arguments.items)

    fastest = next(iter(speeds.values()))
    for name, speed in speeds.items():
        print(f"{name:16} {speed:6.1f} items a second; Unstick is {fastest / speed:.1f} times that")


def _in_turns(runners: dict, rows, items: int) -> dict[str, float]:
    done, seconds = dict.fromkeys(runners, 0), dict.fromkeys(runners, 0.0)
    for label, _ in runners.values():
        label(rows[-4:])  # Loads the weights.
    for start in range(0, ROUNDS * items, items):
        for name, (label, step) in runners.items():
            some = rows[start : start + items : step]
            began = time.perf_counter()
            label(some)
            seconds[name] += time.perf_counter() - began
            done[name] += len(some)
    return {name: done[name] / seconds[name] for name in runners}


if __name__ == "__main__":
    main()
