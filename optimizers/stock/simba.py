"""`dspy.SIMBA`: examples and advice, drawn from the rows on which its candidates differ most."""

from functools import partial

import dspy

from unstick.optimizers.setup import SEARCH_CALLS, Setup
from unstick.optimizers.stock.search import StockSearch
from unstick.programs.prompted import PromptProgram

# A step runs about twice CANDIDATES prompts on a batch, and the last ones run on all rows.
BATCH, CANDIDATES, CALLS_A_STEP, CALLS_A_ROW = 16, 3, 250, 12
NO_ADVICE = "The model cannot write advice, so it added only examples. --proposer names a writer."


def simba(setup: Setup) -> PromptProgram:
    calls, proposer = SEARCH_CALLS[setup.effort], setup.proposer
    search = StockSearch(setup, calls // CALLS_A_ROW)
    optimizer = dspy.SIMBA(
        metric=search.judge.metric,
        bsize=min(BATCH, len(search.scored)),
        num_candidates=CANDIDATES,
        max_steps=round(calls / CALLS_A_STEP),
        max_demos=search.demos,
        prompt_model=proposer.lm(setup.seed),
    )
    compile_ = partial(optimizer.compile, trainset=search.scored, seed=setup.seed)
    if proposer.model:
        return search.run(compile_, proposer.name)
    optimizer.strategies = [s for s in optimizer.strategies if "demo" in s.__name__]
    return search.run(compile_, "", NO_ADVICE)
