"""What every Study does around its Conditions: open, preview, run, save and track."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version
from typing import Any

import pandas as pd

from unstick.data.dataset import Dataset
from unstick.data.splits.plan import Plan
from unstick.errors import UnstickError
from unstick.evaluation.keys import REFERENCE, Key
from unstick.experiments.conditions import Condition
from unstick.experiments.inputs import load, notes_on, planned, task_for
from unstick.experiments.preview import Job
from unstick.experiments.result import Result
from unstick.experiments.runner import run_condition
from unstick.experiments.tables import Run, labelled_only, split_table, tabulate
from unstick.models.base import Model
from unstick.models.budget import Budget, BudgetError
from unstick.models.encoders.embeddings import MULTILINGUAL_NOTE
from unstick.models.opening import budget_of, check_addresses, check_distinct, open_model
from unstick.models.readability import check_readable
from unstick.models.spending import confirm_spend
from unstick.objectives import Objective
from unstick.optimizers.panel.optimizer import check_bound
from unstick.optimizers.proposer import Proposer
from unstick.optimizers.setup import Setup
from unstick.own_code import named_objects
from unstick.programs.modules import input_names
from unstick.progress import Progress
from unstick.settings import DEFAULT_MODEL, Settings, several
from unstick.tracking.exports.export import Export
from unstick.tracking.findings import RESULTS_FORMAT, Chart, Findings
from unstick.tracking.folder import UNFINISHED, check_folder, results_folder
from unstick.tracking.runs.parent import ParentRun

SMALL_MODEL_NOTE = (
    "So small a model gains little from prompts. Try --model hf/HuggingFaceTB/SmolLM3-3B (6 GB)."
)
RECORDED_SETTINGS = ("seed", "objective", "effort", "repeats")
LIBRARIES = ("unstick", "dspy", "transformers", "torch", "scikit-learn", "optuna", "mlflow")

type Work = Callable[[], tuple[Findings, list[Export]]]


class Study:
    """Conditions run over Models and Datasets. The data is read first, so mistakes show at once."""

    def __init__(
        self,
        name: str,
        sources: Sequence[Any],
        settings: Settings,
        sizes: tuple[int, int] | None = None,
        needs_labels: bool = True,
        beside: Study | None = None,
    ) -> None:
        """A Study `beside` another shares its Models and its budget."""
        if settings.repeats < 1:
            raise UnstickError(f"--repeats must be at least 1, and is {settings.repeats}.")
        check_bound(settings.max_corruption)
        self.name, self.settings, self._sizes = name, settings, sizes
        self.progress = Progress(settings.quiet)
        self._beside = beside
        self.budget: Budget = beside.budget if beside else budget_of(settings)
        self.modules = named_objects(settings.programs, "named_predictors")
        self.optimizers = named_objects(settings.optimizers, "compile")
        inputs = list(map(input_names, self.modules.values()))
        self.datasets = [load(source, settings, needs_labels, inputs) for source in sources]
        if len({dataset.name for dataset in self.datasets}) < len(self.datasets):
            raise UnstickError("Two of the data sets have the same name.")
        self.notes: list[str] = []
        self.models: list[Model] = []
        self.runs: list[Run] = []
        self.parent: ParentRun | None = None
        names = (
            part for dataset in self.datasets for part in (dataset.name, dataset.task.variable)
        )
        self.title = " ".join(filter(None, [name, *names]))
        self.out = results_folder(settings.out, self.title)

    def note(self, *notes: str) -> None:
        new = [note for note in dict.fromkeys(notes) if note not in self.notes]
        self.notes += new
        said = self._beside.notes if self._beside else []
        self.progress.say(*(note for note in new if note not in said))

    def open_models(self) -> list[Model]:
        if self._beside:
            self.models = self._beside.open_models()
        names = list(dict.fromkeys(several(self.settings.model))) or [DEFAULT_MODEL]
        check_addresses([*names, self.settings.proposer], self.settings)
        self.models = self.models or [
            open_model(name, self.settings, self.budget) for name in names
        ]
        if len({model.name for model in self.models}) < len(self.models):
            raise UnstickError("Two of the models have the same name.")
        return self.models

    @cached_property
    def writer(self) -> Model | None:
        named = self.settings.proposer
        return open_model(named, self.settings, self.budget) if named else None

    def jobs(self, conditions: Callable[[Dataset], Sequence[Condition]]) -> list[Job]:
        settings, plans = self.settings, []
        for dataset in self.datasets:
            # First, so that rows too few to split are still accounted for.
            self.note(*(f"{dataset.title}: {note}" for note in dataset.notes))
            chosen = conditions(dataset)
            objective = Objective.parse(settings.objective, dataset.task)
            for seed in range(settings.seed, settings.seed + settings.repeats):
                plan = planned(dataset, settings, self._sizes, seed)
                plans.append((dataset, chosen, objective, seed, plan))
                self.note(*notes_on(dataset, plan))

        writer, jobs = (self._beside or self).writer, []
        for model in self.open_models():
            proposer = Proposer.choose(writer, model)
            for dataset, chosen, objective, seed, plan in plans:
                self._check_fit(dataset, plan, model, chosen)
                setup = Setup(
                    task=task_for(dataset, plan),
                    model=model,
                    train=plan.splits[0].train,
                    objective=objective,
                    seed=seed,
                    proposer=proposer,
                    effort=settings.effort,
                    max_corruption=settings.max_corruption,
                    modules=self.modules,
                )
                jobs.append(Job(dataset, plan, setup, chosen))
        return jobs

    def run(self, jobs: Sequence[Job], to_ship: bool = False) -> list[Run]:
        sizes = [list(map(job.size, job.conditions)) for job in jobs]
        with self.progress.showing(sum(tokens for own in sizes for _, tokens in own)):
            for job, own in zip(jobs, sizes, strict=True):
                self.runs.append(run := Run(job.dataset, job.plan, []))
                for condition, (calls, tokens) in zip(job.conditions, own, strict=True):
                    name = f"{condition.name}, {job.setup.model.name} on {job.dataset.title}"
                    with self.progress.step(name, job.setup.model, calls, tokens):
                        self._run_condition(condition, job, run, to_ship)
                    if MULTILINGUAL_NOTE in run.entries[-1].program.notes():
                        self.note(MULTILINGUAL_NOTE)
        return self.runs[-len(jobs) :]

    def _run_condition(self, condition: Condition, job: Job, run: Run, to_ship: bool) -> None:
        """Under MLflow runs of its own, which last as long as it does."""
        setup, parent = job.setup, self.parent
        if parent:
            key = Key(job.dataset.name, setup.model.name, condition.name)
            parent.start_condition(key, condition.kind, setup.seed)
        to_ship = to_ship and setup.seed == self.settings.seed
        run.entries.extend(entries := run_condition(condition, setup, job.plan, to_ship))
        if parent:
            findings = None
            if job.dataset.labelled:
                zero_shot = run.entries[:1] if condition.name != REFERENCE else []
                findings = self.findings([], *tabulate([replace(run, entries=zero_shot + entries)]))
                findings.facts["seed"] = setup.seed
            programs = {run.key(entry): [fit.program for fit in entry.fits] for entry in entries}
            parent.finish_condition(findings, programs, setup.seed)

    def conduct(self, preview: pd.DataFrame, work: Work) -> Result:
        """Do the work, unless it is a dry run or the user will not pay for it."""
        if self.settings.dry_run:
            return Result.of_preview(self.name, preview)
        check_folder(self.out, self.name)
        confirm_spend(preview, self.settings)
        return self.track(work)

    def track(self, work: Work, within: str | None = None) -> Result:
        """Do the work under an MLflow run, save its findings, and only then log them."""
        self.parent = ParentRun(self.title, [model.name for model in self.models], within)
        with self.parent as parent, self._keeping_what_is_finished(parent):
            check_distinct(self.models)
            findings, exports = work()
            parent.publish(findings, exports, self.out)
        return Result(findings, self.out, exports, parent.id, parent.problem)

    def findings(
        self,
        summary: list[str],
        tables: dict[str, pd.DataFrame],
        predictions: pd.DataFrame,
        charts: Sequence[Chart] = (),
    ) -> Findings:
        first_runs = {run.dataset.name: run for run in reversed(self.runs)}
        if first_runs:
            tables = tables | {"split": pd.concat(map(split_table, first_runs.values()))}
        facts: dict[str, Any] = {"format": RESULTS_FORMAT, "date": f"{datetime.now(UTC):%Y-%m-%d}"}
        facts |= {name: getattr(self.settings, name) for name in RECORDED_SETTINGS}
        if self.datasets:
            facts["objective"] = Objective.parse(
                self.settings.objective, self.datasets[0].task
            ).name
        facts["datasets"] = {d.name: _facts(d, first_runs.get(d.name)) for d in self.datasets}
        facts["models"] = {model.name: model.record for model in self.models}
        facts["versions"] = {"python": platform.python_version()}
        facts["versions"] |= {name: version(name) for name in LIBRARIES}
        tasks = {dataset.name: dataset.task for dataset in self.datasets}
        return Findings(
            self.name, summary, tables, predictions, self.notes, facts, tasks, list(charts)
        )

    @property
    def first_seed_runs(self) -> list[Run]:
        seed = self.settings.seed
        return [run for run in self.runs if run.entries and run.entries[0].setup.seed == seed]

    @contextmanager
    def _keeping_what_is_finished(self, parent: ParentRun) -> Iterator[None]:
        """At a cap, the finished Conditions go to a folder that cannot pass for the whole."""
        try:
            yield
        except BudgetError as error:
            message = f"{error} Every answer is cached, so the same command carries on from here."
            if finished := labelled_only(self.first_seed_runs):
                findings = self.findings([f"Unfinished. {error}"], *tabulate(finished))
                parent.publish(findings, [], self.out / UNFINISHED)
                message += f" The finished conditions are in {self.out / UNFINISHED}."
            raise BudgetError(message) from None

    def _check_fit(
        self, dataset: Dataset, plan: Plan, model: Model, conditions: Sequence[Condition]
    ) -> None:
        # Zero-shot always runs, even where the user has asked only for what needs no Model.
        asked = [condition for condition in conditions if condition.name != REFERENCE]
        needed = not asked or any(condition.uses_model for condition in asked)
        self.note(*check_readable(model, plan.splits[0].test["text"], dataset.name, needed))
        if needed and model.name == DEFAULT_MODEL:
            self.note(SMALL_MODEL_NOTE)
        if dataset.in_flan_training and "flan" in model.name.lower():
            self.note(
                f"{model.name} was trained on some of {dataset.name}, which may flatter it here."
            )


def _facts(dataset: Dataset, run: Run | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"checksum": dataset.checksum}
    if run:
        sizes = [len(split.test) for split in run.plan.splits]
        facts |= {"train_size": len(run.plan.final), "test_size": sum(sizes), "folds": len(sizes)}
    return facts
