"""The answer at a glance, with which the terminal, the report and MLflow all open."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import pandas as pd

from unstick.evaluation.choice import PROMPTS, Choice
from unstick.evaluation.contrasts import Contrast, contrasts
from unstick.evaluation.glossary import in_plain_words, measure_name
from unstick.evaluation.keys import BASELINE, KEY, REFERENCE
from unstick.evaluation.standing import Standing
from unstick.evaluation.verdict import (
    AGAINST_NO_MODEL,
    AGAINST_ZERO_SHOT,
    LIKE_WITH_LIKE,
    Verdict,
)

HELPED, SHIP, NEXT = "Did optimization help?", "What should I ship?", "What do I run next?"


class Side(NamedTuple):
    """A prompt with its threshold, and what became of zero-shot's answers under it."""

    role: str
    name: str
    fixed: int
    broken: int
    score: float


@dataclass(frozen=True)
class Answer:
    """Whether optimization helped, what to ship, and the command to run next."""

    helped: str
    why: str
    #: What the sides' counts are out of.
    basis: str
    sides: list[Side]
    measure: str
    ship: str
    #: What it is, how good it is, and what to know before relying on it.
    about: list[str]
    command: str
    remarks: tuple[str, ...] = ()

    @classmethod
    def of(cls, verdict: Verdict, command: str) -> Self:
        """`command` is for a winner that beats guessing."""
        right, sides = verdict.zero_shot.outcome.right, _sides(verdict)
        unit = " on single labels" * verdict.zero_shot.outcome.multilabel
        basis = (
            f"Zero-shot has {(~right).sum():,} errors and {right.sum():,} right answers{unit}. "
            "With a fitted threshold:"
        )
        if verdict.standing == Standing.INFORMATIVE:
            ship = verdict.title(verdict.winner), _on_winner(verdict), command
        else:
            advice = "Check the labels and the definition, or try a larger model with --model."
            ship = "Nothing", [verdict.sentences()[0], advice], "unstick ui"
        helped, why = _helped(verdict)
        return cls(helped, why, basis, sides, measure_name(verdict.objective.name), *ship)

    def side_lines(self) -> list[str]:
        return [
            f"{side.role}, {side.name}: fixes {side.fixed:,} and breaks {side.broken:,}, for a "
            f"{self.measure} of {side.score:.3f}"
            for side in self.sides
        ]

    def __str__(self) -> str:
        lines = [f"{HELPED} {self.helped}. {self.why}", self.basis, *self.side_lines()]
        lines += [f"{SHIP} {self.ship}.", *self.about, *self.remarks]
        return "\n".join([*lines, f"{NEXT} {self.command}"])


def by_condition(results: pd.DataFrame) -> pd.DataFrame:
    """A row for each Condition: the winner, or else the one with its rule fitted, if it has one.

    The added columns `as_it_answers` and `with_rule` have the objective of both rows.
    """
    groups = [results[name] for name in (*KEY[:2], "base_condition")]
    has_rule = results["fitted"] | (results["kind"] == BASELINE)
    rows = results.assign(
        as_it_answers=results["objective"].mask(has_rule).groupby(groups).transform("first"),
        with_rule=results["objective"].where(has_rule).groupby(groups).transform("first"),
    )
    precedence = 2 * results.get("winner", 0) + 1 * has_rule
    return rows.loc[precedence.groupby(groups, sort=False).idxmax()]


def _helped(verdict: Verdict) -> tuple[str, str]:
    if not (pair := verdict.sides.get(LIKE_WITH_LIKE)):
        return "Not tried", "No prompt optimizer was among the conditions."
    if not isinstance(contrast := verdict.contrasts[LIKE_WITH_LIKE], Contrast):
        if verdict.standing_of(pair[0]) != Standing.INFORMATIVE:
            return "No", contrast
        # No hand-written prompt beats guessing, and an optimized one does.
        [contrast] = contrasts([pair], verdict.objective)
    if (pair[0].outcome.chosen == pair[1].outcome.chosen).all():
        return "No", "The best optimized prompt gives the best hand-written one's answers."
    word = "Yes" if contrast.gap.value > 0 else "No"
    why = f"Optimized against hand-written: {contrast.finding}."
    return word if contrast.is_clear else "Cannot tell", why


def _sides(verdict: Verdict) -> list[Side]:
    choices: dict[str, Choice | None] = {
        "a threshold alone": verdict.named(REFERENCE, threshold=True)
    }
    choices |= {f"best {kind}": verdict.best_fitted(kind) for kind in PROMPTS}
    return [
        Side(role, _base_name(own), *_changes(verdict, own), verdict.value(own))
        for role, own in choices.items()
        if own
    ]


def _base_name(choice: Choice) -> str:
    names = {row["base_condition"] for row in choice.rows}
    return str(names.pop()) if len(names) == 1 else "each fold's own"


def _changes(verdict: Verdict, choice: Choice) -> tuple[int, int]:
    changes = choice.outcome.changes_from(verdict.zero_shot.outcome)
    return int(changes.rescued.sum()), int(changes.corrupted.sum())


def _on_winner(verdict: Verdict) -> list[str]:
    chosen, measure = verdict.chosen, measure_name(verdict.objective.name)
    score, interval = verdict.score, "too few items for an interval"
    if pd.notna(score.low):
        interval = f"95% interval {score.low:.3f} to {score.high:.3f}"
    fixed, broken = _changes(verdict, chosen)
    subject = "It has" if len(chosen.rows) == 1 else "Cross-validated, choosing this way has"
    lines = [
        f"It is {in_plain_words(verdict.winner)}.",
        f"{subject} a {measure} of {score.value:.3f} on {len(chosen.outcome.table):,} test items "
        f"({interval}), where zero-shot has {verdict.value(verdict.zero_shot):.3f}. It fixes "
        f"{fixed:,} answers and breaks {broken:,}.",
    ]
    rivals = {AGAINST_ZERO_SHOT: "zero-shot", AGAINST_NO_MODEL: "supervised, which needs no model"}
    for question, rival in rivals.items():
        if isinstance(contrast := verdict.contrasts.get(question), Contrast):
            if not contrast.is_clear:
                lines[-1] += f" The data cannot tell it from {rival}."
            elif contrast.gap.value < 0:
                lines[-1] += f" On the test items it is worse than {rival}."
    return lines + verdict.on_best_prompt()
