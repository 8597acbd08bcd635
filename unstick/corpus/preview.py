"""What is found out before a corpus is labelled: the size of the job, and whether it can work."""

import numpy as np
import pandas as pd

from unstick.data.corpus import Corpus
from unstick.models.readability import TEXTS_TO_READ, check_answers, check_readable
from unstick.programs.program import Program
from unstick.programs.trained.panel import Panel
from unstick.programs.workload import workload
from unstick.progress import Progress

# A Model that fails on most of this many texts will not do better on the rest.
FIRST_LOOK = 100
# The sample that teaches a cheap classifier: its share of the rows, and its least and most texts.
TAUGHT_SHARE, TAUGHT = 0.03, (1000, 3000)


def preview_of(program: Program, corpus: Corpus, progress: Progress, teaches: bool) -> pd.DataFrame:
    """The rows, calls, tokens and cost of the job. Refuses a corpus that is mostly unreadable."""
    calls = tokens = 0
    model, drawn, rng = program.model, None, np.random.default_rng(0)
    for chunk in corpus.chunks():
        if model and len(chunk):
            items = corpus.items(chunk, program.task)
            with model.budget.frozen():
                more_calls, more_tokens = workload(program, items, len(items))
            calls, tokens = calls + more_calls, tokens + more_tokens
            lots = items["text"].set_axis(rng.random(len(items)))
            drawn = pd.concat([drawn, lots]).sort_index().head(TEXTS_TO_READ)
    if teaches and drawn is not None and isinstance(program, Panel):
        # To teach, a panel asks about texts that it would have settled alone.
        taught = workload(program.always_asking(), drawn.to_frame("text"), texts_to_teach(corpus))
        calls, tokens = calls + taught[0], tokens + taught[1]
    if model and drawn is not None:
        # A panel has other parts to read with, and marks the rows that none of them can.
        progress.say(*check_readable(model, drawn, "the input", not isinstance(program, Panel)))
    cost = model.estimate(calls, tokens) if model else 0.0
    preview = pd.DataFrame({"rows": [corpus.size], "calls": calls, "tokens": tokens, "cost": cost})
    return preview.astype({"cost": float})


def texts_to_teach(corpus: Corpus) -> int:
    return int(np.clip(corpus.size * TAUGHT_SHARE, *TAUGHT))


def try_first_texts(program: Program, corpus: Corpus) -> None:
    """Label the first texts, and stop if the Model fails on most of them."""
    items = corpus.items(corpus.head, program.task)[:FIRST_LOOK]
    items = items[items["text"].str.strip() != ""]
    if program.model and len(items) >= FIRST_LOOK // 10:
        check_answers(program.score(items).status, program.model, "the Program")
