import numpy as np
import pandas as pd
import pytest

from unstick.data.load import load_dataset
from unstick.data.splits.additions import with_training
from unstick.data.splits.near_copies import NearCopies
from unstick.data.splits.plan import plan_splits
from unstick.data.splits.sampling import fold_numbers
from unstick.settings import Settings
from unstick.task import Task

TASK = Task(labels=["a", "b"])
LONG = (
    "the council voted last night to close the old bridge over the river until the repairs that "
    "were promised three years ago have been paid for and finished by someone"
)


def sentences(count, length=9, seed=0):
    chosen = np.random.default_rng(seed).integers(5000, size=(count, length))
    return [" ".join(f"w{word}" for word in row) for row in chosen]


def copied(count):
    """Four versions of each text. `source` says which."""
    forms = ["{}", "RT @fan: {}", "{} https://t.co/x1", "wow {}!"]
    rows = [
        {"text": form.format(text), "label": "ab"[source % 2], "source": source}
        for source, text in enumerate(sentences(count))
        for form in forms
    ]
    return pd.DataFrame(rows)


def planned(table, **columns):
    dataset = load_dataset(
        table, TASK, Settings(text_column="text", label_column=["label"], **columns)
    )
    return plan_splits(dataset, None, None, None, 0)


def sets(*texts):
    return NearCopies.among(pd.DataFrame({"text": texts, "gold": "a"}), TASK).sets


@pytest.mark.parametrize(
    "pair",
    [
        ("Nice one", "RT @ann_1: @bob nice one!! http://t.co/a via @cat"),
        ("fish & chips don't last", "Fish &amp; chips dont last"),
        ("you are the worst player here", "you are the best player here"),
        ("you are the worst player", "honestly you are the worst player"),
        (LONG, LONG.replace("old", "new").replace("three", "four") + " #news"),
        (LONG, f"RT @paper: {LONG[:-20]}…"),
        (
            "这家餐厅的服务态度非常差我以后再也不会来了",
            "这家饭店的服务态度非常差我以后再也不会来了",
        ),
        ("ร้านนี้บริการแย่มากและอาหารก็ไม่อร่อยเลยสักอย่าง", "ร้านนี้บริการแย่มากและขนมก็ไม่อร่อยเลยสักอย่าง"),
    ],
)
def test_these_are_near_copies(pair):
    assert len(set(sets(*pair))) == 1


@pytest.mark.parametrize(
    "pair",
    [
        ("go left now", "go right now"),
        ("the lamp arrived broken", "the lamp arrived early"),
        ("@ann 😊", "@ann 🤬"),
        ("https://a.example/1", "https://a.example/2"),
        ("write to ann@one.example", "write to ann@two.example"),
        (LONG, " ".join(reversed(LONG.split()))),
    ],
)
def test_these_are_not(pair):
    assert len(set(sets(*pair))) == 2


@pytest.mark.parametrize("count", [60, 150])
def test_near_copies_stay_on_one_side_of_test_validation_and_inner_folds(count):
    table = copied(count)
    source, plan = dict(zip(table["text"], table["source"], strict=True)), planned(table)
    assert f"Found {4 * count} near copies, in {count} sets of up to 4" in plan.notes[0]
    for split in plan.splits:
        train = split.train.assign(source=split.train["text"].map(source))
        assert not set(train["source"]) & set(split.test["text"].map(source))
        sides = train.assign(fold=fold_numbers(train, TASK, 5, 0)).groupby("source")
        assert sides[["validation", "fold", "group"]].nunique().max().max() == 1
    assert planned(table[::-1]).final.equals(plan.final)


def test_a_fixed_split_loses_the_training_rows_that_copy_a_test_row():
    table = copied(40)
    table["split"] = np.where((table.index % 4 == 0) & (table["source"] < 10), "test", "train")
    plan = planned(table)
    assert (len(plan.final), len(plan.splits[0].test)) == (120, 10)
    assert "Left out 30 rows of training with a near copy in test." in plan.notes


def test_a_template_is_split_but_the_copies_within_it_are_not():
    texts = [
        f"I ordered item{item} last week and it arrived in state{state}"
        for item in range(20)
        for state in range(10)
    ]
    table = pd.DataFrame({"text": [*texts, *(f"RT @shop: {text}" for text in texts)]})
    plan = planned(table.assign(label=["a", "b"] * 200))
    assert plan.final["group"].nunique() == 200
    assert "400 texts follow a template" in plan.notes[1]


def test_a_stock_phrase_does_not_chain_the_users_groups():
    texts = sentences(108) + [f"thanks{'!' * count}" for count in range(12)]
    table = pd.DataFrame({"text": texts, "label": ["a", "b"] * 60})
    plan = planned(
        table.assign(thread=[*np.repeat(range(12), 9), *range(12)]), group_column="thread"
    )
    assert plan.final["group"].nunique() == 12
    assert "Left out 11 rows with a near copy in another group." in plan.notes


def test_an_added_sheet_brings_no_copy_of_a_test_or_validation_row():
    table = pd.DataFrame({"text": sentences(600), "label": ["a", "b"] * 300})
    plan = planned(table)
    sheet = pd.DataFrame({"text": "RT @fan: so " + table["text"], "gold": table["label"]})
    train = with_training(plan, sheet, TASK).final
    added, searched = train[len(plan.final) :], plan.final[~plan.final["validation"]]
    assert set(added["text"]) == set("RT @fan: so " + searched["text"])
    assert train["group"].nunique() == len(plan.final)
