"""How many calls and tokens a Program needs for some texts, found without a call."""

from itertools import groupby

import numpy as np
import pandas as pd

from unstick.programs.items import as_items
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts import window
from unstick.programs.prompts.adapter import FIELD_TOKENS
from unstick.programs.prompts.prompt import Item
from unstick.programs.trained.panel import Panel
from unstick.programs.trained.retrieval import RetrievalProgram

# The tokens of so many texts are counted in each doubling of length, so that a few long ones show.
TEXTS_TO_SIZE = 16
# Providers ask about this many times more for an output token than for an input token.
OUTPUT_PRICE = 5


def workload(program: Program, rows: pd.DataFrame, count: int) -> tuple[int, int]:
    """The calls and prompt tokens for `count` texts like these. Written tokens count by price."""
    if isinstance(program, Panel):
        lost = program.features.unreadable(as_items(rows)).mean()
        asked = round(count * (lost + (1 - lost) * program.policy.asked_share))
        each = [workload(question, rows, asked) for question in program.questions.values()]
        return sum(calls for calls, _ in each), sum(tokens for _, tokens in each)
    assert isinstance(program, PromptProgram)
    prompts = [prompt for _, prompt in program.prompts]
    if isinstance(program, RetrievalProgram):
        some = program.module.demos[: program.count]
        prompts = [program.adapter.prompt(program.module.signature, some)]

    windows = program.windows(as_items(rows)).items
    count = round(count * len(windows) / max(len(rows), 1))
    parts: list[list[Item]] = []
    for _, group in groupby(sorted(windows, key=_size), lambda item: _size(item).bit_length()):
        step = -(-len(alike := list(group)) // TEXTS_TO_SIZE)
        parts += [alike[start : start + step] for start in range(0, len(alike), step)]
    typical, tokens = [part[len(part) // 2] for part in parts], 0.0
    for prompt in prompts:
        texts = [str(q.chat) for q in window.fit([prompt] * len(parts), typical, program.model)]
        tokens += np.average(program.model.count_tokens(texts), weights=list(map(len, parts)))
        tokens += OUTPUT_PRICE * FIELD_TOKENS / 2 if prompt.to_write else 0
    return count * len(prompts), int(count * tokens)


def _size(item: Item) -> int:
    return len("".join(item).encode())
