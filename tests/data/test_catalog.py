"""Each published format, on made-up rows."""

import hashlib
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from unstick.data import load
from unstick.data.catalog import NAMES, find_benchmark, overview
from unstick.data.load import load_dataset
from unstick.errors import UnstickError
from unstick.task import Task

GAMETOX = (
    "message,label\nnoob,1.0\nk you,4.0\ngg,0.0\nGG,0.0\ngg,2.0\nidiot,\n#ERROR!,0.0\nNA,0.0\n"
)


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Make these contents a data set's published files, on a server on loopback."""
    site = tmp_path / "site"
    site.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name, *contents, encoding="utf-8"):
        files = []
        for file, content in zip(find_benchmark(name).files, contents, strict=True):
            (site / file.name).write_bytes(data := content.encode(encoding))
            url = f"http://127.0.0.1:{server.server_port}/{file.name}"
            sha256 = hashlib.sha256(data).hexdigest()
            files.append(file.model_copy(update={"url": url, "sha256": sha256}))
        benchmark = find_benchmark(name).model_copy(update={"files": files})
        monkeypatch.setattr(load, "find_benchmark", lambda _: benchmark)
        return site

    yield publish
    server.shutdown()
    server.server_close()


def supply(name, file, content):
    find_benchmark(name).folder.mkdir(parents=True)
    (find_benchmark(name).folder / file).write_bytes(content.encode())


def read(name, *columns, task=None):
    rows = load_dataset(name, task).rows
    return sorted(rows[["text", "gold", *columns]].to_numpy().tolist())


def test_the_catalogue_is_complete():
    assert len(NAMES) == 13
    for benchmark in map(find_benchmark, NAMES):
        assert benchmark.citation and benchmark.terms
        for task in benchmark.codebook.tasks.values():
            assert task.concept and task.context and 0 < len(task.definition.split()) <= 45
        assert all(re.search("/[0-9a-f]{40}/", file.url) for file in benchmark.files if file.sha256)
    seen = {name for name in NAMES if find_benchmark(name).in_flan_training}
    assert seen == {"olid", "twitter-hate", "jigsaw", "jigsaw-bias", "irony", "goemotions", "trec"}


def test_the_overview_shows_what_is_present():
    supply("jigsaw", "train_sample.csv", "")
    table = overview().set_index("name")
    assert list(table.index[table["present"]]) == ["jigsaw"]
    assert "kaggle.com" in table.loc["jigsaw-bias", "how to get it"]


def test_a_file_is_downloaded_once(publish):
    site = publish("gametox", GAMETOX)
    first = load_dataset("gametox")
    (site / "gametox.csv").unlink()
    assert load_dataset("gametox").checksum == first.checksum


def test_a_failed_download_says_what_to_do(publish):
    (publish("gametox", GAMETOX) / "gametox.csv").unlink()
    with pytest.raises(UnstickError) as error:
        load_dataset("gametox")
    for part in (
        "http://127.0.0.1",
        str(find_benchmark("gametox").folder),
        "`unstick optimize` with no",
    ):
        assert part in str(error.value)


def test_a_tampered_download_is_not_kept(publish):
    (publish("gametox", GAMETOX) / "gametox.csv").write_text("other")
    with pytest.raises(UnstickError, match="wrong checksum"):
        load_dataset("gametox")
    assert not list(find_benchmark("gametox").folder.iterdir())


def test_another_file_in_its_place_is_neither_used_nor_overwritten(publish):
    publish("gametox", GAMETOX)
    supply("gametox", "gametox.csv", "mine")
    with pytest.raises(UnstickError, match="not the published file"):
        load_dataset("gametox")
    assert (find_benchmark("gametox").folder / "gametox.csv").read_text() == "mine"


def test_gametox(publish):
    publish("gametox", GAMETOX)
    assert read("gametox", "count") == [
        ["NA", "normal", 1],
        ["gg", "normal", 3],
        ["k you", "toxic", 1],
        ["noob", "toxic", 1],
    ]


def test_a_users_task_overrides_a_named_sets(publish):
    publish("gametox", GAMETOX)
    reworded = Task(labels=["toxic", "normal"], definition="Rude.")
    assert read("gametox", task=reworded) == read("gametox")
    assert load_dataset("gametox", reworded).task.definition == "Rude."
    threats = Task(labels=["threat", "other"], merge={"threat": 4, "other": [0, 1, 2]})
    assert [text for text, gold in read("gametox", task=threats) if gold == "threat"] == ["k you"]


def test_twitter_hate(publish):
    header = ",count,hate_speech,offensive_language,neither,class,tweet\n"
    publish("twitter-hate", header + '0,3,2,1,0,0,"a\nb"\n2,3,0,3,0,1,c &amp; d\n7,3,0,0,3,2,e\n')
    assert read("twitter-hate", "id", "beside") == [
        ["a\nb", "hateful", "0", ""],
        ["c & d", "normal", "2", ""],
        ["e", "normal", "7", ""],
    ]
    assert load_dataset("twitter-hate").in_flan_training


def test_foxnews(publish):
    line = '{"title": "T", "text": "%s", "label": %d, "prev": "p", "mentions": []}\n'
    publish("foxnews", line % ("a", 1) + line % ("b", 0))
    assert read("foxnews") == [["a", "hateful"], ["b", "normal"]]


def test_olid(publish):
    publish(
        "olid",
        'id\ttweet\tsubtask_a\tsubtask_b\tsubtask_c\n1\t"a ""b"""\tOFF\tUNT\tNULL\n'
        "2\tboth\tOFF\tNULL\tNULL\n",
        "id\ttweet\n8\tboth\n9\tc &lt;3\n",
        "8,NOT\n9,OFF\n",
    )
    assert read("olid", "split") == [
        ['a "b"', "offensive", "train"],
        ["both", "normal", "test"],
        ["c <3", "offensive", "test"],
    ]


def test_irony(publish):
    header = "Tweet index\tLabel\tTweet text\n"
    publish(
        "irony",
        header + '1\t1\t"lovely 😒 \n2\t0\train"\n',
        "tweet index\ttweet text\n1\tgreat\n2\tbus\n",
        header + "1\t1\tgreat #irony\n2\t0\tbus #not\n",
    )
    assert read("irony", "split") == [
        ['"lovely 😒', "ironic", "train"],
        ["bus", "literal", "test"],
        ["great", "ironic", "test"],
        ['rain"', "literal", "train"],
    ]
    assert load_dataset("irony").rows["id"].is_unique


def test_subjectivity(publish):
    publish("subjectivity", '" dull … très , dull \n', "he leaves . \n", encoding="cp1252")
    assert read("subjectivity") == [
        ['" dull … très , dull', "subjective"],
        ["he leaves .", "objective"],
    ]


@pytest.mark.parametrize("file", ["train.csv", "train_sample.csv"])
def test_part_of_jigsaw_is_never_the_benchmark(file):
    supply("jigsaw", file, 'id,comment_text,toxic,insult\n0001,"a\nb",1,0\n00e5,c,0,1\n')
    assert read("jigsaw", "id") == [["a\nb", "toxic", "0001"], ["c", "normal", "00e5"]]
    dataset = load_dataset("jigsaw")
    assert (dataset.name, dataset.in_flan_training) == ("jigsaw-excerpt", True)
    assert "not the jigsaw benchmark" in dataset.notes[0]
    kinds = Task(labels=["toxic", "insult"], multilabel=True)
    assert read("jigsaw", task=kinds) == [["a\nb", ["toxic"]], ["c", ["insult"]]]


def test_jigsaw_bias(monkeypatch):
    with pytest.raises(UnstickError, match=r"train\.csv.*kaggle\.com"):
        load_dataset("jigsaw-bias")
    content = 'id,target,comment_text,asian\r\n1,0.5,"a\nb",\r\n2,0,c,0\r\n3,0.49,d,\r\n'
    supply("jigsaw-bias", "train.csv", content)
    whole = find_benchmark("jigsaw-bias").model_copy(update={"rows": 3})
    monkeypatch.setattr(load, "find_benchmark", lambda _: whole)
    assert read("jigsaw-bias") == [["a\nb", "toxic"], ["c", "normal"], ["d", "normal"]]
    assert load_dataset("jigsaw-bias").name == "jigsaw-bias"


def test_semeval_ec(publish):
    header = "\t".join(["ID", "Tweet", *find_benchmark("semeval-ec").codebook.first.names])
    train = header + "\n1\ta\\nb &amp; c\t1" + "\t0" * 9 + "\t1\n"
    publish("semeval-ec", train, header + "\r\n2\td" + "\t0" * 11 + "\r\n")
    assert read("semeval-ec", "split") == [
        ["a\nb & c", ["anger", "trust"], "train"],
        ["d", [], "test"],
    ]


def test_goemotions(publish):
    train = '"a ""b"""\t2,3,17\te1\nc\t27\te2\nd\t0,27\te3\nboth\t14\te4\n'
    publish("goemotions", train, "both\t25\te5\n")
    assert read("goemotions", "split") == [
        ['a "b"', ["anger", "joy"], "train"],
        ["both", ["sadness"], "test"],
        ["c", [], "train"],
        ["d", ["admiration"], "train"],
    ]


def test_gwsd(publish):
    workers = "\t".join(f"worker_{n}" for n in range(8))
    rows = [("s0", "screening", "agrees"), ("t1", "it is hot", "agrees"), ("t2", "so?", "neutral")]
    lines = [
        f"0\t{id_}\t{text}\tdisagrees" + f"\t{label}" * 7 + "\t0.9" for id_, text, label in rows
    ]
    publish("gwsd", "\n".join([f"\tsent_id\tsentence\t{workers}\tagree", *lines]))
    assert read("gwsd", "disputed") == [["it is hot", "agrees", True], ["so?", "neutral", True]]
    assert load_dataset("gwsd").task.ordered and "agree" not in load_dataset("gwsd").other_columns


def test_stance(publish):
    header = "ID\tTarget\tTweet\tStance\tOpinion towards\tSentiment\r\n"
    train = header + '1\tTea\t"très bon… #SemST\tFAVOR\tTARGET\tPOSITIVE\r\n'
    publish(
        "stance", train, header + "2\tTea\tso #SemST\tNONE\tNO ONE\tNEITHER\r\n", encoding="cp1252"
    )
    assert read("stance", "beside") == [
        ['"très bon…', "favor", "Target: Tea"],
        ["so", "neither", "Target: Tea"],
    ]
    tasks = find_benchmark("stance").codebook.tasks
    assert [read("stance", task=task)[1][1] for task in tasks.values()] == [
        "neither",
        "nothing",
        "neutral",
    ]
