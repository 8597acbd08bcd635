import csv
import gzip
import json
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from unstick.data.files import open_table, read_table
from unstick.data.load import load_dataset
from unstick.errors import UnstickError
from unstick.settings import FileOptions, Settings

HEADER = ["id", "text", "label"]
ROWS = [
    ["001", "well, that went badly; again", "normal"],
    ["002", "you naïve café fool", "toxic"],
    ["003", 'he said "push" twice', "normal"],
    ["004", "two\nlines", "normal"],
    ["005", "null", "toxic"],
    ["006", "'tis but a scratch", "normal"],
]
CLEAN = pd.DataFrame(ROWS, columns=HEADER)


def read_chunks(path, size):
    return open_table(path, FileOptions(), size).chunks


def saved(name, content, encoding="utf-8"):
    Path(name).write_bytes(content.encode(encoding))
    return Path(name)


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return Path("a.xlsx")


def zipped(path):
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    return Path(f"{path}.gz")


def with_value_labels(write, name):
    coded = CLEAN.assign(label=(CLEAN["label"] == "toxic").astype("int32"))
    write(coded, name, variable_value_labels={"label": {0: "normal", 1: "toxic"}})
    return Path(name)


def as_csv(**options):
    return CLEAN.to_csv(index=False, **{"lineterminator": "\n", **options})


LINES = CLEAN.to_json(orient="records", lines=True)
FORMS = {
    "commas": lambda: saved("a.csv", as_csv()),
    "semicolons": lambda: saved("a.CSV", as_csv(sep=";")),
    "tabs": lambda: saved("a.tsv", as_csv(sep="\t")),
    "all quoted": lambda: saved("a.csv", as_csv(quoting=csv.QUOTE_ALL)),
    "Windows line ends": lambda: saved("a.csv", as_csv().replace("\n", "\r\n")),
    "byte-order mark": lambda: saved("a.csv", as_csv(), "utf-8-sig"),
    "Windows encoding": lambda: saved("a.csv", as_csv(sep=";"), "cp1252"),
    "UTF-16": lambda: saved("a.txt", as_csv(sep="\t"), "utf-16"),
    "UTF-16 with no mark": lambda: saved("a.csv", as_csv(), "utf-16-le"),
    "title": lambda: saved("a.csv", "My study\n\n" + as_csv()),
    "padded title": lambda: saved("a.csv", "My study;;\n" + as_csv(sep=";")),
    "remarks": lambda: saved("a.csv", "Exported,today\nBy,me\n\n" + as_csv()),
    "sep line": lambda: saved("a.csv", "sep=;\n" + as_csv(sep=";")),
    "empty rows": lambda: saved("a.csv", as_csv().replace("003", "\n,,\n \n003") + ",,\n\n"),
    "saved index": lambda: saved("a.csv", CLEAN.to_csv()),
    "other order": lambda: saved("a.csv", CLEAN.iloc[::-1, ::-1].to_csv(index=False)),
    "Excel": lambda: workbook(data=[HEADER, *ROWS]),
    "Excel with a title": lambda: workbook(data=[["Study"], [], HEADER, *ROWS[:2], [], *ROWS[2:]]),
    "Excel with a codebook": lambda: workbook(codes=[["toxic", "rude"]], data=[HEADER, *ROWS]),
    "Excel with a read-me": lambda: workbook(
        data=[HEADER, *ROWS], about=[["By us"], ["In May too"]]
    ),
    "JSON records": lambda: saved("a.json", CLEAN.to_json(orient="records", indent=1)),
    "JSON columns": lambda: saved("a.json", CLEAN.to_json()),
    "JSON split": lambda: saved("a.json", CLEAN.to_json(orient="split")),
    "JSON lists": lambda: saved("a.json", json.dumps(CLEAN.to_dict("list"))),
    "JSON wrapped": lambda: saved("a.json", json.dumps({"v": 1, "rows": CLEAN.to_dict("records")})),
    "JSON Lines": lambda: saved("a.jsonl", LINES + "\n", "utf-8-sig"),
    "JSON Lines as .json": lambda: saved("a.json", LINES),
    "Parquet": lambda: CLEAN.to_parquet("a.parquet") or Path("a.parquet"),
    "a table in .txt": lambda: saved("a.txt", "My study\n\n" + as_csv()),
    "gzip": lambda: zipped(saved("a.csv", as_csv(sep=";"), "utf-16")),
    "gzipped JSON Lines": lambda: zipped(saved("a.jsonl", LINES)),
    "Stata": lambda: with_value_labels(pyreadstat.write_dta, "a.dta"),
    "SPSS": lambda: with_value_labels(pyreadstat.write_sav, "a.sav"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_dataset(form):
    dataset, clean = load_dataset(FORMS[form]()), load_dataset(CLEAN)
    assert dataset.rows[["id", "text", "gold"]].to_numpy().tolist() == ROWS
    assert (dataset.task, dataset.checksum) == (clean.task, clean.checksum)


@pytest.mark.parametrize("form", ["commas", "Excel", "JSON records", "JSON Lines", "Parquet"])
def test_chunks_hold_every_row_once_in_order(form):
    chunks = list(read_chunks(FORMS[form](), 4))
    assert [len(chunk) for chunk in chunks] == [4, 2]
    assert pd.concat(chunks).to_numpy().tolist() == ROWS


CELLS = st.text(st.sampled_from("ab 01,;|\t\"'\\\n\r=é😀\x85\u2028"), max_size=12)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.integers(1, 5),
)
def test_what_is_written_is_read_back(cells, separator, encoding, size):
    rows = [[f"0{number}", *row] for number, row in enumerate(cells)]
    with Path("a.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows([HEADER, *rows])
    lines = [json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=False) for row in rows]
    for path in (Path("a.csv"), saved("a.jsonl", "\n".join(lines), encoding)):
        table = pd.concat(read_chunks(path, size))
        assert [list(table.columns), *table.to_numpy().tolist()] == [HEADER, *rows]


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_cell_of_ten_megabytes(separator):
    text = 'a "long", line\n' * 700_000
    table = pd.DataFrame({"text": [text, "short"], "label": ["a", "b"]})
    table.to_csv("a.csv", index=False, sep=separator)
    assert read_table(Path("a.csv")).equals(table)


def test_a_late_accent_decides_the_encoding_and_the_guess_is_stated():
    path = saved("a.csv", "text,label\n" + "hello,a\n" * 20_000 + "très déçu à côté,b\n", "cp1252")
    dataset = load_dataset(path)
    assert "très déçu à côté" in set(dataset.rows["text"])
    assert "save it as UTF-8" in dataset.notes[0]


def test_a_single_column_keeps_its_commas_and_its_empty_texts():
    path = saved("a.csv", 'text\none, two\nthree, four\n""\n"five\nsix"\n')
    assert read_table(path)["text"].tolist() == ["one, two", "three, four", "", "five\nsix"]


def test_remarks_above_a_header_in_the_users_own_words_are_skipped():
    table = read_table(saved("a.csv", "# Wave 2\n# by us\nsaid,code\nhello,1\nbye,0\n"))
    assert table.to_dict("list") == {"said": ["hello", "bye"], "code": ["1", "0"]}


def test_a_header_above_an_unfilled_column_is_still_the_header():
    table = read_table(saved("a.csv", "Wave 2,\nsaid,code\nhello,\nbye,\n"))
    assert table.to_dict("list") == {"said": ["hello", "bye"], "code": ["", ""]}


@pytest.mark.parametrize("texts", [['"so" good', "fine"], ['"so good', "fine", 'the end"']])
def test_a_quote_mark_in_an_unquoted_tsv_joins_no_rows(texts):
    path = saved("a.tsv", "label\ttext\n" + "".join(f"1\t{text}\n" for text in texts))
    assert read_table(path)["text"].tolist() == texts


def test_a_key_that_appears_late_is_in_every_chunk():
    path = saved("a.jsonl", '{"text": "a"}\n{"text": "b", "n": 9007199254740993}\n')
    first, second = read_chunks(path, 1)
    assert first.to_dict("records") == [{"text": "a", "n": None}]
    assert second["n"].tolist() == [9007199254740993]


def test_parquet_keeps_its_types_in_every_chunk():
    table = pa.table({"n": [2**60 + 1, None], "tags": [["a"], None]})
    parquet.write_table(table, "a.parquet")
    chunks = [pa.Table.from_pandas(chunk) for chunk in read_chunks(Path("a.parquet"), 1)]
    assert pa.concat_tables(chunks).equals(table)


def test_excel_keeps_numbers_and_its_error_cells_are_no_texts():
    path = workbook(data=[["text", "label"], ["a", 1], ["b", 0.0], ["#NAME?", 1], [7, None]])
    assert read_table(path)["label"].tolist() == [1, 0, 1, None]
    assert sorted(load_dataset(path).rows["text"]) == ["a", "b"]


def test_half_an_emoji_is_replaced():
    path = saved("a.jsonl", '{"text": "a \\ud83d", "label": 1}\n{"text": "b", "label": 0}')
    assert sorted(load_dataset(path).rows["text"]) == ["a ?", "b"]


def test_a_header_alone_gives_one_empty_chunk():
    (chunk,) = read_chunks(saved("a.csv", "text,label\n"), 5)
    assert (list(chunk.columns), len(chunk)) == (["text", "label"], 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "text,label\na,1\nb, c,0\nd,1\n", "row 3 has 3 cells"),
        ("a.csv", 'text,label\na,1\n"b,0\nc,1\n', "line 3 has an unmatched double quote"),
        ("a.csv", "text,label,label\na,1,0\n", "'label', 'label.1'"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 is not JSON"),
        ("a.json", "[1, 2]", "record 1 is not an object"),
        ("a.parquet", "text", "Cannot read a.parquet"),
        ("a.xlsx", "text", "Cannot read a.xlsx"),
        ("a.dta", "text", "Cannot read a.dta"),
        ("a.csv.gz", "text", "Cannot read a.csv.gz"),
        ("a.pdf", "text", "should end in one of .csv"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(name, content, message):
    with pytest.raises(UnstickError, match=message):
        load_dataset(saved(name, content))


def test_two_sheets_of_texts_are_not_guessed_between():
    with pytest.raises(UnstickError, match="'one', 'two'"):
        read_table(workbook(one=[HEADER, *ROWS], two=[HEADER, *ROWS]))


@pytest.mark.parametrize(
    ("text", "encoding"), [("Очень плохой сервис", "cp1251"), ("zażółć gęślą jaźń", "cp1250")]
)
def test_another_code_page_is_found_however_late_it_shows(text, encoding):
    path = saved("a.csv", "text,label\n" + "hello,a\n" * 20_000 + f"{text},b\n", encoding)
    assert read_table(path)["text"].iloc[-1] == text


@pytest.mark.parametrize("line", [2, 30, 62])
def test_a_stray_byte_in_utf8_is_named_and_garbles_nothing(line):
    lines = [b"text,label", *(f"déjà vu {n} 😡,{n % 2}".encode() for n in range(60))]
    lines.insert(line - 1, b"it\x92s fine,0")
    Path("a.csv").write_bytes(b"\n".join(lines))
    with pytest.raises(UnstickError, match=f"line {line} of a.csv is not utf-8.*--encoding"):
        load_dataset("a.csv")


def test_a_named_encoding_is_used_and_an_unknown_one_is_refused():
    path = saved("a.csv", "text,label\nありがとう,a\nばか,b\n", "cp932")
    rows = load_dataset(path, settings=Settings(encoding="cp932")).rows
    assert set(rows["text"]) == {"ありがとう", "ばか"}
    with pytest.raises(UnstickError, match="--encoding klingon is unknown"):
        load_dataset(path, settings=Settings(encoding="klingon"))


@pytest.mark.parametrize("form", ["a.csv", "a.tsv", "a.xlsx"])
def test_a_file_with_no_header_is_read_by_a_flag(form):
    rows = [row[1:] for row in ROWS]
    if form == "a.xlsx":
        workbook(data=rows)
    else:
        pd.DataFrame(rows).to_csv(form, header=False, index=False, sep=",\t"[form == "a.tsv"])
    with pytest.raises(UnstickError, match="--no-header"):
        load_dataset(form)
    dataset = load_dataset(form, settings=Settings(no_header=True))
    assert sorted(dataset.rows[["text", "gold"]].to_numpy().tolist()) == sorted(rows)


def test_a_codebook_sheet_is_never_taken_for_the_data():
    data = [["said", "code"], *(row[1:] for row in ROWS)]
    path = workbook(Data=data, Codebook=[["label", "Comment"], ["toxic", "insults a player"]])
    with pytest.raises(UnstickError, match=r"'Data', 'Codebook'.*--sheet"):
        load_dataset(path)
    for way in Settings(sheet="data"), Settings(text_column="said"):
        assert "Read 6 rows of the sheet 'Data'" in load_dataset(path, settings=way).notes[0]
    with pytest.raises(UnstickError, match=r"Unknown sheet 'Dat'.*Data, Codebook"):
        load_dataset(path, settings=Settings(sheet="Dat"))


def test_a_merged_cell_belongs_to_each_of_its_rows():
    rows = [[None, f"t{n // 3}" if n % 3 == 0 else None, *row[1:]] for n, row in enumerate(ROWS)]
    book = openpyxl.load_workbook(workbook(data=[[], [None, "thread", "text", "label"], *rows]))
    with pytest.raises(UnstickError, match="Fill each name down"):
        load_dataset("a.xlsx", settings=Settings(group_column="thread"))
    for cells in "B3:B5", "B6:B8":
        book["data"].merge_cells(cells)
    book.save("a.xlsx")
    groups = load_dataset("a.xlsx", settings=Settings(group_column="thread")).rows["group"]
    assert groups.value_counts().to_dict() == {"t0": 3, "t1": 3}


@pytest.mark.parametrize("sides", [[""], ["train", "test"]])
def test_a_folder_for_each_class(sides):
    for number, (_, text, label) in enumerate(ROWS):
        (folder := Path("mine", sides[number % len(sides)], label)).mkdir(
            parents=True, exist_ok=True
        )
        saved(folder / f"{number}.txt", text + "\n")
        saved(folder / ".DS_Store", "junk")
    saved("mine/README.txt", "about")
    dataset = load_dataset("mine")
    assert sorted(dataset.rows[["text", "gold"]].to_numpy().tolist()) == sorted(r[1:] for r in ROWS)
    assert set(dataset.rows["split"]) == set(sides)
    assert dataset.notes[0] == "Passed over 1 file: 'README.txt'."
