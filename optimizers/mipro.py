"""`dspy.MIPROv2`: a Bayesian search over instructions and sets of examples."""

from typing import Any

import dspy
from dspy.teleprompt.mipro_optimizer_v2 import AUTO_RUN_SETTINGS

from unstick.optimizers.balanced import BalancedMetric, balanced_sets
from unstick.optimizers.finish import finished
from unstick.optimizers.guard import guarded
from unstick.optimizers.setup import Setup
from unstick.programs.examples import example_count
from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram


class _GivenInstructions(dspy.MIPROv2):  # type: ignore[misc]
    """The stock search. Only its proposal step is ours, since one bad proposal would abort it."""

    instructions: list[str]

    def _propose_instructions(self, *arguments: Any, **keywords: Any) -> dict[int, list[str]]:
        return {0: self.instructions}


def mipro(setup: Setup, definition: bool = True) -> PromptProgram:
    start, proposer, seed = setup.prompt(definition), setup.proposer, setup.seed
    size = AUTO_RUN_SETTINGS[setup.effort]
    shown, scored = balanced_sets(setup.searchable, start.task, size["val_size"])
    proposals = proposer.propose(start, shown, size["n"] - 1, seed)
    count = example_count(start.task)
    with guarded(start.model):
        optimizer = _GivenInstructions(
            BalancedMetric(start.task, scored),
            auto=setup.effort,
            max_bootstrapped_demos=count,
            max_labeled_demos=count,
            seed=seed,
        )
        optimizer.instructions = [start.instruction, *proposals]
        found = optimizer.compile(start, trainset=shown, valset=scored)

    logs = [log for _, log in sorted(found.trial_logs.items())]
    trials = tuple(log.get("mb_score", log.get("full_eval_score")) / 100 for log in logs)
    tried = {
        entry["program"].prompt for entry in found.candidate_programs + found.mb_candidate_programs
    }
    notes = () if proposals else (f"{proposer.name} wrote no usable instruction.",)
    return finished(start, found, Search(trials, len(tried), proposer.name, notes))
