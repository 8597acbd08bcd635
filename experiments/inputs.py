"""From a user's settings to Datasets and their splits."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from unstick.data.dataset import Dataset, NoLabelsError
from unstick.data.filled_sheet import read_sheet
from unstick.data.load import load_dataset, load_unlabelled
from unstick.data.splits.additions import with_training
from unstick.data.splits.plan import DEFAULT_SIZE, Plan, plan_splits, unlabelled_plan
from unstick.evaluation.uncertainty import LEAST_GROUPS, detectable_difference
from unstick.settings import Settings, several
from unstick.task import Learnt, Task


def read_task(task: Task | str | Path) -> Task:
    return task if isinstance(task, Task) else Task.read(Path(task).expanduser())


def load(
    source: Any, settings: Settings, needs_labels: bool, inputs: Sequence[list[str]] = ()
) -> Dataset:
    task = None if settings.task is None else read_task(settings.task)
    labels = several(settings.label_column)
    try:
        if labels == ["none"] and not needs_labels:
            raise NoLabelsError("Without labels in the file, --task must list them.")
        return load_dataset(source, task, settings, inputs)
    except NoLabelsError:
        if needs_labels or task is None or settings.test_file is not None:
            raise
        return load_unlabelled(
            source, task.with_definition(settings.definition or task.definition), settings
        )


def planned(dataset: Dataset, settings: Settings, sizes: tuple[int, int] | None, seed: int) -> Plan:
    """`sizes` bounds the training rows and test items, where the user gives none."""
    train, test = settings.train_size, settings.test_size
    if not dataset.labelled:
        return unlabelled_plan(dataset, test or DEFAULT_SIZE)
    plan = plan_splits(dataset, train, test, settings.folds, seed)
    if sizes and len(plan.splits) == 1:
        train = train or min(sizes[0], len(plan.final))
        test = test or min(sizes[1], len(plan.splits[0].test))
        plan = plan_splits(dataset, train, test, None, seed)
    for sheet in several(settings.add_training):
        plan = with_training(plan, read_sheet(sheet, dataset.task), dataset.task)
    return plan


def hash_of_test_items(plan: Plan) -> str:
    ids = sorted(id_ for split in plan.splits for id_ in split.test["id"])
    return hashlib.sha256("\0".join(ids).encode()).hexdigest()[:16]


def task_for(dataset: Dataset, plan: Plan) -> Task:
    """The Dataset's Task, less any rules that may have been learnt from this Plan's test items."""
    is_safe = dataset.task.learnt.test_items == hash_of_test_items(plan)
    return dataset.task if is_safe else dataset.task.model_copy(update={"learnt": Learnt()})


def notes_on(dataset: Dataset, plan: Plan) -> list[str]:
    items = sum(len(split.test) for split in plan.splits)
    each = " in a fold," if len(plan.splits) > 1 else ""
    notes = [
        *plan.notes,
        f"{len(plan.splits[0].train):,} training rows{each} and {items:,} test items; figures are "
        "per distinct text. That can detect a difference of roughly "
        f"{100 * detectable_difference(items):.0f} points of accuracy.",
    ]
    groups = pd.concat(split.test for split in plan.splits).filter(["group"]).nunique().sum()
    if 0 < groups < items:
        notes.append(f"The test items fall in {groups:,} groups, so it may detect less.")
    if 0 < groups < LEAST_GROUPS:
        notes.append("So few give no interval, and no comparison can tell.")
    if dataset.task.learnt.rules and not task_for(dataset, plan).learnt.rules:
        notes.append("The learnt rules are left out: they may come from these test items.")
    return [f"{dataset.title}: {note}" for note in notes]
