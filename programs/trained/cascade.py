"""The Program that puts a cheap classifier before another Program."""

from collections.abc import Sequence
from itertools import compress

from unstick.programs.predictions import Scores
from unstick.programs.program import Program
from unstick.programs.prompts.prompt import Item
from unstick.programs.rule import Rule
from unstick.programs.trained.features import TextFeatures
from unstick.programs.trained.panel import Panel
from unstick.programs.trained.readout import Block, Readout

EARLIER = "the panel's classifier"


class Cascade(Program):
    """A student labels the texts that it is sure of, and its teacher gets the rest."""

    calibrated = True

    def __init__(
        self,
        teacher: Program,
        features: TextFeatures,
        student: Readout,
        deferral_margin: float,
        asked_share: float,
    ) -> None:
        super().__init__(teacher.task, teacher.model, teacher.interface)
        self.teacher, self.features, self.student = teacher, features, student
        self.deferral_margin, self.asked_share = deferral_margin, asked_share

    def _score(self, items: list[Item]) -> Scores:
        blocks = self.features(items) | earlier_log_odds(self.teacher, items)
        scores = Scores.of(self.student(blocks))
        unsure = self.rule.gaps(scores.probabilities) < self.deferral_margin
        # Nor does the student decide what it cannot read, or read to the end.
        unsure |= self.features.unreadable(items) | self.features.shortens(items)
        answers = self.teacher.score(list(compress(items, unsure)))
        answers.probabilities[:] = self.teacher.beliefs(answers.probabilities)
        scores.place(unsure, answers)
        return scores


def earlier_log_odds(teacher: Program, items: Sequence[Item]) -> dict[str, Block]:
    """What a panel's own cheap classifier says, which learnt from the gold labels."""
    if not isinstance(teacher, Panel):
        return {}
    probabilities = teacher.classifier(teacher.features(items))
    return {EARLIER: Rule(teacher.task.multilabel).margins(probabilities)}
