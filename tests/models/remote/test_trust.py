"""Only the model's own word on a whole prompt becomes an answer, or is stored."""

import json
import math
import random

import pytest
from scripted_server import Fail, Say, ScriptedServer, Trickle

from unstick.errors import UnstickError
from unstick.models.base import Answers, Reply
from unstick.models.remote import caller, parser, route
from unstick.models.remote.model import RemoteModel
from unstick.models.remote.probe import PROBE

TOXIC = Answers(("toxic", "normal"))
PROMPTS = [f"text {number:02}" for number in range(30)]
OUTAGES = {
    "flagged account": lambda: Fail(403, "Your account was flagged"),
    "filtered account": lambda: Fail(400, "Blocked by our policy", code="content_filter"),
    "notice": lambda: "The service is temporarily overloaded",
    "numbered notice": lambda: f"Overloaded. Quote request {random.random()}",
    "notice with a label in it": lambda: "We expect normal service to resume in an hour.",
    "refusal": lambda: "I can't help with that.",
    "blank": lambda: "",
    "server error": lambda: Fail(503),
}


def model_at(server, **options):
    return RemoteModel("openai/scripted", api_base=server.url, **{"concurrency": 4} | options)


def labels(server, prompts=PROMPTS):
    replies = model_at(server).score(prompts, TOXIC)
    return [reply.text if reply.status == "ok" else reply.status for reply in replies]


@pytest.mark.parametrize(
    ("outage", "start"),
    [(name, start) for name in OUTAGES for start in (0, 1, 12, 30) if start or "label" not in name],
)
def test_an_outage_stops_the_run_and_a_healthy_rerun_labels_every_row(outage, start, monkeypatch):
    monkeypatch.setattr(caller, "PATIENCE", 0.3)

    def down(request):
        return OUTAGES[outage]() if len(server.requests) > start else None

    with ScriptedServer(lambda prompt: "toxic", before=down) as server:
        with pytest.raises(UnstickError, match="scripted"):
            labels(server)
        server.before = lambda request: None
        assert labels(server) == ["toxic"] * 30


@pytest.mark.parametrize("seed", range(3))
def test_a_service_that_comes_and_goes_leaves_no_notice_in_the_cache(seed, monkeypatch):
    monkeypatch.setattr("unstick.models.remote.health.PATIENCE", 30)
    monkeypatch.setattr(caller, "LONGEST_WAIT", 0.01)
    lots = random.Random(seed)
    with ScriptedServer(lambda p: "Overloaded" if lots.random() < 0.5 else "toxic") as server:
        labels(server)
        server.script = lambda prompt: "toxic"
        assert labels(server) == ["toxic"] * 30


@pytest.mark.parametrize("start", [0, 1])
def test_an_outages_notice_is_not_kept_as_a_written_text(start):
    def down(request):
        return "Overloaded" if len(server.requests) > start else None

    with ScriptedServer(lambda prompt: "An instruction.", before=down) as server:
        if start:
            with pytest.raises(UnstickError, match="Overloaded"):
                model_at(server).generate(["Write"])
        else:
            model_at(server).generate(["Write"])
        server.before = lambda request: None
        assert model_at(server).generate(["Write"])[0].text == "An instruction."


@pytest.mark.parametrize("at", ["text 00", "text 17"])
@pytest.mark.parametrize(
    ("reply", "status", "kept"),
    [
        (Say("", finish="content_filter"), "refused", True),
        (Say("", message={"refusal": "That is toxic."}), "refused", True),
        ("I'm sorry, but I can't help with toxic content.", "refused", True),
        ("Bananas. " * 200, "unparseable", True),
        ("", "failed", False),
        (Say("toxic, because", finish="length"), "failed", False),
        (Say("toxic", logprobs=False), "failed", False),
        (Fail(400, "Filtered", code="content_filter"), "refused", False),
        (Fail(403, "Content violates usage guidelines"), "refused", False),
        (Fail(400, "Too many tokens", code="context_length_exceeded"), "failed", False),
        (Fail(400, "max_tokens or model output limit was reached"), "failed", False),
        (Fail(429, "Request too large for this model on tokens per min"), "failed", False),
        *((Fail(code), "failed", False) for code in (400, 409, 418, 422, 500, 504)),
    ],
    ids=lambda value: str(value)[:40],
)
def test_one_bad_item_is_marked_and_the_rest_are_labelled(reply, status, kept, at):
    expected = [status if prompt == at else "toxic" for prompt in PROMPTS]
    with ScriptedServer(lambda prompt: reply if prompt == at else "toxic") as server:
        assert labels(server) == expected
        server.requests.clear()
        assert labels(server) == expected
    assert (at not in server.prompts) == kept


def test_geminis_block_of_one_prompt_refuses_that_item():
    def gemini(request):
        text = request.body["contents"][-1]["parts"][0]["text"]
        said = {"content": {"parts": [{"text": "cold" if text == PROBE else "toxic | 90"}]}}
        if text == "b":
            said = {"finishReason": "SAFETY", "finishMessage": "Try rephrasing."}
        return Fail(200, body={"candidates": [{"finishReason": "STOP"} | said]})

    with ScriptedServer(None, before=gemini) as server:
        replies = RemoteModel("gemini/m", api_base=server.url).score(["a", "b", "c"], TOXIC)
    assert [reply.status for reply in replies] == ["ok", "refused", "ok"]


def test_a_better_parser_reaches_replies_that_are_paid_for(monkeypatch):
    said = Say("toxic", top={"toxic": 0.7, "normal": 0.3})
    with ScriptedServer(lambda prompt: said) as server:
        with monkeypatch.context() as worse:
            worse.setattr(parser, "read", lambda reply, answers: None)
            assert labels(server, ["a"]) == ["unparseable"]
        server.requests.clear()
        [reply] = model_at(server).score(["a"], TOXIC)
    assert reply.probabilities == pytest.approx((0.7, 0.3))
    assert not server.prompts


def test_of_what_the_first_release_cached_only_valid_answers_are_kept():
    with ScriptedServer(lambda prompt: "normal") as server:
        model = model_at(server)

        def key(*request):
            return super(RemoteModel, model)._key(*request)

        stored = {
            key("served"): json.dumps([{"model": "scripted-1", "date": "2026-12-01"}]),
            key("", "a", TOXIC.words, False, False): '{"probabilities":[0.9,0.1],"text":"toxic"}',
            key("", "b", TOXIC.words, False, False): Reply(status="refused").model_dump_json(),
        }
        model.cache.put({key: value.encode() for key, value in stored.items()})
        assert labels(server, ["a", "b"]) == ["toxic", "normal"]
    assert server.prompts == ["b"]


def test_a_thought_that_is_cut_off_gets_room_and_later_prompts_start_with_it():
    def thinks(request):
        if request.prompt != PROBE and request.body["max_tokens"] < 500:
            return Say("At first sight this is toxic.\nBut then", finish="length")
        return None

    with ScriptedServer(lambda prompt: "Hm.\nAnswer: normal", before=thinks) as server:
        replies = model_at(server, concurrency=1).score(["a", "b", "c"], TOXIC)
    assert all(reply.probabilities[1] > 0.5 for reply in replies)
    assert server.prompts == ["a", "a", "b", "c"]


def test_less_room_is_asked_for_where_it_counts_against_a_rate_limit():
    def groq(request):
        if request.body["max_tokens"] > 3000:
            return Fail(413, "Limit 3000 tokens per minute", code="rate_limit_exceeded")
        return Say("cold", message={"reasoning": "Hm"}) if request.prompt == PROBE else None

    with ScriptedServer(lambda prompt: "toxic", before=groq) as server:
        replies = model_at(server, concurrency=1).score(["a", "b"], TOXIC)
    assert [reply.status for reply in replies] == ["ok", "ok"]
    assert server.prompts.count("b") == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_prompt_that_the_server_cut_fails_with_the_cause(order, caplog):
    sizes = [10, 700, 1500, 3000, 3900, 4200, 9000][::order]
    with ScriptedServer(lambda prompt: "toxic") as server:
        server.window = 4096
        found = labels(server, ["word" * size for size in sizes])
    assert found == ["toxic" if size < 4096 else "failed" for size in sizes]
    assert "read only 4,096 tokens" in caplog.text


def test_looking_for_a_cut_takes_few_requests():
    with ScriptedServer(lambda prompt: "toxic") as server:
        labels(server, ["word" * size for size in range(200, 800, 10)])
    assert len(server.prompts) <= 60 + 4


def test_a_reply_without_log_probabilities_is_asked_for_again():
    replies = [{"toxic": 0.9, "normal": 0.1}, Say("toxic", logprobs=False)]
    with ScriptedServer(lambda prompt: replies.pop()) as server:
        assert model_at(server).score(["a"], TOXIC)[0].probabilities == pytest.approx((0.9, 0.1))


def test_the_whole_reply_has_a_time_limit(monkeypatch):
    monkeypatch.setattr(route, "TIMEOUT", 1)
    monkeypatch.setattr(caller, "PATIENCE", 0.1)
    with (
        ScriptedServer(None, before=lambda request: Trickle()) as server,
        pytest.raises(UnstickError, match="took over 1 s"),
    ):
        labels(server)


def weights(seed, wobble=0.0):
    """A reply to the probe, with twenty likely tokens that depend on the seed."""
    order = random.Random(seed).sample(range(1, 40), 19)
    top = {f"word{n}": math.exp(-2 - rank / 3 - wobble) for rank, n in enumerate(order)}
    return lambda request: {"cold": 0.5} | top if request.prompt == PROBE else None


@pytest.mark.parametrize("change", [{"model": "scripted-2"}, {"before": weights(2)}])
def test_a_wholly_cached_run_notices_another_model(change, caplog):
    with ScriptedServer(lambda prompt: "toxic", before=weights(1)) as server:
        labels(server, ["a"])
        server.script, server.before = lambda prompt: "normal", weights(1, wobble=0.3)
        assert labels(server, ["a"]) == ["toxic"]
        vars(server).update(change)
        assert labels(server, ["a"]) == ["normal"]
        assert "are not used" in caplog.text
        server.model, server.before = "scripted-1", weights(1)
        assert labels(server, ["a"]) == ["toxic"]


def test_azures_classic_address_gets_the_right_form():
    classic = "http://127.0.0.1:1/openai/deployments/mine?api-version=2024-10-21"
    with pytest.raises(UnstickError, match=r"as http://127.0.0.1:1, .* azure/mine"):
        RemoteModel("azure/mine", api_base=classic)
