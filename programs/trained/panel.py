"""The Program that combines a trained classifier with what a Model makes of each text."""

import copy
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from unstick.errors import UnstickError
from unstick.models.base import ChatPrompt, Model
from unstick.models.readability import misspelt
from unstick.objectives import Flags, Floats
from unstick.programs.predictions import Scores
from unstick.programs.program import Program, WholeState
from unstick.programs.prompted import PromptProgram
from unstick.programs.prompts.prompt import Item
from unstick.programs.prompts.signature import Interface
from unstick.programs.rule import Rule
from unstick.programs.trained.features import TextFeatures, ask
from unstick.programs.trained.readout import Block, Readout
from unstick.task import Task

# The names of the zero-shot prompt, and of the main one.
PLAIN = "plain"
DEFINED = "with the definition"


@dataclass(frozen=True)
class Contribution:
    """One source of evidence, and its weight in the combination."""

    source: str
    weight: float
    #: How much the out-of-fold log loss rises without it.
    loss_without: float


@dataclass(frozen=True)
class Policy:
    """When a Panel asks the Model, and what it reads of the answers."""

    #: The Model is asked where the classifier's log-odds are nearer than this to the rule's cut.
    #: None means always.
    deferral_margin: float | None = None
    asked_share: float = 1.0
    #: Log-odds added to zero-shot's own answer, to keep corruption within a bound.
    zero_shot_bonus: float = 0.0
    #: The questions whose hidden state is read, and at which depths if not only the last.
    with_state: tuple[str, ...] = ()
    depths: tuple[int, ...] = ()
    contributions: tuple[Contribution, ...] = ()


class Panel(Program):
    """A cascade: a cheap classifier labels what it is sure of, and the Model gets the rest.

    With no questions it is a plain supervised classifier.
    """

    calibrated = True

    def __init__(
        self,
        task: Task,
        model: Model | None,
        interface: Interface,
        features: TextFeatures,
        classifier: Readout,
        questions: dict[str, PromptProgram] | None = None,
        combiner: Readout | None = None,
        policy: Policy | None = None,
    ) -> None:
        super().__init__(task, model, interface)
        self.features, self.classifier, self.combiner = features, classifier, combiner
        self.questions, self.policy = questions or {}, policy or Policy()

    def _score(self, items: list[Item]) -> Scores:
        blocks = self.features(items)
        scores, lost = Scores.of(self.classifier(blocks)), self.features.unreadable(items)
        open_ = lost | self._is_unsure(scores.probabilities)
        scores.mark_unreadable(lost)
        if self.combiner is not None and open_.any():
            blocks = {name: block[open_] for name, block in blocks.items()}
            asked = list(compress(items, open_))
            combined = self._combine(self.combiner, blocks, asked)
            self.leave_to_model(combined, lost[open_], asked)
            scores.place(open_, combined)
        scores.shortened[self.features.shortens(items)] = True
        return scores

    def _is_unsure(self, probabilities: Floats) -> Flags:
        margin = np.inf if self.policy.deferral_margin is None else self.policy.deferral_margin
        return self.rule.gaps(probabilities) < margin

    def _combine(self, combiner: Readout, blocks: dict[str, Block], items: list[Item]) -> Scores:
        answers, policy = {}, self.policy
        for name, question in self.questions.items():
            depths = (policy.depths or (question.model.layers,)) * (name in policy.with_state)
            more, answers[name] = ask(name, question, items, depths)
            blocks = blocks | more
        probabilities, status = combiner(blocks), joint_status(list(answers.values()))
        probabilities[status != "ok"] = np.nan
        shortened = np.any([answer.shortened for answer in answers.values()], axis=0)
        nudges = np.zeros(probabilities.shape)
        if policy.zero_shot_bonus:
            nudges = zero_shot_nudges(answers[PLAIN], policy.zero_shot_bonus, self.rule)
        return Scores(probabilities, status, shortened, nudges)

    def leave_to_model(self, scores: Scores, lost: Flags, items: list[Item]) -> None:
        """Where the classifier cannot read a text, put the Model's own answer, if it can."""
        is_defined = DEFINED in self.questions and not self.policy.zero_shot_bonus
        question = self.questions[DEFINED if is_defined else PLAIN]
        own = question.score(list(compress(items, lost)))
        scores.probabilities[lost], scores.status[lost] = own.probabilities, own.status
        # The rule was fitted to the combination, so it is undone here.
        plain, fitted = (
            r.margins(own.probabilities) for r in (Rule(self.task.multilabel), self.rule)
        )
        scores.nudges[lost] = plain - fitted
        texts = (item.text for item in items)
        scores.mark_unreadable(lost & misspelt(question.model.readable_share, texts))

    def always_asking(self) -> Self:
        """A copy that asks the Model about every text."""
        panel = copy.copy(self)
        panel.policy = replace(self.policy, deferral_margin=None, asked_share=1.0)
        return panel

    def named_parameters(self) -> list[tuple[str, Any]]:
        """Its questions are left out: the weights fit only their present wording."""
        return [("state", WholeState(self))]

    def set_lm(self, lm: Any) -> None:
        raise UnstickError("A panel's weights fit only the model that it was trained on.")

    def chat(self, item: Item) -> ChatPrompt:
        question = self.questions.get(DEFINED)
        is_asked = question and self._is_unsure(self.classifier(self.features([item])))[0]
        return question.chat(item) if question and is_asked else super().chat(item)

    def notes(self) -> list[str]:
        return [*super().notes(), *self.features.encoder.notes()]

    def describe(self) -> str:
        ngrams = " and character n-grams" if self.features.rarity is not None else ""
        lines = [f"A linear classifier on {self.features.encoder.name}{ngrams}."]
        if self.questions:
            share, parts = self.policy.asked_share, self.policy.contributions
            lines.append(f"The model is asked about {share:.0%} of texts like the training rows.")
            lines.append("\nWeight in the combination, and the rise in log loss without it:")
            lines += [f"  {c.weight:5.2f}  {c.loss_without:+.4f}  {c.source}" for c in parts]
        lines += [f"\nThe prompt, {name}:\n{q.describe()}" for name, q in self.questions.items()]
        return "\n".join(lines)


def zero_shot_nudges(zero_shot: Scores, bonus: float, rule: Rule) -> Floats:
    """The log-odds that favour zero-shot's own answers."""
    own = Rule(rule.multilabel).choose(zero_shot.probabilities)
    return np.asarray(bonus * (own - 0.5) * zero_shot.valid[:, None])


def joint_status(answers: list[Scores]) -> Any:
    """A failed call fails the item, so that it is asked again. So does having no answer at all."""
    statuses = np.array([answer.status for answer in answers])
    # Where the Model cannot read a text, the classifier decides, as it did in training.
    statuses[statuses == "unreadable"] = "ok"
    status = np.where((statuses == "ok").any(axis=0), "ok", statuses[0])
    return np.where((statuses == "failed").any(axis=0), "failed", status).astype(object)
