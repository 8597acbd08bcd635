import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from unstick.data.corpus import Corpus
from unstick.data.load import load_dataset
from unstick.settings import FileOptions, Settings
from unstick.task import Task

GOLD = {
    "the bus was late again": "bad",
    "my seat was torn open": "bad",
    "what a smooth ride today": "good",
    "the driver was very kind": "good",
}
ROWS = [(number, *row) for number, row in enumerate(GOLD.items())]
DOUBTFUL = "it was a bus ride"


def saved(name, records):
    if name.endswith(".csv"):
        pd.DataFrame(records).to_csv(name, index=False)
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(records))
    else:
        Path(name).write_text("\n".join(map(json.dumps, records)))
    return name


def gold(dataset):
    return dict(zip(dataset.rows["text"], dataset.rows["gold"], strict=True))


def annotation(coder, *choices, **more):
    result = [
        {"from_name": "tone", "type": "choices", "value": {"choices": choices}},
        {"from_name": "why", "type": "textarea", "value": {"text": ["I think so"]}},
    ]
    return {"completed_by": coder, "result": result, **more}


def label_studio_json():
    tasks = [
        {"id": n, "data": {"text": t}, "annotations": [annotation(1, y), annotation({"id": 2}, y)]}
        for n, t, y in ROWS
    ]
    skipped = [annotation(1, "bad", was_cancelled=True)]
    doubtful = {"data": {"text": DOUBTFUL}, "annotations": skipped}
    return saved("a.json", [*tasks, doubtful | {"predictions": [annotation(0, "bad")]}])


def label_studio_csv():
    more = {"annotator": "a@example.org", "annotation_id": 7, "lead_time": 1.5}
    return saved("a.csv", [{"id": n, "text": t, "tone": y} | more for n, t, y in ROWS])


def doccano():
    rows = [{"id": n, "text": t, "label": [y], "Comments": []} for n, t, y in ROWS]
    return saved("a.jsonl", [*rows, {"id": 9, "text": DOUBTFUL, "label": [], "Comments": []}])


def prodigy_suggestions():
    rows = [{"text": t, "label": y, "answer": "accept"} for _, t, y in ROWS]
    rows += [
        {"text": DOUBTFUL, "label": "bad", "answer": a} for a in ("accept", "reject", "ignore")
    ]
    return saved("a.jsonl", [*rows, rows[0] | {"label": "good", "answer": "reject"}])


def prodigy_choices():
    rows = [
        {"text": t, "accept": [y], "answer": "accept", "_annotator_id": "p"} for _, t, y in ROWS
    ]
    return saved("a.jsonl", [*rows, {"text": DOUBTFUL, "accept": ["bad"], "answer": "ignore"}])


def spacy():
    rows = [{"text": t, "cats": {"bad": 0.0, "good": 0.0} | {y: 1.0}} for _, t, y in ROWS]
    return saved("a.jsonl", rows)


def mturk(column="Answer.tone", written=str):
    votes = [(worker, t, y, "Approved") for _, t, y in ROWS for worker in "pq"]
    votes += [("p", DOUBTFUL, "bad", "Approved"), ("q", DOUBTFUL, "good", "Submitted")]
    votes += [("r", DOUBTFUL, "bad", "Rejected")]
    table = pd.DataFrame(votes, columns=["WorkerId", "Input.said", column, "AssignmentStatus"])
    table[column] = table[column].map(written)
    return saved("a.csv", table.assign(Title="Say what you think of a remark"))


def mturk_form():
    return mturk("Answer.taskAnswers", lambda label: json.dumps([{"tone": {"label": label}}]))


def qualtrics(headings=2):
    top = [["Response ID", "Start Date", "How was it?", "Tone"], ['{"ImportId":"x"}'] * 4]
    rows = [*top[:headings], *([f"R_{n}", "2024-01-01", t, y] for n, t, y in ROWS)]
    return saved("a.csv", pd.DataFrame(rows, columns=["ResponseId", "StartDate", "Q1", "Q2"]))


def qualtrics_with_two_headings():
    return qualtrics(1)


def hugging_face(labels=(0, 0, 1, 1, -1), names=("bad", "good")):
    feature = {"_type": "ClassLabel", "names": names}
    if isinstance(labels[0], list):
        feature = {"_type": "List", "feature": feature}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    table = pa.table({"text": [*GOLD, DOUBTFUL], "label": labels}, metadata=metadata)
    parquet.write_table(table, "a.parquet")
    return "a.parquet"


@pytest.mark.parametrize(
    "export",
    [
        *(label_studio_json, label_studio_csv, doccano, prodigy_suggestions, prodigy_choices),
        *(spacy, mturk, mturk_form, qualtrics, qualtrics_with_two_headings, hugging_face),
    ],
)
def test_an_export_is_read_as_it_is_and_again_with_its_saved_task(export):
    dataset = load_dataset(path := export())
    assert gold(dataset) == GOLD
    Path("task.toml").write_text(dataset.task.to_toml())
    assert load_dataset(path, Task.read(Path("task.toml"))).rows.equals(dataset.rows)
    corpus = Corpus(path, FileOptions())
    assert set(corpus.texts(corpus.head)) - {DOUBTFUL} == set(GOLD)


@pytest.mark.parametrize(
    ("export", "coder"), [(mturk, "WorkerId"), (label_studio_json, "annotator")]
)
def test_a_tools_coders_are_kept(export, coder):
    dataset = load_dataset(export())
    assert (dataset.task.columns.coder, dataset.votes["coder"].nunique()) == (coder, 2)


@pytest.mark.parametrize(
    ("name", "keys", "both", "one"),
    [
        ("a.csv", {"annotator": 1}, '{"choices": ["x", "y, z"]}', "x"),
        ("a.json", {"annotator": 1}, {"choices": ["x", "y, z"]}, "x"),
        ("a.csv", {"Comments": "I am not sure"}, "x#y, z", "x"),
        ("a.jsonl", {"Comments": []}, ["x", "y, z"], ["x"]),
    ],
)
def test_several_labels_as_each_tool_writes_them(name, keys, both, one):
    rows = [{"id": 1, "text": "a", "label": both}, {"id": 2, "text": "b", "label": one}]
    dataset = load_dataset(saved(name, [row | keys for row in rows]))
    assert gold(dataset) == {"a": ["x", "y, z"], "b": ["x"]}


def test_prodigy_with_one_label_is_accept_against_reject():
    answers = {"a": "accept", "b": "reject", "c": "ignore"}
    rows = [{"text": text, "label": "RUDE", "answer": answer} for text, answer in answers.items()]
    dataset = load_dataset(saved("a.jsonl", rows))
    assert (gold(dataset), dataset.task.concept) == ({"a": "yes", "b": "no"}, "rude")
    assert gold(load_dataset("a.jsonl", settings=Settings(label_column=["answer"]))) == {
        "a": "accept",
        "b": "reject",
    }


def test_spacy_with_every_category_off_means_no_label_applies():
    cats = {"a": {"x": 1, "y": 0}, "b": {"x": 0, "y": 1}, "c": {"x": 0, "y": 0}}
    path = saved("a.jsonl", [{"text": text, "cats": own} for text, own in cats.items()])
    assert gold(load_dataset(path)) == {"a": ["x"], "b": ["y"], "c": []}


def test_hugging_face_names_lists_of_codes_and_leaves_codes_to_a_task_that_has_them():
    dataset = load_dataset(hugging_face([[0, 1], [0], [1], [1], []]))
    assert gold(dataset)["the bus was late again"] == ["bad", "good"]
    task = Task(labels=["no", "yes"], merge={"no": 0, "yes": 1})
    assert sorted(gold(load_dataset(hugging_face(), task)).values()) == ["no", "no", "yes", "yes"]
    stars = load_dataset(path := hugging_face(names=["1", "2"]))
    assert gold(stars)["the driver was very kind"] == "2"
    assert gold(load_dataset(path, stars.task)) == gold(stars)
