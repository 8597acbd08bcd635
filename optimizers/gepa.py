"""`dspy.GEPA`: instructions that evolve by reflection on the Program's mistakes."""

from itertools import cycle
from typing import Any

import dspy

from unstick.optimizers.balanced import BalancedMetric, balanced_sets
from unstick.optimizers.effort import SEARCH_CALLS
from unstick.optimizers.finish import finished
from unstick.optimizers.guard import guarded
from unstick.optimizers.proposer import PHRASINGS
from unstick.optimizers.setup import Setup
from unstick.programs.models.bridge import as_lm
from unstick.programs.program import Search
from unstick.programs.prompted import PromptProgram

# So that the budget pays for about six candidates on all the scored rows.
FULL_EVALUATIONS = 7
ROWS_TO_REFLECT_ON = 8


def gepa(setup: Setup) -> PromptProgram:
    start, proposer, seed = setup.prompt(), setup.proposer, setup.seed
    calls = SEARCH_CALLS[setup.effort]
    shown, scored = balanced_sets(setup.searchable, start.task, calls // FULL_EVALUATIONS)
    score = BalancedMetric(start.task, scored)

    def metric(
        gold: Any, prediction: Any, trace: Any = None, name: Any = None, own: Any = None
    ) -> Any:
        feedback = f"The right label is {gold.label}. The answer was {prediction.label}."
        return dspy.Prediction(score=score(gold, prediction), feedback=feedback)

    if proposer.model:
        writing = {"reflection_lm": as_lm(proposer.model, temperature=1.0, seed=seed)}
    else:
        phrasings = cycle(
            proposer.propose(start, shown, len(PHRASINGS), seed) or [start.instruction]
        )
        writing = {"instruction_proposer": lambda **_: {"predict": next(phrasings)}}

    with guarded(start.model):
        optimizer = dspy.GEPA(
            metric,
            max_metric_calls=min(calls, 2 * FULL_EVALUATIONS * len(scored)),
            reflection_minibatch_size=min(ROWS_TO_REFLECT_ON, len(shown)),
            # With weights for balance, a score of 1 does not mean that an answer was right.
            skip_perfect_score=False,
            track_stats=True,
            seed=seed,
            **writing,
        )
        found = optimizer.compile(start, trainset=shown, valset=scored)
    trials = tuple(found.detailed_results.val_aggregate_scores)
    return finished(start, found, Search(trials, len(trials), proposer.name))
