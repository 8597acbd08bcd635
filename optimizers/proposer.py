"""Where every optimizer gets new instructions from."""

import random
from typing import Any

import dspy
from dspy.propose import GroundedProposer
from dspy.propose.grounded_proposer import TIPS

from unstick.optimizers.guard import guarded
from unstick.programs.models.base import Model
from unstick.programs.models.bridge import as_lm
from unstick.programs.prompted import PromptProgram

PHRASINGS = (
    "Is this text {either}?",
    "Classify the text.",
    "Would most readers call this text {either}?",
    "How would you describe the text?",
    "Read the text and judge it for {concept}.",
    "What kind of text is this?",
    "You are an expert on {concept}. Choose the best label for the text.",
    "Judge what the writer means, not single words. Which label fits?",
    "Label the text as a careful human coder would.",
    "Which option describes what the writer is doing?",
    "Does the text show {concept}? Pick the best option.",
    "Choose the option that is most true of the text.",
)
# Beyond this, naming the labels in the instruction only repeats a long list.
MOST_LABELS_NAMED = 5


class Proposer:
    """With a Model, DSPy's own proposer writes through it.

    A small Model cannot write instructions, so without one they are task-neutral phrasings filled
    in from the Task.
    """

    def __init__(self, model: Model | None = None) -> None:
        self.model = model

    @property
    def name(self) -> str:
        return self.model.name if self.model else "built-in phrasings"

    def propose(
        self, program: PromptProgram, examples: list[dspy.Example], count: int, seed: int
    ) -> list[str]:
        """Up to `count` distinct new instructions. A bad proposal costs only its own place."""
        if self.model:
            proposals = _written(self.model, program, examples, count, random.Random(seed))
        else:
            proposals = _phrased(program)
            random.Random(seed).shuffle(proposals)
        return [
            proposal
            for proposal in dict.fromkeys(filter(None, proposals))
            if proposal != program.instruction and program.varied(instruction=proposal).fits
        ][:count]


def _phrased(program: PromptProgram) -> list[str]:
    *others, last = program.form.words
    either = f"{', '.join(others)} or {last}" if len(others) < MOST_LABELS_NAMED else ""
    if last in ("yes", "no") or last.isdigit():
        either = ""
    values = {"concept": program.task.concept, "either": either}
    return [
        phrasing.format(**values)
        for phrasing in PHRASINGS
        if all(value or f"{{{name}}}" not in phrasing for name, value in values.items())
    ]


def _written(
    model: Model, program: PromptProgram, examples: list[Any], count: int, rng: random.Random
) -> list[str]:
    proposals = []
    shown = [dspy.Example(example.toDict(), augmented=True) for example in examples]
    with guarded(model):
        # Reading our source code would tell it nothing about the task.
        proposer = GroundedProposer(as_lm(model), program, examples, program_aware=False, rng=rng)
        proposer.use_instruct_history = False
        for _ in range(count):
            # An engine never sees DSPy's rollout id, so the seed is what makes proposals differ.
            proposer.prompt_model = as_lm(model, seed=rng.randrange(2**31))
            demos = {0: [[], rng.sample(shown, min(3, len(shown)))]}
            tip = rng.choice(list(TIPS.values()))
            try:
                proposal = proposer.propose_instruction_for_predictor(
                    program, program.predict, 0, demos, 1, {}, tip
                )
            except dspy.AdapterParseError:
                continue
            proposals.append(proposal.strip())
    return proposals
