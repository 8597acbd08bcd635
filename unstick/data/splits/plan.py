"""Which rows train and which test. The seed varies the training rows, never the test rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unstick.data.dataset import Dataset
from unstick.data.splits.near_copies import find_near_copies
from unstick.data.splits.sampling import Indices, Sampler, stratified_folds
from unstick.data.wording import counted, left_out, listed
from unstick.errors import UnstickError

DEFAULT_SIZE = 1000
DEFAULT_FOLDS = 5
LEAST_ROWS = 4
FOLDS_BELOW = 500
VALIDATION_SHARE = 1 / 3


@dataclass(frozen=True)
class Split:
    """One division of a Dataset into training and test rows.

    `train` has a boolean column `validation`: the rows that no optimizer searches on.

    Near copies have one `group`. `own_group` is the group that the Dataset gave a row.
    """

    train: pd.DataFrame
    test: pd.DataFrame


@dataclass(frozen=True)
class Plan:
    """All the Splits of a Dataset for one seed, and the rows of the final fit."""

    #: One, or one for each fold.
    splits: list[Split]
    #: The training rows of the Program that is shipped.
    final: pd.DataFrame
    notes: tuple[str, ...] = ()


def plan_splits(
    dataset: Dataset, train_size: int | None, test_size: int | None, folds: int | None, seed: int
) -> Plan:
    """Split a Dataset, stratified by label, with groups and near copies kept whole.

    Args:
        dataset: Its own split is used, if it has one.
        train_size: Training rows. None is at most 1,000.
        test_size: Test rows. None is at most 1,000.
        folds: Cross-validate. With no size either, fewer than 500 rows get 5 folds.
        seed: Varies the training rows, and never the test rows.

    Example:
        [split] = plan_splits(dataset, 200, 300, folds=None, seed=0).splits
    """
    _check_request(dataset, train_size, test_size, folds, seed)
    rows, on_copies = find_near_copies(dataset.rows, dataset.task)
    sampler, rng = Sampler.of(rows, dataset.task), np.random.default_rng(seed)
    rows = with_joined_groups(rows.assign(own_group=rows["group"]), sampler.unit)
    rows = rows.drop(columns="copies")
    sized = train_size is not None or test_size is not None
    if folds is None and not sized and len(rows) < FOLDS_BELOW and (rows["split"] == "").all():
        folds = DEFAULT_FOLDS

    def shuffled(indices: Indices, rng: np.random.Generator) -> Indices:
        return rng.permutation(indices[sampler.rank[indices].argsort()])

    def training(indices: Indices) -> pd.DataFrame:
        indices = shuffled(indices, rng)
        held = np.isin(indices, sampler.hold_out(indices, VALIDATION_SHARE, rng))
        return rows.iloc[indices].reset_index(drop=True).assign(validation=held)

    def testing(indices: Indices) -> pd.DataFrame:
        return rows.iloc[shuffled(indices, np.random.default_rng(0))].reset_index(drop=True)

    if folds is None:
        train, test, notes = _split_once(rows, sampler, train_size, test_size, rng)
        splits = [Split(training(train), testing(test))]
        final = splits[0].train
    else:
        if folds > (units := sampler.unit.max() + 1):
            raise UnstickError(
                f"{folds} folds need at least {folds} distinct texts or groups, and "
                f"{dataset.name} has {units}. Near copies count as one text."
            )
        fold = stratified_folds(sampler.stratum, sampler.unit, folds)
        splits = [
            Split(training(np.flatnonzero(fold != k)), testing(np.flatnonzero(fold == k)))
            for k in range(folds)
        ]
        final = training(np.arange(len(rows)))
        notes = [f"Cross-validation in {folds} folds tests each of the {counted(len(rows))} once."]
    return Plan(splits, final, (*on_copies, *notes, *_check_classes(dataset, splits)))


def unlabelled_plan(dataset: Dataset, size: int) -> Plan:
    """A Plan with no training rows, which tests on the first `size` texts."""
    nothing = dataset.rows[:0].assign(validation=False)
    return Plan([Split(nothing, dataset.rows[:size])], nothing)


def with_joined_groups(rows: pd.DataFrame, units: Indices) -> pd.DataFrame:
    """The rows of each unit get one group: the first of theirs, by name."""
    codes, names = pd.factorize(rows["group"], sort=True)
    return rows.assign(group=names[pd.Series(codes).groupby(units).transform("min")])


def _split_once(
    rows: pd.DataFrame,
    sampler: Sampler,
    train_size: int | None,
    test_size: int | None,
    rng: np.random.Generator,
) -> tuple[Indices, Indices, list[str]]:
    """The positions of the training rows and of the test rows, and notes."""

    def apart_from(indices: Indices) -> NDArray[np.bool_]:
        return ~np.isin(sampler.unit, sampler.unit[indices])

    marked = np.flatnonzero(rows["split"] == "test")
    if len(marked):
        order = sampler.fixed_order(marked)
        usual = order[:DEFAULT_SIZE]
        notes = ["The data set's own split is used."]
        related = int((~apart_from(marked)).sum()) - len(marked)
        notes += left_out(related, "whose group is also in test")
    else:
        order = sampler.fixed_order(np.flatnonzero(rows["split"] == ""))
        if not len(order):
            raise UnstickError("The split column marks every row as train, and none as test.")
        # However large the groups are, the last one is kept for training.
        spare = order[sampler.unit[order] != sampler.unit[order[-1]]]
        usual, notes = spare[: min(DEFAULT_SIZE, len(order) // 2)], []
    if test_size is not None and test_size > len(order):
        raise UnstickError(
            f"--test-size is {test_size:,}, but only {counted(len(order))} can be used to test."
        )
    test = usual if test_size is None else order[:test_size]

    free = apart_from(marked if len(marked) else test)
    if not len(test) or not free.any():
        raise UnstickError(
            f"Testing on {len(test):,} of {counted(len(rows))} leaves nothing to "
            f"{'train' if len(test) else 'test'} on. No text, near copy or group may be on "
            "both sides."
        )
    if train_size is not None and train_size > free.sum():
        raise UnstickError(
            f"--train-size is {train_size:,}, but only {free.sum():,} of {counted(len(rows))} "
            f"remain beside the {len(test):,} for testing."
        )
    preferred = np.flatnonzero(free & apart_from(usual))
    size = train_size or min(DEFAULT_SIZE, len(preferred) or int(free.sum()))
    train = sampler.draw(preferred, size, rng)
    if short := size - len(train):
        more = sampler.draw(np.flatnonzero(free & ~apart_from(usual)), short, rng)
        train = np.concatenate([train, more])
        notes.append(f"Training takes {counted(short)} that a run of the default size tests on.")
    return train, test, notes


def _check_request(
    dataset: Dataset, train_size: int | None, test_size: int | None, folds: int | None, seed: int
) -> None:
    if len(dataset.rows) < LEAST_ROWS:
        raise UnstickError(
            f"{dataset.name} has {counted(len(dataset.rows), 'distinct labelled text')}, once "
            f"repeats are merged. A comparison needs at least {LEAST_ROWS}."
        )
    limits = [("train-size", train_size, 2), ("test-size", test_size, 2), ("folds", folds, 2)]
    for flag, value, least in [*limits, ("seed", seed, 0)]:
        if value is not None and value < least:
            raise UnstickError(f"--{flag} must be at least {least}, and is {value}.")
    if folds and (train_size or test_size):
        raise UnstickError("--folds uses every row, so leave out --train-size and --test-size.")
    if folds and (dataset.rows["split"] != "").any():
        raise UnstickError(f"{dataset.name} has a fixed split, so leave out --folds.")


def _check_classes(dataset: Dataset, splits: list[Split]) -> list[str]:
    """Stop where a part has too few classes to measure anything, and name rare ones otherwise."""
    task = dataset.task

    def tally(rows: pd.DataFrame) -> pd.Series:
        return rows["gold"].explode().value_counts().reindex(task.names, fill_value=0)

    total = tally(dataset.rows)
    if not task.multilabel and (total > 0).sum() < 2:
        raise UnstickError(f"{dataset.name} has only one class, {total.idxmax()!r}.")
    parts = [("test", pd.concat([split.test for split in splits]))]
    for train in (split.train for split in splits):
        parts += [("training", train[~train["validation"]])]
        parts += [("validation", train[train["validation"]])]
    absent: dict[str, set[str]] = {"training": set(), "validation": set(), "test": set()}
    for part, rows in parts:
        if rows.empty:
            raise UnstickError(f"There are too few rows or groups to set {part} rows aside.")
        counts = tally(rows)
        lacking = total[(counts == 0) & (total > 0)].sort_values(kind="stable")
        if not task.multilabel and (counts > 0).sum() < 2:
            raise UnstickError(
                f"The class {lacking.index[0]!r} is too small to split: of its "
                f"{counted(lacking.iloc[0])}, none is among the {len(rows):,} for {part}. "
                "Near copies stay on one side. Label more of it, or use larger sizes or more "
                "groups."
            )
        absent[part] |= set(lacking.index)
    where = " of every fold" if len(splits) > 1 else ""
    notes = [
        f"Too rare to be among the {part} rows{where}: {listed(sorted(names))}."
        for part, names in absent.items()
        if names
    ]
    if unused := list(total.index[total == 0]):
        notes.append(f"No row has the label {listed(unused)}.")
    return notes
