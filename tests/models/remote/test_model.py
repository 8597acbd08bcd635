import dspy
import pytest
from dspy.lm15 import Message, Response, Usage
from scripted import TASK
from scripted_server import Fail, Say, ScriptedServer

from unstick.errors import UnstickError
from unstick.models.base import Answers, Sampling
from unstick.models.budget import Budget, Price
from unstick.models.remote.model import RemoteModel
from unstick.programs.handwritten import hand_written

TOXIC = Answers(("toxic", "normal"))


def model_at(server, **options):
    return RemoteModel("openai/scripted", api_base=server.url, **options)


def test_scores_from_log_probabilities_and_pays_once():
    with ScriptedServer(lambda prompt: {"toxic": 0.8, "normal": 0.2}) as server:
        first, second = model_at(server, price=Price(1e6, 2e6)), model_at(server)
        assert not first.states_confidence(False)
        assert first.states_confidence(True)
        (reply,) = first.score(["you idiot"], TOXIC)
        assert second.score(["you idiot"], TOXIC) == [reply]
    assert reply.probabilities == pytest.approx((0.8, 0.2))
    assert (reply.text, reply.tokens, reply.cost) == ("toxic", 5, 7)
    assert (len(server.requests), first.usage.calls, second.usage.calls) == (3, 2, 1)
    body = server.requests[1].body
    assert body["messages"] == [{"role": "user", "content": "you idiot"}]
    assert (body["model"], body["temperature"], body["max_tokens"]) == ("scripted", 0, 55)
    assert second.record == first.record
    assert first.record["served"] == "scripted-1"
    assert not first._route.lm.history


@pytest.mark.parametrize(
    ("serving", "options"),
    [
        ({"logprobs": False}, {}),
        ({}, {"confidence": "stated"}),
        ({"before": lambda r: Fail(403, "No logprobs") if "logprobs" in r.body else None}, {}),
        ({"before": lambda r: Fail(400, "Bad request") if "logprobs" in r.body else None}, {}),
    ],
)
def test_stated_confidence(serving, options):
    with ScriptedServer(lambda prompt: "Normal | 70", **serving) as server:
        model = model_at(server, **options)
        assert model.states_confidence(False)
        assert model.score(["gg"], TOXIC)[0].probabilities == pytest.approx((0.3, 0.7))
    assert "logprobs" not in server.requests[-1].body


def test_gives_up_only_the_settings_that_the_server_rejects():
    def fussy(request):
        if "temperature" in request.body:
            return Fail(400, "Unsupported value: 'temperature'")
        return Fail(400, "max allowed: 5") if request.body["top_logprobs"] > 5 else None

    with ScriptedServer(lambda prompt: "toxic", before=fussy) as server:
        assert model_at(server).score(["a"], TOXIC)[0].status == "ok"
    assert server.prompts == ["a"]
    assert server.requests[-1].body["top_logprobs"] == 5


@pytest.mark.parametrize("thinking", [Say("<think>Hm"), Say("", message={"reasoning": "Hm"})])
def test_a_reasoning_model_gets_room_to_finish_within_its_window(thinking):
    def limit(request):
        if request.body["max_tokens"] > 4096:
            return Fail(400, "This model's maximum context length is 4096 tokens.")
        thinking.finish = "length"
        return thinking if request.body["max_tokens"] < 1000 else None

    with ScriptedServer(lambda prompt: "<think>toxic?</think>normal", before=limit) as server:
        model = model_at(server, price=Price(0, 1e6))
        assert model.score(["a"], TOXIC)[0].text == "normal"
        assert model.generate(["b"])[0].text == "normal"
    assert model.estimate(1, 0) > 100


def test_a_dry_run_never_calls():
    with ScriptedServer(lambda prompt: "toxic") as server:
        assert model_at(server, budget=Budget(max_calls=0)).states_confidence(False)
        assert not server.requests
        model_at(server).states_confidence(False)
        assert not model_at(server, budget=Budget(max_calls=0)).states_confidence(False)
    assert len(server.requests) == 1


def test_each_seed_is_its_own_sample():
    with ScriptedServer(lambda prompt: "An instruction.") as server:
        model = model_at(server)
        texts = [model.generate(["Write"], Sampling(30, 0.7, seed))[0].text for seed in (0, 1, 0)]
    assert texts == ["An instruction."] * 3
    assert server.prompts == ["Write"] * 2
    assert server.requests[1].body["temperature"] == 0.7


def test_answers_of_two_model_ids_are_never_mixed():
    with ScriptedServer(lambda prompt: "toxic") as server:
        running = model_at(server)
        running.score(["a"], TOXIC)
        resumed = model_at(server)
        resumed.score(["a"], TOXIC)
        server.model, server.script = "scripted-2", lambda prompt: "normal"
        for model in (running, resumed, running):
            with pytest.raises(UnstickError, match=r"now 'scripted-2'.*from 'scripted-1'"):
                model.score(["a", "b"], TOXIC)

        afresh = model_at(server)
        assert [reply.text for reply in afresh.score(["a", "b"], TOXIC)] == ["normal"] * 2
        assert afresh.record["served"] == "scripted-2"

        pinned = model_at(server)
        pinned.expected = "scripted-1"
        with pytest.raises(UnstickError, match="not 'scripted-1' as expected"):
            pinned.score(["a"], TOXIC)
        server.model = "scripted-1"
        assert pinned.score(["a"], TOXIC)[0].text == "toxic"


def test_an_unexpected_id_stops_a_first_run():
    with ScriptedServer(lambda prompt: "toxic") as server:
        model = model_at(server)
        model.expected = "other"
        with pytest.raises(UnstickError, match="as expected"):
            model.score(["a"], TOXIC)
    assert not server.prompts


def test_price_and_window_belong_to_the_hosted_model(monkeypatch):
    hosted = RemoteModel("openai/gpt-4o-mini")
    assert (hosted.price, hosted.window) == (Price.parse("0.15,0.60"), 128_000)
    assert hosted.estimate(1000, 1_000_000) == pytest.approx(0.1548)
    own = RemoteModel("openai/gpt-4o-mini", api_base="http://127.0.0.1:1/v1")
    assert (own.price, own.window, own.estimate(1, 1)) == (None, None, None)
    monkeypatch.setenv("OPENAI_BASE_URL", own.api_base)
    assert RemoteModel("openai/gpt-4o-mini").identity == own.identity != hosted.identity


@pytest.mark.parametrize("text", ["", "1", "1,2,3", "a,b", "-1,2", "nan,1"])
def test_a_bad_price_is_refused(text):
    with pytest.raises(UnstickError, match="price"):
        Price.parse(text)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nowhere/model", {}, "Unknown provider 'nowhere'"),
        ("gpt-4o", {}, "provider/name"),
        ("openai/m", {"api_base": "localhost:8000"}, "must be a URL"),
        ("claude-code/m", {"api_base": "http://127.0.0.1:1"}, "cannot be given an API base"),
        ("openai/m", {"concurrency": 0}, "at least 1"),
        ("openai/m", {"budget": Budget(max_cost=1)}, "--price"),
    ],
)
def test_mistakes_are_named_at_construction(name, options, message):
    with pytest.raises(UnstickError, match=message):
        RemoteModel(name, **options)


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm", "ollama", "sglang", "groq"])
def test_a_model_name_reaches_the_server_whole(provider):
    with ScriptedServer(lambda prompt: "toxic") as server:
        RemoteModel(f"{provider}/team/model:8b", api_base=server.url).score(["a"], TOXIC)
    assert server.requests[-1].body["model"] == "team/model:8b"


def test_from_lm_keeps_the_settings_of_the_lm():
    with ScriptedServer(lambda prompt: {"toxic": 0.8, "normal": 0.2}) as server:
        lm = dspy.LM("openai/scripted", "chat", 0.3, api_base=server.url, api_key="key", top_p=0.5)
        model = RemoteModel(lm)
        assert model.score(["a"], TOXIC)[0].probabilities == pytest.approx((0.8, 0.2))
    body = server.requests[-1].body
    assert (body["temperature"], body["top_p"]) == (0.3, 0.5)
    assert model.identity != RemoteModel(lm.copy(top_p=1)).identity
    assert lm.cache
    assert not lm.history


def test_two_engines_of_one_name_do_not_share_answers():
    class Engine:
        def __init__(self, answer):
            self.answer = answer

        def complete(self, request):
            return Response(None, "engine", Message.assistant(self.answer), "stop", Usage())

    models = [RemoteModel(dspy.BaseLM("own", engine=Engine(word))) for word in TOXIC.words]
    assert tuple(model.score(["a"], TOXIC)[0].text for model in models) == TOXIC.words


@pytest.mark.parametrize("continues", [True, False])
def test_a_server_gets_a_prefill_only_if_it_continues_one(continues):
    with ScriptedServer(lambda prompt: {"toxic": 0.8, "normal": 0.2}) as server:
        server.continues = continues
        labelled = hand_written(TASK, model_at(server)).annotate(["gg"])
    body = server.requests[-1].body
    turns = [message["content"] for message in body["messages"]]
    question, item = "Which label fits the text?\nOptions: toxic, normal", "Text: gg\nAnswer:"
    assert turns == ([question, item] if continues else [f"{question}\n{item}"])
    assert body.get("stop") == (["\n"] if continues else None)
    assert labelled["p:toxic"][0] == pytest.approx(0.8)
