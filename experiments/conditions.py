"""Conditions: the named ways to get a Program from a Task and training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

from unstick.optimizers.effort import SEARCH_CALLS
from unstick.optimizers.panel.questions import SCREENING_CALLS
from unstick.optimizers.setup import Setup
from unstick.programs.errors import UnstickError, unknown
from unstick.programs.handwritten import MISALIGNED, from_template, hand_written
from unstick.programs.program import Program
from unstick.programs.task import Task
from unstick.tracking.findings import MAJORITY, REFERENCE, THRESHOLD, Kind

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
        task = setup.task
        if kind == "misaligned":
            # The labels' descriptions belong to the Task's own definition.
            task = setup.task.model_copy(update={"labels": dict.fromkeys(setup.task.labels, "")})
        return hand_written(task, setup.model, definition).for_texts(setup.train["text"])

    return written(name, build, kind=kind)


def _own_prompt(template: str, setup: Setup) -> Program:
    return from_template(setup.task, setup.model, template).for_texts(setup.train["text"])


def _optimizer(place: str, **options: Any) -> Callable[[Setup], Program]:
    """The function at `module:name` in `optimizers/`, imported when it first runs."""
    return lambda setup: resolve_name(f"unstick.optimizers.{place}")(setup, **options)


def _search(name: str, place: str, start: str = "definition", **options: Any) -> Condition:
    """An optimizer that makes as many calls as `--effort` says."""
    return Condition(
        name,
        "optimized",
        _optimizer(place, **options),
        search_calls=lambda setup: SEARCH_CALLS[setup.effort],
        start=start,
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
        "bootstrap",
        "optimized",
        _optimizer("bootstrap:bootstrap"),
        search_calls=lambda setup: 20,
        start="definition",
    ),
    _search("mipro", "mipro:mipro"),
    _search("mipro-no-definition", "mipro:mipro", start=REFERENCE, definition=False),
    _search("gepa", "gepa:gepa"),
    _search("race", "race.optimizer:race"),
    Condition("retrieval", "trained", _optimizer("retrieval:retrieval"), start="definition"),
    Condition("supervised", "trained", _optimizer("supervised:supervised"), calls_an_item=0),
    Condition(
        "panel",
        "trained",
        _optimizer("panel.optimizer:panel"),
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
            condition.name in {*known, "paper", MAJORITY}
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
