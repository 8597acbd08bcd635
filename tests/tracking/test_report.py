import re
from pathlib import Path

import pandas as pd
import pytest
from exports import scripted_export
from playwright.sync_api import expect
from scripted import TASK, Scripted, chat, judge, noise, text_in

from unstick.display import LINES, WIDTH, show
from unstick.task import Columns, Task
from unstick.tracking.report.prompts import diff

pytestmark = pytest.mark.usefixtures("store")
MARKUP = "</script><script>window.ran = 1</script><img src=x onerror=window.ran=1>"
LABEL = "<b>$x^$</b>"


def report():
    return Path("out/report.html").resolve().as_uri()


def learns_from_examples():
    return Scripted(judge(lambda prompt: 2.5 if prompt.count("Answer:") > 1 else 0.5))


def counts(result, condition):
    return result.table.set_index("condition").loc[condition, ["rescued", "corrupted"]].tolist()


def test_the_terminal_the_report_and_a_notebook_open_with_the_same_answer(page, capsys):
    result = scripted_export(learns_from_examples(), "definition,bootstrap", test_size=150)
    show(result)
    page.set_content(result._repr_html_())
    notebook = page.locator("#answer").inner_text()
    expect(page.locator("#picture .fixed i")).to_have_count(3)
    expect(page.get_by_role("cell", name="bootstrap+threshold")).to_be_visible()
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(report())
    for part in "#answer", "#picture":
        expect(page.locator(part)).to_be_in_viewport(ratio=1)

    fixed, broken = counts(result, "bootstrap+threshold")
    for shown in capsys.readouterr().out, page.locator("#answer").inner_text(), notebook:
        said = " ".join(shown.split())
        assert "Did optimization help? Yes. Optimized against hand-written: +0." in said
        assert re.search(rf"best optimized bootstrap (fixes )?{fixed} (breaks )?{broken} ", said)
        assert re.search(r"ship\? bootstrap\S*\. It is a prompt with examples that DSPy's", said)
        assert "unstick annotate corpus.csv --program out/best --output" in said


def test_nothing_is_cut_short_in_a_terminal_of_80_columns(capsys, monkeypatch):
    model = Scripted(
        lambda prompt, words: judge(lambda _: 2 * ("Definition" in prompt))(prompt, words)
    )
    monkeypatch.setenv("COLUMNS", "80")
    show(scripted_export(model, "few-shot-definition"))
    said = capsys.readouterr().out
    assert re.search(r"zero-shot +0\.\d{3} +0\.\d{3} +guessing", said) and "\u2026" not in said


@pytest.mark.slow
def test_the_terminal_holds_any_comparison_in_one_screen(capsys):
    prompts = {f"my prompt number {n} with a long name": f"{n}?\nText: {{text}}" for n in range(22)}
    models = [Scripted(judge(lambda _, n=n: 0.5 + n), f"test/model-{n}") for n in range(2)]
    task = TASK.model_copy(update={"prompts": prompts})
    names = ",".join([*prompts, "bootstrap", "supervised"])
    result = scripted_export(models, names, task=task, out=None, test_size=100)
    show(result)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= LINES and max(map(len, lines)) <= WIDTH
    said = " ".join(" ".join(lines).split())
    assert "more conditions are in the report" in said and "majority-class" in said
    assert re.search("model-0 against test/model-1, each at its best: -0.*worse by more", said)


@pytest.mark.usefixtures("figures")
@pytest.mark.slow
def test_a_reader_gets_from_the_answer_to_the_texts_and_markup_stays_text(page):
    data = chat().replace("toxic", LABEL).assign(title=lambda rows: rows.index % 2 * 7)
    data["text"] = "=" + data["text"] + MARKUP
    data["forum"], data["email"] = [MARKUP, "b", "c"] * 80, [f"p{n}@home" for n in data.index]
    task = Task(labels=[LABEL, "normal"], definition=MARKUP, columns=Columns(show=["title"]))
    model = Scripted(judge(lambda prompt: 2.5 if "Definition" in prompt else 0.2))
    result = scripted_export(model, "definition,bootstrap", data, task, test_size=120)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(report())
    expect(page.locator("#gains")).to_contain_text("threshold")
    assert "@home" not in page.content()
    assert Path("out/figures/fixed-and-broken.png").read_bytes().startswith(b"\x89PNG")

    page.locator("#conditions a[href='#condition=definition&fate=rescued']").press("Enter")
    all_rescued = f"definition: {counts(result, 'definition')[0]} of 120 items"
    expect(page.locator("#count")).to_have_text(all_rescued)
    expect(page.locator("#found td").first).to_contain_text(f"{MARKUP}title: ")

    zero, own = (
        result.predictions.query(f"condition == '{name}'").merge(data, on="text")
        for name in ("zero-shot", "definition")
    )
    rescued = (zero["prediction"] != zero["gold"]) & (own["prediction"] == own["gold"])
    groups = {
        "gold label": (LABEL, own["gold"] == LABEL),
        "confusion pair": (f"normal taken for {LABEL}", own["gold"] == "normal"),
        "column forum": ("b", own["forum"] == "b"),
    }
    for by, (group, members) in groups.items():
        page.locator("[name=by]").select_option(by)
        name = page.get_by_role("rowheader", name=group, exact=True)
        page.locator("#groups tr").filter(has=name).get_by_role("link").nth(1).click()
        expect(page.locator("#count")).to_contain_text(f": {(rescued & members).sum()} of 120")

    page.get_by_role("button", name="zero-shot", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as CSV").click()
    saved = pd.read_csv(download.value.path())
    assert set(saved["text"]) == set("'" + own["text"][rescued & members])
    assert saved["zero_shot_confidence"].is_monotonic_increasing

    here = page.locator("#found").inner_text()
    (tab := page.context.browser.new_page()).goto(page.url)
    assert tab.locator("#found").inner_text() == here
    for _ in range(7):
        page.go_back()
    expect(page.locator("#count")).to_have_text(all_rescued)

    page.locator("[name=fate]").select_option("unfixed")
    wrong = result.predictions.query("condition != 'majority-class'").eval("gold != prediction")
    unfixed = wrong.groupby(result.predictions["id"]).all().sum()
    expect(page.locator("#count")).to_contain_text(f": {unfixed} of 120")

    page.locator(".prompt summary", has_text="definition").click()
    expect(page.locator("details[open] ins").last).to_contain_text("window.ran")
    page.locator("details[open] .copy").click()
    page.get_by_label("Text contains").press("ControlOrMeta+V")
    expect(page.get_by_label("Text contains")).to_have_value(re.compile("^Definition: .*Answer:$"))
    assert page.evaluate("window.ran") is None
    assert not errors
    assert all(url.startswith(("file:", "data:", "blob:")) for url in requests)

    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    # A figure's letters are at least 10.5 points, and it is drawn at a pixel a point or more.
    scales = "[...document.images].map(image => image.width / (image.naturalWidth * 0.75))"
    assert min(page.evaluate(scales)) > 0.99
    page.wait_for_function("[...document.images].every(image => image.currentSrc != image.src)")


def test_with_several_labels_a_text_the_groups_count_single_decisions(page):
    labels = ["joy", "fear", "anger"]
    gold = [[label for bit, label in enumerate(labels) if at >> bit & 1] for at in range(240)]
    data = pd.DataFrame({"text": [f"{on} case {at}" for at, on in enumerate(gold)], "label": gold})

    def script(prompt, words):
        blind = "" if "Definition" in prompt else "fear"
        text = text_in(prompt)
        return [0.1 + 0.8 * (w in text and w != blind) + noise(text) / 100 for w in words]

    task = Task(labels=labels, multilabel=True, definition="Feelings.")
    result = scripted_export(Scripted(script), "definition", data, task, test_size=100)
    page.goto(report() + "#condition=definition&by=confusion+pair")
    fixed = counts(result, "definition")[0]
    expect(page.locator("#groups tr")).to_have_text([f"fear missed{fixed}{fixed} (100%)0"])
    expect(page.locator("#conditions")).to_contain_text("100% fear")


def test_a_diff_keeps_examples_whole_and_marks_words_only_in_a_reworded_line():
    before = "Is this text rude?\nText: a\nAnswer: yes\nText: {text}\nAnswer:"
    assert diff(
        before, before.replace("rude?", "kind?").replace("Text: {", "Text: b\nAnswer: yes\nText: {")
    ) == [
        ("same", "Is this text "),
        ("del", "rude?\n"),
        ("ins", "kind?\n"),
        ("same", "Text: a\nAnswer: yes\n"),
        ("ins", "Text: b\nAnswer: yes\n"),
        ("same", "Text: {text}\nAnswer:"),
    ]
