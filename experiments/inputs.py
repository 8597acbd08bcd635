"""From a user's settings to Datasets and their splits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from unstick.data.dataset import Dataset, NoLabelsError
from unstick.data.load import load_dataset, load_unlabelled
from unstick.data.splits.additions import read_sheet, with_training
from unstick.data.splits.plan import DEFAULT_SIZE, Plan, plan_splits, unlabelled_plan
from unstick.evaluation.uncertainty import LEAST_GROUPS, detectable_difference
from unstick.settings import Settings, several
from unstick.task import Task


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
    return [f"{dataset.name}: {note}" for note in notes]
