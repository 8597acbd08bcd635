"""A sheet that Unstick wrote, filled in and read as a data set."""

import pandas as pd
import pytest
from scripted import TASK, chat

from unstick.data.load import load_dataset
from unstick.settings import Settings
from unstick.task import Task

SHEET = chat(30).assign(row=range(30), chance=0.1)


@pytest.mark.parametrize("task", [None, TASK])
def test_other_columns_never_take_the_place_of_a_named_or_filled_one(task):
    sheet = SHEET.assign(label_notes="unsure", label_old="toxic", label_gpt="toxic")
    for named in [(), "label"]:
        dataset = load_dataset(sheet, task, Settings(label_column=named, group_column="row"))
        assert dataset.rows["gold"].value_counts().to_dict() == {"normal": 20, "toxic": 10}
    assert dataset.task.columns.label == ["label"]


def test_a_second_coder_of_some_rows_gives_reliability_and_changes_no_label():
    dataset = load_dataset(SHEET.assign(label_bo=pd.Series(["toxic"] * 9)), TASK)
    assert dataset.votes["coder"].value_counts().to_dict() == {"label": 30, "label_bo": 9}
    assert (dataset.rows["gold"] == "toxic").sum() == 10


def test_a_tie_on_a_scale_goes_to_the_median_step():
    votes = {"label_a": [1, 1, 1], "label_b": [2, 2, 1], "label_c": [4, None, 4]}
    sheet = pd.DataFrame({"row": [1, 2, 3], "text": list("xyz"), "label": "", **votes})
    rows = load_dataset(sheet, Task(labels=[1, 2, 3, 4], ordered=True)).rows
    assert dict(zip(rows["text"], rows["gold"], strict=True)) == {"x": "2", "z": "1"}


def test_coders_who_give_several_labels_may_have_a_column_each():
    votes = {"label_a": ["x, y", "none"], "label_b": ["x", "none"], "label_c": ["y; x", "y"]}
    sheet = pd.DataFrame({"row": [1, 2], "text": ["'@one", "two"], "label": "", **votes})
    rows = load_dataset(sheet, Task(labels=["x", "y"], multilabel=True)).rows
    assert dict(zip(rows["text"], rows["gold"], strict=True)) == {"@one": ["x", "y"], "two": []}


@pytest.mark.parametrize("named", [(), "LABEL"])
def test_headings_in_capitals_change_nothing(named):
    sheet = SHEET.assign(label="", label_ann=SHEET["label"], label_bo=SHEET["label"])
    settings = Settings(label_column=named, group_column="Row")
    plain = load_dataset(sheet, TASK, Settings(group_column="row"))
    shouted = load_dataset(sheet.rename(columns=str.upper), TASK, settings)
    assert shouted.checksum == plain.checksum
    assert len(shouted.votes) == 60
