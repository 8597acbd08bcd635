from pathlib import Path

import pandas as pd
import pytest

from unstick.data.columns import beside, find_text_column
from unstick.data.load import load_dataset
from unstick.errors import UnstickError
from unstick.settings import Settings
from unstick.task import Task

TOXICITY = Task(labels=["toxic", "normal"])
EMOTIONS = Task(labels=["joy", "fear", "anger"], multilabel=True)


def table(**columns):
    length = len(next(iter(columns.values())))
    return pd.DataFrame({"text": list("abcdefghij"[:length]), **columns})


def gold(dataset):
    return dict(zip(dataset.rows["text"], dataset.rows["gold"], strict=True))


def said(dataset):
    return " ".join(dataset.notes)


def test_row_numbers_are_no_label_but_many_numbered_classes_may_be():
    rows = pd.DataFrame({"Nr": range(60), "Beitrag": [f"ein Satz zu {n}" for n in range(60)]})
    rows["Urteil"] = ["gut", "schlecht"] * 30
    assert set(gold(load_dataset(rows)).values()) == {"gut", "schlecht"}
    with pytest.raises(UnstickError, match="'Nr', 'Urteil'"):
        load_dataset(rows.assign(Nr=rows["Nr"] // 2))


def test_the_default_is_the_sample_and_says_who_wrote_it():
    dataset = load_dataset(None)
    assert (dataset.name, dataset.task.names) == ("sample", ["toxic", "normal"])
    assert "model-written and model-labelled" in said(dataset)
    assert load_dataset("sample", settings=Settings(definition="Rude.")).task.definition == "Rude."


def test_an_unknown_name_gets_the_choices_and_a_missing_file_is_named():
    with pytest.raises(UnstickError, match=r"'gamtox'.*sample, foxnews, gametox"):
        load_dataset("gamtox")
    with pytest.raises(UnstickError, match=r"no file gone\.csv"):
        load_dataset("gone.csv")


def test_a_file_never_runs_under_a_benchmarks_name():
    table(label=[0, 1]).to_csv("gametox.csv")
    assert load_dataset("gametox.csv").name == "gametox.csv"


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (["toxic", "Toxic ", "toxic", "ok"], ["ok", "toxic"]),
        (["1.0", "1", " 1,0", "0"], ["1", "0"]),
        ([1.0, 1.0, 0.0, None], ["1", "0"]),
        ([True, True, False], ["true", "false"]),
        (["Yes", "yes", "NO"], ["yes", "no"]),
        (["None", "NA", "some", ""], ["NA", "None", "some"]),
        (["1", "0", "NA", "#N/A"], ["1", "0"]),
        ([10, 9, 2], ["2", "9", "10"]),
        (["C#", "food & drink", "C++"], ["C#", "C++", "food & drink"]),
        ([["x"], ["y"], []], ["x", "y"]),
        (["是", "不是", "不是"], ["是", "不是"]),
        (["yes, fully", "yes, partly", "no"], ["no", "yes, fully", "yes, partly"]),
    ],
)
def test_labels_come_from_the_data(values, names):
    dataset = load_dataset(table(label=values))
    assert dataset.task.names == names
    assert set(dataset.rows["gold"]) == set(names)


@pytest.mark.parametrize("labels", [["x", "y", "x"], ["1", "NA", "0"], ["x;y", "x", "y"]])
def test_the_saved_task_reproduces_the_run(labels):
    data = pd.DataFrame({"Said": ["one two", "three four", "five six"], "Code": labels})
    first = load_dataset(data)
    Path("task.toml").write_text(first.task.to_toml())
    second = load_dataset(data.assign(label="z", text="z"), Task.read(Path("task.toml")))
    assert (second.task, second.checksum) == (first.task, first.checksum)


def test_what_is_left_out_is_counted():
    texts = ["a", "b", "c", "d", " ", None, "#NAME?"]
    dataset = load_dataset(table(text=texts, label=["x", "y", " ", None, "x", "x", "z"]))
    assert gold(dataset) == {"a": "x", "b": "y"}
    for note in ("2 rows with no label", "2 rows with no text", "1 row whose text is a spread"):
        assert note in said(dataset)


def test_merge_ignore_and_threshold():
    task = Task(labels=TOXICITY.names, merge={"toxic": [1, 2], "normal": 0}, ignore="skip")
    dataset = load_dataset(table(label=["2.0", "0", "Toxic", "skip", "NA"]), task)
    assert gold(dataset) == {"a": "toxic", "b": "normal", "c": "toxic"}
    shares = pd.Series([0.7, 0.69, 0, None], dtype="float32")
    dataset = load_dataset(table(label=shares), Task(labels=TOXICITY.names, threshold=0.7))
    assert gold(dataset) == {"a": "toxic", "b": "normal", "c": "normal"}


@pytest.mark.parametrize(
    "columns",
    [
        {"labels": ["fear, Joy", "anger", "none", ""]},
        {"labels": ["joy|fear", "anger", "[]", None]},
        {"labels": [["joy", "fear"], ["anger"], [], None]},
        {"labels": ["['joy' 'fear']", '["anger"]', "[]", ""]},
        {"labels": ["joy#fear", "anger", "none", None]},
        {"labels": [[1, 1, 0], [0, 0, 1], [0, 0, 0], None]},
        {"Joy": [1, 0, 0, 1], "fear": ["1.0", "0", "0", ""], "anger": [False, True, False, False]},
    ],
)
def test_each_form_of_several_labels(columns):
    assert gold(load_dataset(table(**columns), EMOTIONS)) == {
        "a": ["joy", "fear"],
        "b": ["anger"],
        "c": [],
    }


def test_in_a_sheet_of_ticks_a_blank_means_no():
    dataset = load_dataset(
        table(joy=["x", "", ""], fear=["x", "", ""], anger=["", 1, ""]), EMOTIONS
    )
    assert gold(dataset) == {"a": ["joy", "fear"], "b": ["anger"]}


def test_several_labels_are_recognised_without_a_task():
    dataset = load_dataset(table(label=["1,2", "1", "2", "3,0", "0"]))
    assert gold(dataset) == {"a": ["1", "2"], "b": ["1"], "c": ["2"], "d": ["0", "3"], "e": ["0"]}


def test_coders_vote_and_the_adjudicator_wins():
    data = table(
        ann=["x", "x", "x", "x", "x", "", ""],
        bo=["x", "x", "y", "y", "x", "y", ""],
        cy=["x", "y", "", "", "x", "", ""],
        final=["", "", "y", "", "y", "", ""],
    )
    dataset = load_dataset(
        data, settings=Settings(label_column=["ann", "bo", "cy"], adjudicated_column="final")
    )
    rows = dataset.rows.set_index("text").sort_index()
    assert gold(dataset) == {"a": "x", "b": "x", "c": "y", "e": "y", "f": "y"}
    assert rows["disputed"].tolist() == [False, True, True, False, False]
    assert rows["coder:cy"].fillna("-").tolist() == ["x", "y", "-", "x", "-"]
    assert "1 text where the coders tie" in said(dataset)
    assert "1 row with no label" in said(dataset)


def test_a_threshold_applies_to_the_share_of_coders():
    data = table(ann=[1, 0], bo=[0, 0], cy=[0, 0])
    task = Task(labels=TOXICITY.names, threshold=0.3)
    dataset = load_dataset(data, task, Settings(label_column=["ann", "bo", "cy"]))
    assert gold(dataset) == {"a": "toxic", "b": "normal"}


def test_repeats_merge_whatever_their_order():
    texts = ["gg wp", "GG  wp", "gg wp", "ez", "EZ", "hi", "yo"]
    labels = ["toxic", "normal", "toxic", "toxic", "normal", "normal", "normal"]
    data = table(text=texts, label=labels)
    dataset = load_dataset(data, TOXICITY)
    assert gold(dataset) == {"gg wp": "toxic", "hi": "normal", "yo": "normal"}
    assert sorted(dataset.rows["count"]) == [1, 1, 3]
    assert "Merged 3 repeats" in said(dataset)
    assert "conflict for 2 repeated texts" in said(dataset)
    assert "Left out 1 text whose labels tie" in said(dataset)
    for seed in range(3):
        assert load_dataset(data.sample(frac=1, random_state=seed), TOXICITY).rows.equals(
            dataset.rows
        )


def test_repeats_keep_their_coders_and_their_majority_of_several_labels():
    data = table(text=["a", "a", "b"], ann=["x", "x", "y"], bo=["", "", "y"])
    rows = load_dataset(data, settings=Settings(label_column=["ann", "bo"])).rows.set_index("text")
    assert (rows.loc["a", "coder:ann"], pd.isna(rows.loc["a", "coder:bo"])) == ("x", True)
    data = table(text=["a"] * 3, labels=["joy,fear", "joy", "anger"])
    assert gold(load_dataset(data, EMOTIONS)) == {"a": ["joy"]}


def test_a_text_under_another_headline_is_no_repeat():
    data = table(text=["a", "a"], label=["toxic", "normal"], title=["One", None])
    task = Task(labels=TOXICITY.names, columns={"show": "title"})
    assert sorted(load_dataset(data, task).rows["beside"]) == ["", "title: One"]
    assert beside(data, ["title", "text"]).tolist() == ["title: One\ntext: a", "text: a"]


def test_a_text_in_both_splits_stays_in_test():
    data = table(text=list("aAbc"), label=list("xyxy"), part=["train", "Test", "dev", "train"])
    dataset = load_dataset(data, settings=Settings(label_column=["label"], split_column="part"))
    rows = dataset.rows.sort_values("text")[["text", "gold", "split"]].to_numpy().tolist()
    assert rows == [["A", "y", "test"], ["b", "x", "train"], ["c", "y", "train"]]
    assert "1 row of training whose text is also in test" in said(dataset)


def test_ids_are_unique_and_groups_default_to_them():
    rows = load_dataset(
        table(id=[1, 1], label=[0, 1], by=["z", None]), settings=Settings(group_column="by")
    ).rows
    assert rows["id"].is_unique
    assert set(rows["group"]) == {"z", rows.set_index("text").loc["b", "id"]}


def test_the_text_column_is_found_only_where_that_is_clear():
    data = pd.DataFrame({"when": ["2024-01-01 10:00"], "said": ["good game"], "who": ["ann"]})
    assert find_text_column(data) == "said"
    with pytest.raises(UnstickError, match=r"'said', 'reply'.*--text-column"):
        find_text_column(data.assign(reply="you too"))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"label": ["x", "X"]}, {}, "only one class, 'x'"),
        ({"label": ["", None]}, {}, "holds no labels"),
        (
            {"target": ["a", "a", "b"], "stance": [0, 1, 1]},
            {},
            "'target', 'stance'.*--label-column",
        ),
        ({"label": [[1, 0, 0], [0, 1, 1]]}, {}, "vectors.*name the positions"),
        ({"label": ["[1. 0.]", "[0. 1.]"]}, {}, "vectors"),
        ({"label": ["1,0,0", "0,1,0"]}, {}, "vectors"),
        ({"label": [[1, 0], [0, 1]]}, {"task": EMOTIONS}, "2 marks, and the task has 3"),
        ({"label": ['{"a": 1}', "{'b': 1}"]}, {}, "objects or spans"),
        ({"label": [[[0, 4, "ORG"]], []]}, {}, "objects or spans"),
        ({"label": ["joy", "fear", "joy+fear"]}, {}, "one label or several"),
        ({"label": ["joy", "fear", "joy fear"]}, {}, "one label or several"),
        ({"label": ["joy", "anger", "joy, fear"]}, {}, "one label or several"),
        ({"label": ["joy", "anger", "joy;fear"]}, {}, "one label or several"),
        ({"label": [["toxic", "normal"]]}, {"task": TOXICITY}, "multilabel = true"),
        ({"text": [["a", "b"], "c"], "label": [0, 1]}, {}, "Row 1 of 'text' holds a list"),
        ({"text": ["a", "a"], "label": [0, 1]}, {}, "every text of dataframe tie"),
        ({"label": [0, 0.5, 1]}, {}, "threshold"),
        ({"ann": [0, 1], "bo": [0, 1]}, {}, "'ann', 'bo'.*--label-column"),
        ({"label": [0, 1]}, {"label_column": ["lable"]}, "Unknown column 'lable'"),
        ({"label": [0, 1]}, {"text_column": "label", "label_column": ["label"]}, "may not read"),
        ({"label": ["toxic", "toxik"]}, {"task": TOXICITY}, "holds 'toxik'"),
        ({"label": [3, 0]}, {"task": Task(labels=["a", "b"], threshold=0.5)}, "from 0 to 1"),
        ({"label": [0, 1], "split": ["train", "later"]}, {}, "holds 'later'"),
        ({"joy": [0, 1], "fear": [1, 0]}, {"task": EMOTIONS}, "no column for the label 'anger'"),
        ({"joy": [2], "fear": [1], "anger": [0]}, {"task": EMOTIONS}, "should hold 0 or 1"),
        ({"label": [1]}, {"task": Task(labels=["a", "b"], merge={"a": 1, "b": 1})}, "two labels"),
    ],
)
def test_what_is_unclear_is_refused_with_the_cause(columns, options, message):
    with pytest.raises(UnstickError, match=message):
        load_dataset(table(**columns), options.get("task"), Settings(**options))


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("said", ["you are an idiot", "nice shot friend", "go away now"]),
        ("said", ["谢谢你们打得很好", "你是个大笨蛋", "再来一局好不好"]),
        ("said", ["you are such an idiot", "what a nice shot friend", "go away now you fool"] * 3),
        ("chat_message", ["gg", "noob", "thanks"]),
    ],
)
def test_a_usual_name_does_not_decide_against_another_column_of_texts(name, texts):
    with pytest.raises(UnstickError, match=f"'{name}', 'comment'.*--text-column"):
        find_text_column(pd.DataFrame({name: texts, "comment": "checked"}))


def test_times_names_and_topics_are_no_rivals_of_the_text():
    times = [f"Mon Mar 02 09:00:0{n} PST 2026" for n in range(3)]
    data = table(at=times, by=["Ann Lee", "Bo Li", "Cy Young"], topic=["night buses"] * 3)
    assert find_text_column(data) == "text"


def test_one_line_says_what_was_read():
    table(code=["x", "y", "y", ""]).to_csv("mine.csv", index=False)
    assert load_dataset("mine.csv").notes[0] == (
        "Read 4 rows of mine.csv: texts from 'text', labels from 'code'. "
        "That gives 3 labelled texts: 'x' 1, 'y' 2. 'x' counts as positive."
    )


def test_nested_fields_have_dotted_names():
    posts = [{"body": {"en": text}, "by": "z"} for text in ("good game all", "bad game all")]
    data = pd.DataFrame({"post": posts, "coded": [{"tone": "x"}, {"tone": "y"}]})
    dataset = load_dataset(
        data, settings=Settings(label_column=["coded.tone"], group_column="post.by")
    )
    assert gold(dataset) == {"good game all": "x", "bad game all": "y"}
    assert set(dataset.rows["group"]) == {"z"}


def test_a_test_file_is_the_fixed_split():
    train = table(id=[1, 2, 3], label=list("xyx"))
    test = pd.DataFrame({"Label": list("xyy"), "Text": list("Ade"), "id": [1, 2, 3]})
    dataset = load_dataset(train, settings=Settings(test_file=test))
    sides = dataset.rows.groupby("split")["text"].agg(set).to_dict()
    assert sides == {"train": {"b", "c"}, "test": {"A", "d", "e"}}
    assert load_dataset(train, dataset.task, Settings(test_file=test)).checksum == dataset.checksum
    for first, second, message in [
        (train, test[["Text"]], "needs the columns of --dataset"),
        (train, test.assign(Label=""), "No row of --test-file"),
        (train.assign(split="test"), test, "marks test rows already"),
    ]:
        with pytest.raises(UnstickError, match=message):
            load_dataset(first, settings=Settings(test_file=second))


def test_a_row_for_each_coder_gives_what_a_column_for_each_does():
    wide = table(ann=list("xxyyx"), bo=list("xyyy "), cy=list("y  x "), final=list("   x "))
    long = wide.melt(["text", "final"], var_name="who", value_name="label")
    first = load_dataset(
        wide, settings=Settings(label_column=["ann", "bo", "cy"], adjudicated_column="final")
    )
    second = load_dataset(long, settings=Settings(coder_column="who", adjudicated_column="final"))
    assert gold(first) == {"a": "x", "c": "y", "d": "x", "e": "x"}
    assert first.rows.equals(second.rows)
    assert load_dataset(long, second.task).rows.equals(second.rows)
    assert gold(load_dataset(long, settings=Settings(adjudicated_column="final"))) == gold(first)


def test_a_coder_votes_once_however_often_the_text_repeats():
    data = table(text=list("aaaaab"), who=list("pppqrp"), label=list("xxxyyx"))
    assert gold(load_dataset(data, settings=Settings(coder_column="who"))) == {"a": "y", "b": "x"}


def test_a_tie_on_one_of_several_labels_leaves_the_text_out():
    data = table(text=list("aabb"), who=list("pqpq"), labels=["joy,fear", "joy", "anger", "anger"])
    for coder in "who", None:
        assert gold(load_dataset(data, EMOTIONS, Settings(coder_column=coder))) == {"b": ["anger"]}
