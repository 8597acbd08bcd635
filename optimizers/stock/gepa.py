"""`dspy.GEPA`: instructions that evolve by reflection on the Program's mistakes."""

from itertools import cycle
from typing import Any

import dspy
from dspy.teleprompt.gepa.instruction_proposal import InstructionProposer

from unstick.optimizers.proposer import PHRASINGS, codebook
from unstick.optimizers.setup import SEARCH_CALLS, Setup
from unstick.optimizers.stock.search import StockSearch
from unstick.programs.prompted import PromptProgram

# So that the budget pays for about six candidates on all the scored rows.
FULL_EVALUATIONS = 7
ROWS_TO_REFLECT_ON = 8
LABELS_IN_FEEDBACK = 5


def gepa(setup: Setup) -> PromptProgram:
    proposer, calls = setup.proposer, SEARCH_CALLS[setup.effort]
    search = StockSearch(setup, calls // FULL_EVALUATIONS)
    start = search.start

    def metric(
        gold: Any, prediction: Any, trace: Any = None, name: Any = None, _: Any = None
    ) -> Any:
        score = search.judge.metric(gold, prediction)
        return dspy.Prediction(score=score, feedback=feedback(gold.label, prediction))

    if proposer.model:
        writer = InstructionProposer(additional_instructions=codebook(start))
    else:
        phrased = proposer.propose(start, search.shown, len(PHRASINGS), setup.seed).instructions
        turns = {
            name: cycle(own or [predictor.signature.instructions])
            for (name, predictor), own in zip(start.named_predictors(), phrased, strict=True)
        }

        def writer(components_to_update: list[str], **_: Any) -> dict[str, str]:
            return {name: next(turns[name]) for name in components_to_update}

    optimizer = dspy.GEPA(
        metric,
        max_metric_calls=min(calls, 2 * FULL_EVALUATIONS * len(search.scored)),
        reflection_minibatch_size=min(ROWS_TO_REFLECT_ON, len(search.shown)),
        reflection_lm=proposer.lm(setup.seed),
        instruction_proposer=writer,
        # A score of 1 is the objective's, and does not mean that an answer was right.
        skip_perfect_score=False,
        seed=setup.seed,
    )
    sets = {"trainset": search.shown, "valset": search.scored}
    return search.run(lambda student: optimizer.compile(student, **sets), proposer.name)


def feedback(gold: Any, prediction: Any) -> str:
    """The right label, the one that it was confused with, and how near the Model came."""
    if prediction.label is None:
        return f"The right label is {gold}. There was no answer ({prediction.status})."
    likeliest = sorted(prediction.probabilities.items(), key=lambda pair: -pair[1])
    shares = ", ".join(f"{name} {share:.2f}" for name, share in likeliest[:LABELS_IN_FEEDBACK])
    label = prediction.label
    outcome = "Right." if label == gold else f"It confused {gold} with {label}."
    return f"{outcome} The right label is {gold}. The model's probabilities were: {shares}."
