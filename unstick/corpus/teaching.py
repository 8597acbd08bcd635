"""`--max-loss`: the Program labels a sample of the corpus, to teach a cheap classifier."""

import pandas as pd

from unstick.corpus.preview import texts_to_teach, try_first_texts
from unstick.data.corpus import Corpus
from unstick.errors import UnstickError
from unstick.programs.items import as_items
from unstick.programs.program import Program
from unstick.programs.trained.cascade import Cascade
from unstick.programs.trained.panel import Panel
from unstick.progress import Progress
from unstick.task import Task


def distilled(program: Program, corpus: Corpus, max_loss: float, progress: Progress) -> Program:
    """The Program behind a classifier that it has taught, if the corpus is large enough."""
    from unstick.optimizers.distillation import distil

    if isinstance(program, Panel) and program.policy.zero_shot_bonus:
        raise UnstickError("--max-loss would break this panel's --max-corruption. Leave it out.")
    try_first_texts(program, corpus)
    size = texts_to_teach(corpus)
    sample = _distinct_sample(corpus, program.task, 2 * size)
    if program.model is None or len(sample) < 2 * size:
        progress.say("A cheap classifier would save little here, so the Program labels every text.")
        return program
    with progress.showing(size), progress.step("teaching", program.model, size, size):
        program = distil(program, as_items(sample[:size]), max_loss)
    if isinstance(program, Cascade):
        progress.say(
            f"A classifier learnt from the Program's labels for {size:,} texts. It passes on about "
            f"{program.asked_share:.0%}, to lose at most {max_loss:g} of macro-F1."
        )
    else:
        progress.say("A classifier saves no call within that loss, so the Program labels the rest.")
    return program


def _distinct_sample(corpus: Corpus, task: Task, size: int) -> pd.DataFrame:
    """Up to `size` distinct items. Their hashes draw them, so a rerun finds them in the cache."""
    drawn = None
    for items in (corpus.items(chunk, task) for chunk in corpus.chunks()):
        filled = items[items["text"].str.strip() != ""]
        lots = pd.util.hash_pandas_object(filled, index=False)
        drawn = pd.concat([drawn, filled.set_axis(lots)]).drop_duplicates().sort_index()[:size]
    return drawn
