"""The answer in plain words: who won, whether optimizing helped, and where the gain came from."""

from functools import cached_property

import pandas as pd

from unstick.data.wording import listed
from unstick.evaluation import gains
from unstick.evaluation.bootstrap import Bootstrap
from unstick.evaluation.choice import (
    MODEL_FREE,
    PROMPTS,
    SIMPLEST_FIRST,
    Choice,
    best,
    ranked,
    uses_no_model,
)
from unstick.evaluation.contrasts import Contrast, contrasts
from unstick.evaluation.glossary import measure_name
from unstick.evaluation.keys import MAJORITY, REFERENCE, Key, informative
from unstick.evaluation.standing import Standing, standing
from unstick.evaluation.uncertainty import Estimate
from unstick.objectives import Objective
from unstick.programs.program import BUILT_IN

LIKE_WITH_LIKE = "Optimized against hand-written, each with a fitted threshold"
AS_THEY_ANSWER = "Optimized against hand-written, as they answer"
AGAINST_ZERO_SHOT = "The winner against zero-shot"
AGAINST_NO_MODEL = "The winner against no language model"


class Verdict:
    """The winner of a comparison, its paired tests, and the sentences that report them.

    Everything is chosen on validation rows. The test items only judge what was chosen.
    """

    def __init__(
        self, tables: dict[str, pd.DataFrame], predictions: pd.DataFrame, objective: Objective
    ) -> None:
        self._validation, self._predictions = tables["validation"], predictions
        self.objective = objective
        rows = ranked(tables)
        #: The one that the verdict names, that `best-prompt/` holds, and that is registered.
        self.best_prompt = best(rows[rows["kind"].isin(PROMPTS)])
        # A Program that uses no Model has a row for each. That of the best prompt's Model stands.
        rows = rows.sort_values(
            "model", key=lambda names: names != self.best_prompt["model"], kind="stable"
        )
        self._all = rows.sort_values(["rank", "fitted"], kind="stable")
        self.winner = best(self._all)
        # After cross-validation, the winner's own row is flattered by having been chosen.
        self.chosen = self._choose(self._all)
        self.zero_shot, self._majority = map(self.named, (REFERENCE, MAJORITY))

    @cached_property
    def standing(self) -> str:
        """The winner beats guessing only if its own row and the folds' choices both do."""
        own = str(self.winner["standing"])
        return self.standing_of(self.chosen) if own == Standing.INFORMATIVE else own

    @cached_property
    def score(self) -> Estimate:
        """The objective of what was chosen, on the test items."""
        bootstrap = Bootstrap(self.chosen.outcome)
        return bootstrap.estimate(self.objective(bootstrap.tallies(self.chosen.outcome)), least=-1)

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The winner's gain over zero-shot, by source. Empty if it does not beat guessing."""
        if self.standing != Standing.INFORMATIVE:
            return pd.DataFrame(columns=gains.COLUMNS)
        return gains.split_gain(self.chosen, self.zero_shot, self._predictions, self.objective)

    def sentences(self) -> list[str]:
        """The summary, with the main finding first."""
        if self.standing != Standing.INFORMATIVE:
            return [self._on_guessing(), self.on_choosing]
        objective = measure_name(self.objective.name)
        changes = self.chosen.outcome.changes_from(self.zero_shot.outcome)
        rescued, corrupted, stuck, kept = (flags.sum() for flags in changes)
        subject = "it" if self.chosen.name == self.winner["condition"] else self.chosen.name
        lines = [
            f"{self.title(self.winner)} wins: {subject} rescues {rescued:,} of "
            f"zero-shot's {rescued + stuck:,} errors and corrupts {corrupted:,} of its "
            f"{corrupted + kept:,} right answers, for a test {objective} of "
            f"{self.value(self.chosen):.3f}.{_in_short(self.contrasts)}",
            self.on_choosing,
            *(f"{question}. {contrast}" for question, contrast in self.contrasts.items()),
        ]
        if len(phrased := self._all[self._all["proposer"] == BUILT_IN]):
            lines.append(
                f"{listed(list(phrased['base_condition'].unique()))} chose among {BUILT_IN}, "
                "since no model wrote instructions. --proposer names one that can."
            )
        lines += self.on_best_prompt()
        if len(own := self.gains[self.gains["step"] != ""]):
            parts = ", ".join(f"{row.gain:+.3f} from the {row.source}" for row in own.itertuples())
            lines.append(
                f"Of the winner's {own['gain'].sum():+.3f} in {objective} over zero-shot: {parts}."
            )
        return lines

    def on_best_prompt(self) -> list[str]:
        """A sentence, if the winner has trained parts."""
        prompt = self.best_prompt
        caveat = "" if prompt["standing"] == Standing.INFORMATIVE else f": {prompt['standing']}"
        score = f"a test {measure_name(self.objective.name)} of {prompt['objective']:.3f}"
        line = f"The best prompt is {self.title(prompt)}, with {score}{caveat}."
        return [] if self.winner["kind"] in PROMPTS else [line]

    def best_fitted(self, kind: str) -> Choice | None:
        """The best Condition of a kind on the winner's Model, with its threshold."""
        rows = self._all[self._all["model"] == self.winner["model"]]
        rows = rows[rows["fitted"] & (rows["kind"] == kind)]
        return self._choose(rows) if len(rows) else None

    def models(self) -> pd.DataFrame:
        """Each Model's best Condition, paired with that of the best Model."""
        rows = self._all[~self._all.apply(uses_no_model, axis=1)]
        own = {model: self._choose(rows) for model, rows in rows.groupby("model")}
        first = own.pop(leader := best(rows)["model"])
        table = [{"model": leader, "condition": first.name, "objective": self.value(first)}]
        paired = contrasts([(choice, first) for choice in own.values()], self.objective)
        for (model, choice), contrast in zip(own.items(), paired, strict=True):
            finding = f"{model} against {leader}, each at its best: {contrast.finding}."
            row = {"model": model, "condition": choice.name, "objective": self.value(choice)}
            test = {"p_value": contrast.p, "finding": finding}
            table.append(row | contrast.gap.columns("gap") | test)
        return pd.DataFrame(table)

    @property
    def on_choosing(self) -> str:
        if self._validation["fold"].nunique() == 1:
            return "Every winner is chosen on validation rows, never on test items."
        return (
            "Each fold chose on its own validation rows, never on test items, and the figures here "
            f"pool those choices: expect {measure_name(self.objective.name)} "
            f"{self.value(self.chosen):.3f} on new texts. "
            "A row of the table is one condition in all folds."
        )

    def _on_guessing(self) -> str:
        name = self.chosen.name
        if name == self.winner["condition"] or self.winner["standing"] != Standing.INFORMATIVE:
            name, value = self.title(self.winner), self.winner["objective"]
        else:
            value = self.value(self.chosen)
        others = list(informative(self._all)["condition"].unique())
        line = (
            f"No condition beats guessing{' as chosen here' if others else ''}: the validation "
            f"rows chose {name}, which is {self.standing} on the {self.winner['n']:,} test items. "
            f"Its {measure_name(self.objective.name)} is {value:.3f}, and the majority class has "
            f"{self.value(self._majority):.3f}."
        )
        luck = f" {listed(others)} did better there, but choosing on test items would reward luck."
        return line + luck if others else line

    @cached_property
    def contrasts(self) -> dict[str, Contrast | str]:
        """By question. Where a side does not beat guessing, a sentence says so instead."""
        found: dict[str, Contrast | str] = {}
        tested = {}
        for question, sides in self.sides.items():
            standings = [(side.name, self.standing_of(side)) for side in sides]
            poor = [f"{name} is {it}" for name, it in standings if it != Standing.INFORMATIVE]
            found[question] = f"No comparison, since {' and '.join(poor)}."
            if not poor:
                tested[question] = sides
        return found | dict(zip(tested, contrasts([*tested.values()], self.objective), strict=True))

    @cached_property
    def sides(self) -> dict[str, tuple[Choice, Choice]]:
        rows = self._all[self._all["model"] == self.winner["model"]]
        written, optimized, trained = (rows[rows["kind"] == kind] for kind in SIMPLEST_FIRST)
        best_prompt = self._all.loc[[self.best_prompt.name]]
        pairs = {
            LIKE_WITH_LIKE: (optimized[optimized["fitted"]], written[written["fitted"]]),
            AS_THEY_ANSWER: (optimized[~optimized["fitted"]], written[~written["fitted"]]),
            "Trained parts against the best prompt": (trained, best_prompt),
        }
        sides = {
            question: (self._choose(after), self._choose(before))
            for question, (after, before) in pairs.items()
            if len(after) and len(before)
        }
        if MODEL_FREE in set(rows["condition"]) and self.chosen.name != MODEL_FREE:
            sides[AGAINST_NO_MODEL] = (self.chosen, self.named(MODEL_FREE))
        if self.chosen.name != REFERENCE:
            sides[AGAINST_ZERO_SHOT] = (self.chosen, self.zero_shot)
        return sides

    def title(self, row: pd.Series) -> str:
        model = f" on {row['model']}" if self._all["model"].nunique() > 1 else ""
        return f"{row['condition']}{model}"

    def value(self, choice: Choice) -> float:
        return float(self.objective(choice.outcome.tallies.sum(axis=0)))

    def standing_of(self, choice: Choice) -> Standing:
        return standing(choice.outcome, self._majority.outcome, self.objective)

    def named(self, condition: str, threshold: bool = False) -> Choice:
        """A Condition on the winner's Model, in every fold."""
        key = Key.of(self.winner).sibling(condition, threshold)
        row = dict(self.winner) | key.columns | {"base_condition": condition}
        return Choice.of([row] * len(self.chosen.rows), self._predictions)

    def _choose(self, rows: pd.DataFrame) -> Choice:
        return Choice.best_of(rows, self._validation, self._predictions)


def _in_short(found: dict[str, Contrast | str]) -> str:
    """What the first sentence must not be read without."""
    words = ""
    if isinstance(overall := found.get(AGAINST_ZERO_SHOT), Contrast):
        if not overall.is_clear:
            words += " The data cannot tell it from zero-shot."
        elif overall.gap.value < 0:
            words += " On the test items it is worse than zero-shot."
    if isinstance(prompts := found.get(LIKE_WITH_LIKE), Contrast):
        if not prompts.is_clear:
            words += " The data cannot tell optimized prompts from hand-written ones."
        else:
            verb = "beats" if prompts.gap.value > 0 else "loses to"
            words += f" The best optimized prompt {verb} the best hand-written one."
    return words
