"""Conditions: the named ways to get a Program from a Task and training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

import dspy

from unstick.errors import UnstickError, unknown
from unstick.evaluation.keys import MAJORITY, REFERENCE, THRESHOLD
from unstick.optimizers.setup import RACE_CALLS, SEARCH_CALLS, Setup
from unstick.programs.examples import MANY_EXAMPLES, draw_examples, example_count
from unstick.programs.handwritten import MISALIGNED, hand_written
from unstick.programs.program import Program
from unstick.programs.prompted import PromptProgram
from unstick.task import Task
from unstick.tracking.findings import Kind

RULES = "rules"
HAND_WRITTEN = (REFERENCE, "definition", "few-shot", "few-shot-definition")
NEED_DEFINITION = ("definition", "few-shot-definition")
DEFAULT = (*HAND_WRITTEN, "bootstrap", "mipro", "race", "supervised", "panel")
PAPER = (*HAND_WRITTEN, *(f"misaligned-{n}" for n in MISALIGNED), "mipro-no-definition", "mipro")


@dataclass(frozen=True)
class Condition:
    """A named way to get a Program from a Setup."""

    name: str
    kind: Kind
    build: Callable[[Setup], Program]
    #: For previews and progress: a prompt of about the size of those that it sends, and how many
    #: calls its search makes.
    typical: Callable[[Setup], Program] = partial(Setup.prompt, examples=True)
    search_calls: Callable[[Setup], int] = lambda setup: 0
    #: The Condition whose prompt it starts from. None means the Setup's choice.
    start: str | None = REFERENCE
    #: Whether the training rows are scored too, to fit a rule and to validate.
    fits_rule: bool = True
    #: Whether its prompt is the same whatever the training rows.
    fixed: bool = False
    uses_model: bool = True
    #: Whether the Model is asked about every training row.
    learns_from_answers: bool = False

    def as_it_answers(self) -> Condition:
        return replace(self, fits_rule=False)


def written(
    name: str, build: Callable[[Setup], Program], kind: Kind = "hand-written", fixed: bool = True
) -> Condition:
    return Condition(name, kind, build, typical=build, fixed=fixed)


def with_definition(name: str, definition: str, kind: Kind = "hand-written") -> Condition:
    def build(setup: Setup) -> Program:
        task = setup.task
        if kind == "misaligned":
            # The labels' descriptions belong to the Task's own definition.
            task = setup.task.model_copy(update={"labels": dict.fromkeys(setup.task.labels, "")})
        return hand_written(task, setup.model, definition).for_texts(setup.train["text"])

    return written(name, build, kind=kind)


def _reasoning(setup: Setup) -> Program:
    plain = setup.prompt()
    module = dspy.ChainOfThought(plain.module.signature)
    return PromptProgram(setup.task, setup.model, module, plain.style, plain.interface)


def _many_shot(setup: Setup) -> Program:
    """Half of the rows stay unseen at least, to fit the threshold on."""
    return setup.prompt(examples=min(MANY_EXAMPLES, len(setup.searchable) // 2))


def _student_with_examples(setup: Setup) -> Program:
    student = setup.student()
    examples = draw_examples(setup.searchable, setup.task, setup.seed, example_count(setup.task))
    return student.varied(examples=examples) if student.predict else student


def _race_at_most(setup: Setup) -> Program:
    return _many_shot(setup) if setup.model.shares_prefix else _student_with_examples(setup)


def _optimizer(place: str, **options: Any) -> Callable[[Setup], Program]:
    """The function at `module:name` in `optimizers/`, imported when it first runs."""
    return lambda setup: resolve_name(f"unstick.optimizers.{place}")(setup, **options)


def _search(name: str, place: str, start: str | None = None, **options: Any) -> Condition:
    """An optimizer that makes as many calls as `--effort` says."""
    return Condition(
        name,
        "optimized",
        _optimizer(place, **options),
        typical=_student_with_examples,
        search_calls=lambda setup: SEARCH_CALLS[setup.effort],
        start=start,
    )


BUILT_IN = [
    written(REFERENCE, partial(Setup.prompt, definition=False)),
    written("definition", Setup.prompt),
    written("few-shot", partial(Setup.prompt, definition=False, examples=True), fixed=False),
    written("few-shot-definition", partial(Setup.prompt, examples=True), fixed=False),
    *(
        with_definition(f"misaligned-{name}", text, "misaligned")
        for name, text in MISALIGNED.items()
    ),
    written(RULES, lambda setup: setup.prompt().with_rules(setup.task.rules)),
    written("many-shot", _many_shot, fixed=False),
    written("reasoning", _reasoning),
    replace(_search("bootstrap", "stock.bootstrap:bootstrap"), search_calls=lambda setup: 40),
    _search("mipro", "stock.mipro:mipro"),
    _search("mipro-no-definition", "stock.mipro:mipro", start=REFERENCE, definition=False),
    _search("gepa", "stock.gepa:gepa"),
    _search("simba", "stock.simba:simba"),
    _search("infer-rules", "stock.infer_rules:infer_rules"),
    replace(
        _search("race", "race.optimizer:race"),
        typical=_race_at_most,
        search_calls=lambda s: RACE_CALLS[s.effort],
    ),
    Condition("retrieval", "trained", _optimizer("retrieval:retrieval"), start="definition"),
    Condition("supervised", "trained", _optimizer("supervised:supervised"), uses_model=False),
    Condition(
        "panel",
        "trained",
        _optimizer("panel.optimizer:panel"),
        typical=_optimizer("panel.optimizer:panel_prompt"),
        learns_from_answers=True,
    ),
]


def choose_conditions(
    names: str | Sequence[str] | None, task: Task, modules: Any = (), optimizers: Any = ()
) -> tuple[list[Condition], list[str]]:
    """The Conditions to run, zero-shot first, and notes.

    The Task's own join the default ones. The user's modules and optimizers, by name, always run.
    """
    own = [written(name, partial(Setup.own, name=name)) for name in [*modules, *task.prompts]]
    own += [_search(n, "stock.own:own_optimizer", optimizer=optimizers[n]) for n in optimizers]
    own += [with_definition(name, text) for name, text in task.definitions.items()]
    known = {condition.name: condition for condition in BUILT_IN}
    if not task.rules:
        del known[RULES]
    # A user's optimizer may take the place of the built-in one of its name.
    taken = {name for name in known if name not in optimizers or known[name].kind != "optimized"}
    taken |= {"paper", MAJORITY}
    for condition in own:
        if condition.name in taken or THRESHOLD in condition.name or "," in condition.name:
            raise UnstickError(
                f"A condition of yours cannot be called {condition.name!r}. Rename it."
            )
        known[condition.name] = condition
        taken.add(condition.name)

    if names is None:
        names = [
            *HAND_WRITTEN,
            *[RULES] * bool(task.rules),
            *DEFAULT,
            *(condition.name for condition in own),
        ]
    asked = [REFERENCE]
    for name in map(str.strip, names.split(",") if isinstance(names, str) else names):
        if name not in {*known, "paper"}:
            raise unknown("condition", name, [*known, "paper"])
        asked += PAPER if name == "paper" else [name]
    if "gepa" in asked and "gepa" not in optimizers and not find_spec("gepa"):
        raise UnstickError(
            "The condition gepa needs the package gepa, which DSPy installs only up to Python "
            "3.14. Use that version, or leave the condition out."
        )
    chosen = [known[name] for name in dict.fromkeys([*asked, *modules, *optimizers])]

    defined = task.definition or any(task.labels.values())
    lacking = [name for name in NEED_DEFINITION if name in asked and not defined]
    note = f"Left out, since the task has no definition: {', '.join(lacking)}."
    notes = [f"{note} --definition gives one."] if lacking else []
    return [condition for condition in chosen if condition.name not in lacking], notes
