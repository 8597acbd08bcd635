"""Conditions: the named ways to get a Program from a Task and training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from unstick.optimizers.bootstrap import bootstrap
from unstick.optimizers.effort import SEARCH_CALLS, Effort
from unstick.optimizers.gepa import gepa
from unstick.optimizers.mipro import mipro
from unstick.optimizers.panel.optimizer import PanelOptimizer
from unstick.optimizers.panel.questions import SCREENING_CALLS
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.race.optimizer import Race
from unstick.optimizers.supervised import supervised
from unstick.programs.counts import Objective
from unstick.programs.errors import UnstickError, unknown
from unstick.programs.examples import as_examples, draw_examples
from unstick.programs.handwritten import MISALIGNED, from_template, hand_written
from unstick.programs.models.base import Model
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.programs.retrieval import RetrievalProgram
from unstick.programs.task import Task
from unstick.tracking.findings import REFERENCE, THRESHOLD, Kind

DEFAULT = (
    REFERENCE,
    "definition",
    "few-shot",
    "few-shot-definition",
    "bootstrap",
    "mipro",
    "race",
    "supervised",
    "panel",
)
PAPER = (
    *(REFERENCE, "definition", "few-shot", "few-shot-definition"),
    *(f"misaligned-{name}" for name in MISALIGNED),
    *("mipro-no-definition", "mipro"),
)


@dataclass(frozen=True)
class Setup:
    """All that a Condition is given. The test rows are not in it."""

    task: Task
    model: Model
    train: pd.DataFrame
    objective: Objective
    seed: int = 0
    proposer: Proposer = field(default_factory=Proposer)
    effort: Effort = "light"
    max_corruption: float | None = None

    @property
    def searchable(self) -> pd.DataFrame:
        """The validation rows are kept from every search, for choosing among Conditions."""
        return self.train[~self.train["validation"]]

    def prompt(self, definition: bool = True, examples: bool = False) -> PromptProgram:
        shown = draw_examples(self.searchable, self.task, self.seed) if examples else ()
        return hand_written(
            self.task, self.model, self.task.definition if definition else None, shown
        )


@dataclass(frozen=True)
class Condition:
    name: str
    kind: Kind
    build: Callable[[Setup], Program]
    needs_definition: bool = False
    #: For previews and progress: a prompt of about the size of those that it sends, how many it
    #: sends for each item, and how many more while it searches.
    typical: Callable[[Setup], Program] = partial(Setup.prompt, examples=True)
    calls_an_item: int = 1
    search_calls: Callable[[Setup], int] = lambda setup: 0
    #: The Condition whose prompt it starts from.
    start: str = REFERENCE
    #: Whether the training rows are scored too, to fit a rule and to validate.
    fits_rule: bool = True
    #: Whether its prompt is the same whatever the training rows.
    fixed: bool = False

    def as_it_answers(self) -> "Condition":
        return replace(self, fits_rule=False)


def written(
    name: str,
    build: Callable[[Setup], Program],
    needs_definition: bool = False,
    kind: Kind = "hand-written",
    fixed: bool = True,
) -> Condition:
    return Condition(name, kind, build, needs_definition, typical=build, fixed=fixed)


def with_definition(name: str, definition: str, kind: Kind = "hand-written") -> Condition:
    def build(setup: Setup) -> Program:
        if kind == "misaligned":
            # The labels' descriptions belong to the Task's own definition.
            task = setup.task.model_copy(update={"labels": dict.fromkeys(setup.task.labels, "")})
            return hand_written(task, setup.model, definition)
        return hand_written(setup.task, setup.model, definition)

    return written(name, build, kind=kind)


def _own_prompt(template: str, setup: Setup) -> Program:
    return from_template(setup.task, setup.model, template)


def _bootstrap(setup: Setup) -> Program:
    return bootstrap(setup.prompt(), setup.searchable)


def _mipro(setup: Setup, definition: bool = True) -> Program:
    start = setup.prompt(definition)
    return mipro(start, setup.searchable, setup.proposer, setup.seed, setup.effort)


def _gepa(setup: Setup) -> Program:
    return gepa(setup.prompt(), setup.searchable, setup.proposer, setup.seed, setup.effort)


def _race(setup: Setup) -> Program:
    race = Race(seed=setup.seed, budget=SEARCH_CALLS[setup.effort], proposer=setup.proposer)
    return race.fit(setup.prompt(), setup.searchable, setup.objective)


def _retrieval(setup: Setup) -> Program:
    return RetrievalProgram.of(setup.prompt(), as_examples(setup.searchable))


def _supervised(setup: Setup) -> Program:
    return supervised(setup.task, setup.train, setup.objective, setup.seed)


def _panel(setup: Setup) -> Program:
    panel = PanelOptimizer(
        seed=setup.seed, max_corruption=setup.max_corruption, proposer=setup.proposer
    )
    return panel.fit(setup.prompt(), setup.train, setup.objective)


def _searching(
    name: str, build: Callable[[Setup], Program], start: str = "definition"
) -> Condition:
    return Condition(
        name, "optimized", build, search_calls=lambda setup: SEARCH_CALLS[setup.effort], start=start
    )


BUILT_IN = [
    written(REFERENCE, partial(Setup.prompt, definition=False)),
    written("definition", Setup.prompt, needs_definition=True),
    written("few-shot", partial(Setup.prompt, definition=False, examples=True), fixed=False),
    written(
        "few-shot-definition",
        partial(Setup.prompt, examples=True),
        needs_definition=True,
        fixed=False,
    ),
    *(
        with_definition(f"misaligned-{name}", text, "misaligned")
        for name, text in MISALIGNED.items()
    ),
    Condition(
        "bootstrap", "optimized", _bootstrap, search_calls=lambda setup: 20, start="definition"
    ),
    _searching("mipro", _mipro),
    _searching("mipro-no-definition", partial(_mipro, definition=False), start=REFERENCE),
    _searching("gepa", _gepa),
    _searching("race", _race),
    Condition("retrieval", "trained", _retrieval, start="definition"),
    Condition("supervised", "trained", _supervised, calls_an_item=0),
    Condition(
        "panel",
        "trained",
        _panel,
        typical=Setup.prompt,
        calls_an_item=3,
        search_calls=lambda setup: SCREENING_CALLS,
    ),
]


def choose_conditions(
    names: str | Sequence[str] | None, task: Task
) -> tuple[list[Condition], list[str]]:
    """The Conditions to run, zero-shot first, and notes. The Task's own join the default ones."""
    own = [written(name, partial(_own_prompt, text)) for name, text in task.prompts.items()]
    own += [with_definition(name, text) for name, text in task.definitions.items()]
    known = {condition.name: condition for condition in BUILT_IN}
    for condition in own:
        if (
            condition.name in {*known, "paper"}
            or THRESHOLD in condition.name
            or "," in condition.name
        ):
            raise UnstickError(
                f"The task names a prompt or definition {condition.name!r}. Rename it."
            )
        known[condition.name] = condition

    if names is None:
        names = [*DEFAULT, *(condition.name for condition in own)]
    asked = [REFERENCE]
    for name in map(str.strip, names.split(",") if isinstance(names, str) else names):
        if name not in {*known, "paper"}:
            raise unknown("condition", name, [*known, "paper"])
        asked += PAPER if name == "paper" else [name]
    chosen = [known[name] for name in dict.fromkeys(asked)]

    defined = task.definition or any(task.labels.values())
    lacking = [c.name for c in chosen if c.needs_definition and not defined]
    note = (
        f"Left out, since the task has no definition: {', '.join(lacking)}. --definition gives one."
    )
    return [c for c in chosen if c.name not in lacking], [note] if lacking else []
