"""The Program that combines a memory of labelled rows with a Model's answers to a few questions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from unstick.programs.counts import Flags, Floats
from unstick.programs.embeddings import Encoder
from unstick.programs.features import TextFeatures, ask
from unstick.programs.models.base import Model
from unstick.programs.predictions import Scores
from unstick.programs.program import Arrays, Program
from unstick.programs.prompt import Item
from unstick.programs.prompted import PromptProgram
from unstick.programs.readout import Readout
from unstick.programs.rule import Rule
from unstick.programs.task import Task

# The question that is the zero-shot prompt.
PLAIN = "plain"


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
        scores = Scores.of(self.memory(blocks))
        open_ = unsettled(scores.probabilities, self.rule, self.policy.doubt)
        if self.whole is None or not open_.any():
            return scores

        blocks = {name: block[open_] for name, block in blocks.items()}
        asked, answers = [item for item, on in zip(items, open_, strict=True) if on], {}
        for name, question in self.questions.items():
            more, answers[name] = ask(name, question, asked, name in self.policy.with_state)
            blocks |= more
        probabilities = self.whole(blocks)
        nudges = loyal(answers[PLAIN], self.policy.loyalty, self.task)
        status = joint_status(list(answers.values()))
        probabilities[status != "ok"] = np.nan
        shortened = np.any([answer.shortened for answer in answers.values()], axis=0)
        scores.place(open_, Scores(probabilities, status, shortened, nudges))
        return scores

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
        asked = round(count * self.policy.asked_share)
        each = [question.workload(rows, asked) for question in self.questions.values()]
        return sum(calls for calls, _ in each), sum(tokens for _, tokens in each)

    def holds(self) -> str:
        return (
            "No text word for word, though a question may quote a word that the model used for "
            "some. `parts.npz` has weights fitted on all of them."
        )

    def parts(self) -> tuple[dict[str, Any], Arrays]:
        encoder = self.features.encoder
        settings = {
            "encoder": {"name": encoder.name, "revision": encoder.revision},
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
