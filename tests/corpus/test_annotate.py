import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from exports import scripted_export
from scripted import TASK, Scripted, chat, is_rude, judge, noise

import unstick
from unstick.data import corpus as source
from unstick.data.files import read_table
from unstick.errors import UnstickError
from unstick.models.budget import BudgetError
from unstick.programs.handwritten import hand_written
from unstick.programs.prompts.prompt import Item
from unstick.task import Columns

ROWS = pd.DataFrame(
    {
        "id": ["007", "8", "9", "10", "11", "12"],
        "text": ["=idiot()", "", "+1 thanks", 'two\nlines, "quoted"', "@loser", "{=1+1}"],
        "score": ["-5", "1.5", "", "3", "-x", "1e5"],
    }
)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 4)


@pytest.fixture
def program():
    return hand_written(TASK, Scripted(judge(lambda prompt: 9.0)))


def annotate(program, output, rows=ROWS, **options):
    rows.to_csv("in.csv", index=False)
    return unstick.annotate("in.csv", program, output, quiet=True, **options)


@pytest.mark.parametrize("name", ["out.parquet", "out.jsonl"])
def test_every_row_comes_out_once_in_order_and_exact(program, name):
    done = annotate(program, name)
    table = read_table(Path(name))
    assert list(table.columns) == [*ROWS.columns, "prediction", "confidence", "status", "shortened"]
    assert table[ROWS.columns].to_numpy().tolist() == ROWS.to_numpy().tolist()
    assert list(table["status"]) == ["ok", "empty", "ok", "ok", "ok", "ok"]
    assert list(table["prediction"].fillna("")) == [
        "toxic",
        "",
        "normal",
        "normal",
        "toxic",
        "normal",
    ]
    assert str(done) == f"Labelled 5 of 6 rows (1 empty) into {name}."


def test_in_csv_text_is_no_formula_and_numbers_stay_numbers(program):
    annotate(program, "out.csv")
    table = read_table(Path("out.csv"))
    assert list(table["text"])[::2] == ["'=idiot()", "'+1 thanks", "'@loser"]
    assert list(table["score"]) == ["-5", "1.5", "", "3", "'-x", "1e5"]


def test_in_excel_text_is_no_formula_and_numbers_stay_numbers(program):
    annotate(program, "out.xlsx")
    ids, texts, scores, *_ = (
        column[1:] for column in openpyxl.load_workbook("out.xlsx").active.columns
    )
    assert [cell.value or "" for cell in texts] == list(ROWS["text"])
    assert "f" not in {cell.data_type for cell in texts}
    assert [cell.value for cell in scores] == [-5, 1.5, None, 3, "-x", "1e5"]
    assert ids[0].value == "007"


def test_a_json_column_may_change_type_between_chunks(program):
    records = [
        {"text": "hi \ud83d", "late": None if at < 5 else at, "mixed": at if at < 5 else "x"}
        for at in range(7)
    ]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    unstick.annotate("in.jsonl", program, "out.parquet", quiet=True)
    table = read_table(Path("out.parquet"))
    assert list(table["late"][5:]) == [5, 6]
    assert list(table["mixed"][4:6]) == ["4", "x"]


def test_nothing_of_the_users_is_overwritten(program):
    with pytest.raises(UnstickError, match="is the input"):
        annotate(program, "./in.csv")
    with pytest.raises(UnstickError, match="--prefix"):
        annotate(program, "out.csv", ROWS.assign(status="mine"))
    with pytest.raises(UnstickError, match="'shortened' already"):
        annotate(program, "out.csv", ROWS.assign(shortened="mine"))
    Path("notes.csv").write_text("my,notes\n1,2\n")
    with pytest.raises(UnstickError, match="csv exists"):
        annotate(program, "notes.csv")
    annotate(program, "out.csv", ROWS.assign(status="mine"), prefix="ai_")
    assert set(read_table(Path("out.csv"))["status"]) == {"mine"}


def test_a_stop_leaves_no_output_and_the_rerun_asks_only_the_rest(program, tmp_path):
    with pytest.raises(BudgetError):
        annotate(program, "out.csv", chat(40), max_calls=25)
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "cache"}
    annotate(program, "out.csv", chat(40))
    assert len(program.model.asked) == len(read_table(Path("out.csv"))) == 40


def test_a_dry_run_counts_and_a_dataframe_keeps_its_index(program):
    assert annotate(program, "out.csv", dry_run=True)["calls"][0] == 6
    assert not program.model.asked and not Path("out.csv").exists()
    labelled = unstick.annotate(ROWS.set_axis(list("abcdef")), program, quiet=True)
    assert labelled.loc["e", "prediction"] == "toxic"


def test_a_text_that_was_cut_says_so_in_its_row_and_in_the_count():
    program = hand_written(TASK, Scripted(judge(), window=90))
    done = annotate(program, "out.parquet", pd.DataFrame({"text": ["gg", "so long " * 99_000]}))
    assert list(pd.read_parquet("out.parquet")["shortened"]) == [False, True]
    assert "(1 shortened to fit the model)" in str(done)


@pytest.mark.parametrize("long_rows", [3, 400])
def test_a_preview_counts_long_rows_wherever_they_are(program, long_rows, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 5000)
    texts = [f"line {n}" for n in range(5000)] + ["word " * (9000 + n) for n in range(long_rows)]
    prompts = [program.prompt.render(Item(text)) for text in texts]
    preview = unstick.annotate(pd.DataFrame({"text": texts}), program, dry_run=True, quiet=True)
    assert preview["tokens"][0] == pytest.approx(sum(program.model.count_tokens(prompts)), rel=0.03)


def test_a_program_reads_a_users_table_as_the_command_does():
    task = TASK.model_copy(update={"columns": Columns(text="body", show=["Title", "year"])})
    program = hand_written(task, Scripted(judge()))
    table = pd.DataFrame({"body": ["gg", "hi"], "title": ["News", None], "year": [2020.0, None]})
    program.annotate(table)
    assert "Title: News\nyear: 2020\nText: gg" in program.model.asked[0]
    unstick.annotate(table, program, quiet=True)
    assert len(program.model.asked) == 2
    with pytest.raises(UnstickError, match="Unknown column 'Title'"):
        program.annotate(table.drop(columns="title"))


def test_a_review_sheet_is_blind_and_returns_as_training_rows_only(store):
    model = Scripted(judge(lambda prompt: 0.0))
    before = scripted_export(model)
    corpus = pd.DataFrame(
        {"text": [f"=new {at}" for at in range(30)] + list(before.predictions["text"][:10])}
    )
    annotate(hand_written(TASK, model), "out.csv", corpus, review=12)
    sheet = read_table(Path("out-review.csv"))
    assert list(sheet.columns) == ["row", "text", "label", "split"]
    nearest = sorted(corpus["text"], key=lambda text: abs(noise(text)))[:12]
    assert set(corpus["text"][sheet["row"].astype(int) - 1]) == set(nearest)

    sheet.assign(label=["toxic" if is_rude(text) else "normal" for text in sheet["text"]]).to_csv(
        "coded.csv", index=False
    )
    after = scripted_export(model, add_training="coded.csv")
    assert after.predictions["id"].equals(before.predictions["id"])
    assert set(after.exports[0].training) - set(before.exports[0].training) == {
        t for t in nearest if t[0] == "="
    }
    with pytest.raises(UnstickError, match="not a random one"):
        unstick.estimate("out.csv", "coded.csv", "out/best")
    Path("out.csv").unlink()
    with pytest.raises(UnstickError, match="someone's coding"):
        annotate(hand_written(TASK, model), "out.csv", corpus, review=12)


def test_a_review_skips_what_is_labelled_and_leaves_the_cached_answers_of_use(store):
    model, corpus = (
        Scripted(judge(lambda prompt: 3.0 if "Answer: toxic" in prompt else 0)),
        chat(300),
    )
    before = scripted_export(model, "few-shot")
    unstick.annotate(corpus[["text"]], "out/best", "out.csv", model=model, review=100, quiet=True)
    sheet, asked = pd.read_csv("out-review.csv"), len(model.asked)
    assert len(sheet) == 100 and not set(sheet["text"]) & set(before.exports[0].training)
    sheet["label"] = corpus["label"].to_numpy()[sheet["row"] - 1]
    after = scripted_export(model, "few-shot", add_training=sheet)
    # Rows near the cut are not typical, so they set no threshold and are no examples.
    assert after.best.rule == before.best.rule
    assert not any("Answer: toxic" in prompt for prompt in model.asked[asked:])


def test_texts_with_no_answer_do_not_crowd_a_review_sheet(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 1000)
    answer = judge()
    model = Scripted(lambda prompt, words: "refused" if "99" in prompt else answer(prompt, words))
    annotate(hand_written(TASK, model), "out.csv", chat(5000)[["text"]], review=50)
    assert pd.read_csv("out-review.csv")["text"].str.contains("99").sum() <= 5
