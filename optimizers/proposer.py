"""The source of new instructions for every optimizer."""

import copy
import random
from contextlib import suppress
from typing import Any, NamedTuple, Self

import dspy
from dspy.propose import GroundedProposer
from dspy.propose.grounded_proposer import TIPS

from unstick.models.base import Model
from unstick.models.gathering import gathered
from unstick.models.lm import as_lm, as_model
from unstick.optimizers.guard import guarded
from unstick.programs.program import BUILT_IN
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
#: The rows from which DSPy writes its summary of the data.
SUMMARISED = 30


class Proposals(NamedTuple):
    """New instructions for each of a Program's predictors, and who wrote them."""

    instructions: list[list[str]]
    proposer: str
    notes: tuple[str, ...] = ()


class Proposer:
    """DSPy's own proposer on a Model that can write or, with none, task-neutral phrasings."""

    def __init__(self, model: Model | None = None) -> None:
        self.model = model

    @classmethod
    def choose(cls, named: Any, labeller: Model) -> Self:
        """The Model or `dspy.LM` that the user named, or else the labeller if it can write."""
        if isinstance(named, cls):
            return named
        writer = as_model(named) if isinstance(named, dspy.BaseLM) else named
        return cls(writer or (labeller if labeller.can_write else None))

    @property
    def name(self) -> str:
        return self.model.name if self.model else BUILT_IN

    def lm(self, seed: int) -> Any:
        return self.model and as_lm(self.model, temperature=1.0, seed=seed)

    def propose(
        self, program: PromptProgram, examples: list[dspy.Example], count: int, seed: int
    ) -> Proposals:
        """Up to `count` for each predictor. A bad proposal costs only its own place."""

        def usable(predictor: Any, proposals: list[str]) -> list[str]:
            own = predictor.signature.instructions
            new = [p for p in dict.fromkeys(proposals) if p and p != own]
            is_label = predictor is program.predict
            return [p for p in new if not is_label or program.varied(instruction=p).fits][:count]

        predictors, rng, notes = program.predictors(), random.Random(seed), list[str]()
        if self.model:
            drafts = self._write(program, examples, count, rng)
            written = list(map(usable, predictors, drafts, strict=True))
            if any(written):
                return Proposals(written, self.name)
            notes.append(f"{self.name} wrote no usable instruction.")
        rng.shuffle(phrased := phrasings(program))
        each = [usable(p, phrased if p is program.predict else []) for p in predictors]
        return Proposals(each, BUILT_IN, tuple(notes))

    def _write(
        self, program: PromptProgram, examples: list[Any], count: int, rng: random.Random
    ) -> list[list[str]]:
        assert self.model
        shown = [dspy.Example(example.toDict(), augmented=True) for example in examples]
        predictors = program.predictors()

        def write(asked: tuple[int, int]) -> str:
            (at, seed), own = asked, copy.copy(proposer)
            own.rng = random.Random(seed)
            demos = {at: [[], own.rng.sample(shown, min(3, len(shown)))]}
            tip = own.rng.choice(list(TIPS.values()))
            with suppress(dspy.AdapterParseError):
                propose = own.propose_instruction_for_predictor
                return str(propose(program, predictors[at], at, demos, 1, {}, tip)).strip()
            return ""

        asked = [(at, rng.getrandbits(32)) for at in [*range(len(predictors))] * count]
        with guarded(self.model, CodebookAdapter(program)):
            # Reading our source code would tell it nothing about the task.
            options = {"program_aware": False, "use_instruct_history": False, "rng": rng}
            proposer = GroundedProposer(self.lm(0), program, examples[:SUMMARISED], **options)
            written = gathered(write, asked)
        return [written[at :: len(predictors)] for at in range(len(predictors))]


class CodebookAdapter(dspy.XMLAdapter):  # type: ignore[misc]
    """DSPy's usual adapter, with the codebook in every prompt that an optimizer writes."""

    def __init__(self, program: PromptProgram) -> None:
        # The fallback would ask again without the codebook.
        super().__init__(use_json_adapter_fallback=False)
        self.codebook = codebook(program)

    def format_user_message_content(
        self, signature: Any, inputs: Any, *more: Any, **named: Any
    ) -> Any:
        # SIMBA shows the student's source code, which is ours and says nothing about the task.
        inputs = {**inputs, "program_code": "See its prompt above."}
        return super().format_user_message_content(signature, inputs, *more, **named)

    def format_system_message(self, signature: Any) -> str:
        return f"{super().format_system_message(signature)}\n\n{self.codebook}"


def codebook(program: PromptProgram) -> str:
    """All that the Task says, unless the prompt goes without it, and the prompt as it stands."""
    task, parts = program.task, ["This is about a program that labels texts."]
    if program.style.informed or program.style.docstring or not program.is_lone:
        about = {"Concept": task.concept, "Context": task.context, "Definition": task.definition}
        about |= {f"Label {name}": text or name for name, text in task.labels.items()}
        parts += [f"{name}: {text}" for name, text in about.items() if text]
    return "\n".join([*parts, "Its whole prompt is now:", program.describe()])


def phrasings(program: PromptProgram) -> list[str]:
    """Task-neutral instructions, filled in from the Task."""
    *others, last = program.style.words
    either = f"{', '.join(others)} or {last}" if len(others) < MOST_LABELS_NAMED else ""
    if last in ("yes", "no") or last.isdigit():
        either = ""
    values = {"concept": program.task.concept, "either": either}
    return [
        phrasing.format(**values)
        for phrasing in PHRASINGS
        if all(value or f"{{{name}}}" not in phrasing for name, value in values.items())
    ]
