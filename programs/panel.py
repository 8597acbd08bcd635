"""The Program that combines a memory of labelled rows with a Model's answers to a few questions."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from unstick.programs.checks import mark_unreadable, misspelt
from unstick.programs.counts import Flags, Floats
from unstick.programs.embeddings import Encoder
from unstick.programs.features import TextFeatures, ask
from unstick.programs.models.base import Model
from unstick.programs.predictions import Scores
from unstick.programs.program import Arrays, Program, as_items
from unstick.programs.prompt import Item
from unstick.programs.prompted import PromptProgram
from unstick.programs.readout import Readout
from unstick.programs.rule import Rule
from unstick.programs.saving import WholeState
from unstick.programs.task import Task

# The question that is the zero-shot prompt.
PLAIN = "plain"
DEFINED = "with the definition"


@dataclass(frozen=True)
class Contribution:
    source: str
    weight: float
    #: How much the out-of-fold log loss rises without it.
    loss_without: float


@dataclass(frozen=True)
class Policy:
    #: The Model is asked where the memory's log-odds are nearer than this to the rule's cut.
    #: None means always.
    doubt: float | None = None
    asked_share: float = 1.0
    #: Log-odds added to zero-shot's own answer, to keep corruption within a bound.
    loyalty: float = 0.0
    #: The questions whose hidden state is read.
    with_state: tuple[str, ...] = ()
    contributions: tuple[Contribution, ...] = ()


class Panel(Program):
    """First the memory, which is cheap. Then, for the items that it cannot settle, the questions.

    With no questions it is a plain supervised classifier.
    """

    kind = "panel"
    calibrated = True

    def __init__(
        self,
        task: Task,
        model: Model | None,
        features: TextFeatures,
        memory: Readout,
        questions: dict[str, PromptProgram] | None = None,
        whole: Readout | None = None,
        policy: Policy | None = None,
    ) -> None:
        super().__init__(task, model)
        self.features, self.memory, self.whole = features, memory, whole
        self.questions, self.policy = questions or {}, policy or Policy()

    def _score(self, items: list[Item]) -> Scores:
        blocks = self.features(items)
        scores, lost = Scores.of(self.memory(blocks)), self.features.unreadable(items)
        open_ = lost | unsettled(scores.probabilities, self.rule, self.policy.doubt)
        mark_unreadable(scores, lost)
        if self.whole is not None and open_.any():
            blocks = {name: block[open_] for name, block in blocks.items()}
            asked, answers = list(compress(items, open_)), {}
            for name, question in self.questions.items():
                more, answers[name] = ask(name, question, asked, name in self.policy.with_state)
                blocks |= more
            probabilities = self.whole(blocks)
            nudges = loyal(answers[PLAIN], self.policy.loyalty, self.task)
            status = joint_status(list(answers.values()))
            probabilities[status != "ok"] = np.nan
            shortened = np.any([answer.shortened for answer in answers.values()], axis=0)
            combined = Scores(probabilities, status, shortened, nudges)
            self.leave_to_model(combined, lost[open_], asked, answers)
            scores.place(open_, combined)
        scores.shortened[self.features.shortens(items)] = True
        return scores

    def leave_to_model(
        self, scores: Scores, lost: Flags, items: list[Item], answers: dict[str, Scores]
    ) -> None:
        """Where the memory cannot read a text, put the Model's own answer, if it can."""
        assert self.model is not None
        own = answers[PLAIN] if self.policy.loyalty else answers.get(DEFINED, answers[PLAIN])
        scores.probabilities[lost], scores.status[lost] = own.probabilities[lost], own.status[lost]
        # The rule was fitted to the combination, so it is undone here.
        scores.nudges[lost] = -np.array(self.rule.shifts or 0.0)
        texts = (item.text for item in items)
        mark_unreadable(scores, lost & misspelt(self.model.readable_share, texts))

    def named_parameters(self) -> list[tuple[str, Any]]:
        """Its questions are left out: the weights fit only their present wording."""
        return [("state", WholeState(self))]

    def notes(self) -> list[str]:
        return [*super().notes(), *self.features.encoder.notes()]

    def describe(self) -> str:
        ngrams = " and character n-grams" if self.features.rarity is not None else ""
        lines = [f"A linear memory of the labelled rows, on {self.features.encoder.name}{ngrams}."]
        if self.questions:
            lines.append(
                f"The model is asked about {self.policy.asked_share:.0%} of texts like the "
                "training rows."
            )
            lines.append("\nWeight in the combination, and the rise in log loss without it:")
            lines += [
                f"  {c.weight:5.2f}  {c.loss_without:+.4f}  {c.source}"
                for c in self.policy.contributions
            ]
        lines += [
            f"\nQuestion {name}:\n{question.describe()}"
            for name, question in self.questions.items()
        ]
        return "\n".join(lines)

    def workload(self, rows: pd.DataFrame, count: int) -> tuple[int, int]:
        lost = self.features.unreadable(as_items(rows)).mean()
        asked = round(count * (lost + (1 - lost) * self.policy.asked_share))
        each = [question.workload(rows, asked) for question in self.questions.values()]
        return sum(calls for calls, _ in each), sum(tokens for _, tokens in each)

    def holds(self) -> str:
        return (
            "None as an example, though a question may quote a word that the model used for some. "
            "`parts.npz` has weights fitted on all of them, and `program.json` their alphabet."
        )

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        settings = {
            "encoder": self.features.encoder.record,
            "alphabet": self.features.alphabet,
            "policy": TypeAdapter(Policy).dump_python(self.policy, mode="json"),
            "questions": {
                name: {
                    "task": question.task.model_dump(exclude_defaults=True),
                    "prompt": question.parts()[0],
                }
                for name, question in self.questions.items()
            },
        }
        arrays = self.memory.arrays("memory") | (self.whole.arrays("whole") if self.whole else {})
        rarity = self.features.rarity
        return settings, arrays if rarity is None else arrays | {"rarity": rarity}

    @classmethod
    def from_parts(cls, task: Task, model: Any, settings: dict[str, Any], arrays: Arrays) -> Self:
        questions = {
            name: PromptProgram.from_parts(
                Task.model_validate(own["task"]), model, own["prompt"], {}
            )
            for name, own in settings["questions"].items()
        }
        return cls(
            task,
            model,
            TextFeatures(
                Encoder(settings["encoder"]["name"], settings["encoder"]["revision"]),
                arrays.get("rarity"),
                settings.get("alphabet"),
            ),
            Readout.from_arrays(arrays, "memory", task.multilabel),
            questions,
            Readout.from_arrays(arrays, "whole", task.multilabel) if questions else None,
            TypeAdapter(Policy).validate_python(settings["policy"]),
        )


def unsettled(probabilities: Floats, rule: Rule, doubt: float | None) -> Flags:
    return rule.gaps(probabilities) < (np.inf if doubt is None else doubt)


def loyal(zero_shot: Scores, loyalty: float, task: Task) -> Floats:
    """Nudges towards zero-shot's own answers."""
    own = Rule(task.multilabel).choose(zero_shot.probabilities)
    return np.asarray(loyalty * (own - 0.5) * zero_shot.valid[:, None])


def joint_status(answers: list[Scores]) -> Any:
    """A failed call fails the item, so that it is asked again. So does having no answer at all."""
    statuses = np.array([answer.status for answer in answers])
    # Where the Model cannot read a text, the memory decides, as it did in training.
    statuses[statuses == "unreadable"] = "ok"
    status = np.where((statuses == "ok").any(axis=0), "ok", statuses[0])
    return np.where((statuses == "failed").any(axis=0), "failed", status).astype(object)
