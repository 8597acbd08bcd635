import json
from pathlib import Path

import pandas as pd
import pytest
from scripted import TASK, Scripted, judge

import unstick
from unstick.data.corpus import Corpus
from unstick.data.files import read_table
from unstick.errors import UnstickError
from unstick.programs.handwritten import hand_written
from unstick.settings import FileOptions
from unstick.task import Task


def texts(name, lines=None, task=None, **options):
    if lines:
        Path(name).write_text("\n".join(lines) + "\n")
    corpus = Corpus(name, FileOptions(**options), task and task.columns)
    return list(pd.concat(map(corpus.texts, corpus.chunks())))


def annotate(source, output, **options):
    unstick.annotate(source, hand_written(TASK, Scripted(judge())), output, quiet=True, **options)
    return read_table(Path(output))


@pytest.mark.parametrize(
    "lines",
    [
        ['"we lost', "go left", 'it is 3" wide'],
        ['"fine" he said, twice', "go left"],
        ["open now||come in", "go left", "shut||go home", "go right"],
        ["my bad", "go left", "go right"],
        ["my bad, sorry", "go left, now", "go right, later"],
        ["hello", "a\ttab", "one; two", "1,000 times"],
        ["a lone line,and no more"],
    ],
)
@pytest.mark.parametrize("header", [[], ["Text"]])
def test_a_txt_file_has_a_text_on_each_line(header, lines):
    assert texts("a.txt", header + lines) == lines


def test_a_txt_files_first_line_is_a_header_if_the_user_says_so_and_not_otherwise():
    assert texts("a.txt", ["said", "go left"], text_column="said") == ["go left"]
    assert texts("a.txt", ["post", "go left"], no_header=True) == ["post", "go left"]


def test_a_lone_column_of_csv_loses_no_row_and_no_comma():
    lines = ["my bad, sorry", "go left, now", "go right, later"]
    assert texts("a.csv", ["response", *lines]) == lines
    with pytest.raises(UnstickError, match=r"'said'.*--no-header.*--text-column"):
        texts("a.csv", ["said", *lines])
    assert texts("a.csv", text_column="said") == lines
    with pytest.raises(UnstickError, match="may be punctuation"):
        texts("a.csv", lines, no_header=True)
    with pytest.raises(UnstickError, match="--no-header"):
        texts("a.csv", ["my bad", "go left"])


def test_a_task_settles_which_column_of_prose_is_the_text():
    lines = ["said,comment", "go left you fool,seen by Ann", "what a fine shot,seen by Bo too"]
    with pytest.raises(UnstickError, match="'said', 'comment'"):
        texts("a.csv", lines)
    for columns in {"text": "said"}, {"show": "comment"}:
        assert (
            texts("a.csv", task=Task(labels=TASK.names, columns=columns))[0] == "go left you fool"
        )


def test_unsticks_own_files_are_read_without_a_question():
    said = ["go left you fool", "what a fine shot"]
    annotate(pd.DataFrame({"said": said}), "lone.csv")
    annotate(
        pd.DataFrame({"title": ["a b c", "d e f"], "text": said}), "two.csv", text_column="text"
    )
    sheet = ["row,title,text,label", *(f"{n},the news of day {n},{t}," for n, t in enumerate(said))]
    assert texts("lone.csv") == texts("two.csv") == texts("sheet.csv", sheet) == said


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv", "out.parquet"])
def test_a_nested_text_is_sent_alone_and_empty_objects_are_written(output):
    rows = [
        {"data": {"text": text, "forum": forum}, "meta": {}, "more": [{"deep": {}}]}
        for text, forum in [("you are an idiot", "x"), ("thanks a lot friend", "y")]
    ]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    table = annotate("in.jsonl", output)
    assert list(table.columns[:4]) == ["data", "meta", "more", "data.text"]
    assert list(table["status"]) == ["ok", "ok"]
    assert texts(output) == ["you are an idiot", "thanks a lot friend"]
    assert len(unstick.sample("in.jsonl", 1, group_column="data.forum")) == 2
    with pytest.raises(UnstickError, match="holds a list or an object"):
        texts("in.jsonl", text_column="data")
