"""`dspy.MIPROv2`: a Bayesian search over instructions and sets of examples."""

from typing import Any

import dspy

from unstick.optimizers.setup import Setup
from unstick.optimizers.stock.search import StockSearch
from unstick.programs.prompted import PromptProgram

# For each effort, MIPROv2's own numbers of candidates and of rows to score them on.
SIZES = {"light": (6, 100), "medium": (12, 300), "heavy": (18, 1000)}


class _GivenInstructions(dspy.MIPROv2):  # type: ignore[misc]
    """The stock search. Only its proposal step is ours, since one bad proposal would abort it."""

    instructions: dict[int, list[str]]

    def _propose_instructions(self, *arguments: Any, **keywords: Any) -> dict[int, list[str]]:
        return self.instructions


def mipro(setup: Setup, definition: bool = True) -> PromptProgram:
    count, rows = SIZES[setup.effort]
    search = StockSearch(setup, rows, None if definition else setup.prompt(definition=False))
    proposals = setup.proposer.propose(search.start, search.shown, count - 1, setup.seed)

    options = {"auto": setup.effort, "seed": setup.seed, **search.demo_counts}

    def compile_(student: Any) -> Any:
        optimizer = _GivenInstructions(search.judge.metric, **options)
        both = enumerate(zip(student.predictors(), proposals.instructions, strict=True))
        optimizer.instructions = {at: [p.signature.instructions, *new] for at, (p, new) in both}
        return optimizer.compile(student, trainset=search.shown, valset=search.scored)

    return search.run(compile_, proposals.proposer, *proposals.notes)
