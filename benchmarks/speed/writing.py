"""Sixteen instructions, written together and one by one."""

import time

from cases import CHAT_MODEL, load_case
from measuring import cold_folder, heading, row

from unstick.models.base import Sampling
from unstick.models.cache import Cache
from unstick.models.local.model import LocalModel
from unstick.optimizers.proposer import codebook

PROPOSALS, TOKENS = 16, 60


def proposals(scale):
    """SmolLM3-3B writes sixteen proposals, of up to 60 tokens, for gametox's prompt"""
    heading("written", "proposals", "seconds each", "ratio")
    model = LocalModel(f"hf/{CHAT_MODEL}")
    case = load_case("gametox", examples=4)
    start = f"{codebook(case.program(model))}\n\nWrite a better instruction, in two sentences."
    prompts = [
        f"{start} It should get this text right: {text}" for text in case.rows["text"][:PROPOSALS]
    ]
    samplings = [Sampling(TOKENS, 1.0, seed) for seed in range(PROPOSALS)]
    alone = max(2, int(PROPOSALS * scale))

    def seconds_each(batches):
        with cold_folder() as (folder, _):
            model.cache, began = Cache(folder), time.perf_counter()
            count = sum(len(model.generate(prompts[some], samplings[some])) for some in batches)
            return (time.perf_counter() - began) / count

    with cold_folder() as (folder, _):
        model.cache = Cache(folder)
        model.generate(["Hello"], Sampling(1))
    together = seconds_each([slice(None)])
    one_by_one = seconds_each([slice(at, at + 1) for at in range(alone)])
    row("together", PROPOSALS, f"{together:.2f}", "")
    row("one by one", alone, f"{one_by_one:.2f}", f"{one_by_one / together:.1f}")
