import hashlib
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unstick.data.load import load_dataset
from unstick.data.splits.plan import plan_splits
from unstick.errors import UnstickError
from unstick.settings import Settings
from unstick.task import Task


def made(counts, task=None, group_column=None, **columns):
    """Rows sorted by label, as they often come."""
    labels = [label for label, count in counts.items() for _ in range(count)]
    table = pd.DataFrame({"text": [f"text {n}" for n in range(len(labels))], "label": labels})
    return load_dataset(table.assign(**columns), task, Settings(group_column=group_column))


def plan(dataset, train=None, test=None, folds=None, seed=0):
    return plan_splits(dataset, train, test, folds, seed)


def ids(rows):
    return set(rows["id"])


@pytest.mark.parametrize(("rows", "size"), [(600, 300), (3000, 1000)])
def test_default_sizes_and_strata(rows, size):
    result = plan(made({"a": rows // 5, "b": rows - rows // 5}))
    (split,) = result.splits
    held = split.train[split.train["validation"]]
    assert (len(split.train), len(split.test), len(held)) == (size, size, size // 3)
    for part in (split.train, split.test, held):
        assert (part["gold"] == "a").mean() == pytest.approx(0.2, abs=0.005)
    assert result.final is split.train
    assert split.test["gold"].head(30).nunique() == 2
    assert split.train.index.equals(pd.RangeIndex(size))


def test_the_test_rows_have_the_smallest_hashes():
    dataset = made({"a": 100, "b": 500})
    rows = dataset.rows.assign(
        digest=[hashlib.sha256(text.encode()).hexdigest() for text in dataset.rows["text"]]
    ).sort_values("digest")
    expected = ids(rows[rows["gold"] == "a"][:10]) | ids(rows[rows["gold"] == "b"][:50])
    assert ids(plan(dataset, test=60).splits[0].test) == expected


@settings(derandomize=True, database=None, deadline=None, max_examples=20)
@given(
    st.lists(st.integers(40, 90), min_size=2, max_size=4),
    st.sampled_from([None, 37, 61]),
    st.integers(10, 30),
    st.integers(0, 1000),
)
def test_what_holds_for_any_split(counts, groups, size, seed):
    dataset = made(
        {f"label {n}": count for n, count in enumerate(counts)},
        group_column="by" if groups else None,
        by=[f"author {n % (groups or 1)}" for n in range(sum(counts))],
    )
    (split,) = plan(dataset, 30, size, seed=seed).splits
    assert (len(ids(split.train)), len(ids(split.test))) == (30, size)
    held = split.train["validation"]
    assert not set(split.train["group"]) & set(split.test["group"])
    assert not set(split.train["group"][held]) & set(split.train["group"][~held])

    assert plan(dataset, 20, size, seed=seed + 1).splits[0].test.equals(split.test)
    usual = plan(dataset, 30).splits[0].test
    assert ids(split.test) <= ids(usual)
    assert not ids(split.train) & ids(usual)
    backwards = replace(dataset, rows=dataset.rows[::-1])
    assert plan(backwards, 30, size, seed=seed).final.equals(split.train)


def test_the_seed_varies_the_draw_and_the_validation_rows():
    dataset = made({"a": 200, "b": 400})
    assert ids(plan(dataset, 50, seed=0).final) != ids(plan(dataset, 50, seed=1).final)
    first, second = (plan(dataset, seed=seed).final.query("validation") for seed in (0, 1))
    assert ids(first) != ids(second)


def test_training_takes_the_usual_test_rows_only_when_it_must():
    result = plan(made({"a": 200, "b": 400}), 500, 100)
    assert len(ids(result.final) | ids(result.splits[0].test)) == 600
    assert "200 rows that a run of the default size tests on" in result.notes[0]


@pytest.mark.parametrize("group_column", [None, "by"])
def test_few_labels_are_cross_validated(group_column):
    dataset = made({"a": 50, "b": 150}, None, group_column, by=[n % 50 for n in range(200)])
    result, again = plan(dataset), plan(dataset, seed=1)
    assert [(split.test["gold"] == "a").sum() for split in result.splits] == [10] * 5
    assert set().union(*(ids(split.test) for split in result.splits)) == ids(result.final)
    assert (len(result.final), result.final["validation"].any()) == (200, True)
    for split, other in zip(result.splits, again.splits, strict=True):
        assert split.test.equals(other.test)
        assert len(split.train) == 160
        assert not set(split.train["group"]) & set(split.test["group"])


def test_a_fixed_split_is_respected():
    dataset = made({"a": 60, "b": 60}, split=["train", "train", "test"] * 40)
    for sizes, lengths in [((None, None), (80, 40)), ((20, 10), (20, 10))]:
        (split,) = plan(dataset, *sizes).splits
        assert (len(split.train), len(split.test)) == lengths
        assert (set(split.train["split"]), set(split.test["split"])) == ({"train"}, {"test"})
    with pytest.raises(UnstickError, match="fixed split"):
        plan(dataset, folds=3)


def test_rows_marked_train_leave_the_test_rows_as_they_were():
    before = made({"a": 300, "b": 300})
    added = before.rows[:50].assign(id=range(50), text=range(50), split="train")
    table = pd.concat([before.rows, added])[["id", "text", "gold", "split"]]
    assert ids(plan(load_dataset(table)).splits[0].test) == ids(plan(before).splits[0].test)


@pytest.mark.parametrize("group_column", [None, "title"])
def test_a_text_under_two_headlines_stays_on_one_side(group_column):
    task = Task(labels=["a", "b"], columns={"show": "title"})
    texts = [f"text {n % 100}" for n in range(200)]
    dataset = made({"a": 80, "b": 120}, task, group_column, text=texts, title=range(200))
    for split in plan(dataset).splits + plan(dataset, test=51).splits:
        assert not set(split.train["text"]) & set(split.test["text"])


def test_several_labels_are_stratified_by_the_rarest():
    test = plan(made({"joy": 400, "joy,fear": 20, "fear": 20, "[]": 160})).splits[0].test
    assert test["gold"].map(lambda labels: "fear" in labels).sum() == 20
    assert test["gold"].map(len).eq(0).sum() == 80


def test_a_small_sample_still_has_both_of_two_classes():
    (split,) = plan(made({"a": 10, "b": 990}), 12, 10).splits
    assert split.train.query("gold == 'a'")["validation"].sort_values().tolist() == [False, True]
    assert "a" in set(split.test["gold"])


def test_a_rare_class_among_77_is_named_and_the_run_goes_on():
    result = plan(made({f"intent {n}": 12 for n in range(76)} | {"rare": 1}))
    assert result.final["gold"].nunique() >= 76
    assert result.notes and all("'rare'" in note for note in result.notes)


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ({"a": 50, "b": 50}, {"test": 101}, "--test-size is 101, but only 100"),
        ({"a": 50, "b": 50}, {"test": 100}, "nothing to train on"),
        ({"a": 50, "b": 50}, {"train": 60}, "--train-size is 60, but only 50"),
        ({"a": 50, "b": 50}, {"train": 0}, "--train-size must be at least 2"),
        ({"a": 50, "b": 50}, {"train": 20, "folds": 3}, "leave out --train-size"),
        ({"a": 2, "b": 2}, {}, "5 folds need at least 5"),
        ({"a": 2, "b": 50}, {}, "'a' is too small to split: of its 2 rows"),
        ({"a": 1, "b": 600}, {}, "'a' is too small to split"),
        ({"b": 50}, {}, "only one class, 'b'"),
    ],
)
def test_what_cannot_be_split_is_refused_with_the_cause(counts, options, message):
    with pytest.raises(UnstickError, match=message):
        plan(made(counts, Task(labels=["a", "b"])), **options)
