from pathlib import Path

import pytest
from exports import scripted_export
from playwright.sync_api import expect
from scripted import Scripted, chat, judge

from unstick.task import Task
from unstick.tracking.report.page import changes

MARKUP = "</script><script>window.ran = 1</script><img src=x onerror=window.ran=1>"
LABEL = "<b>$x^$</b>"


@pytest.mark.usefixtures("store", "figures")
def test_a_reader_gets_from_the_verdict_to_the_texts_and_markup_stays_text(page):
    data = chat().replace("toxic", LABEL)
    data["text"] += MARKUP
    task = Task(labels=[LABEL, "normal"], definition=MARKUP)
    model = Scripted(judge(lambda prompt: 2.5 if "Definition" in prompt else 0.2))
    result = scripted_export(model, "definition,bootstrap", data, task, test_size=120)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(Path("out/report.html").resolve().as_uri())

    expect(page.locator("h1")).to_contain_text(" wins: it rescues")
    expect(page.locator("#gains")).to_contain_text("threshold")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    assert Path("out/figures/rescue-against-corruption.png").read_bytes().startswith(b"\x89PNG")

    rescued = result.table.set_index("condition").loc["definition", "rescued"]
    row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name="definition")).first
    row.get_by_role("link").first.focus()
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text(f"{rescued} of 120 items")
    expect(page.locator("#found td").first).to_contain_text(MARKUP)

    gold, zero, now = (
        result.predictions.query(f"condition == '{name}'")[column].to_numpy()
        for name, column in (
            ("zero-shot", "gold"),
            ("zero-shot", "prediction"),
            ("definition", "prediction"),
        )
    )
    page.get_by_label("Gold label").select_option(LABEL)
    expect(page.locator("#count")).to_have_text(
        f"{((gold == LABEL) & (zero != gold) & (now == gold)).sum()} of 120 items"
    )
    page.get_by_label("Text contains").fill("no such words")
    expect(page.locator("#found tr")).to_have_count(0)

    page.locator("summary", has_text="definition").click()
    expect(page.locator("details[open] ins").last).to_contain_text("window.ran")
    assert page.evaluate("window.ran") is None
    assert not errors
    assert all(url.startswith(("file:", "data:")) for url in requests)


def test_a_prompts_changes_are_shown_word_by_word():
    assert changes("Is it rude?", "Is it very kind?") == [
        ("same", "Is it "),
        ("del", "rude?"),
        ("ins", "very kind?"),
    ]
