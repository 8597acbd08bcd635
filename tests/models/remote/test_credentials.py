import logging
from base64 import b64encode

import dspy
import pytest
from scripted_server import Fail, ScriptedServer

from unstick.errors import UnstickError
from unstick.models.base import Answers
from unstick.models.remote.model import RemoteModel

TOXIC = Answers(("toxic", "normal"))
KEY = "sk-planted-0123456789abcdef"
BASIC = b64encode(f"me:{KEY}".encode()).decode()


@pytest.mark.parametrize("place", ["header", "login", "query", "lm"])
def test_a_planted_key_reaches_the_server_and_nothing_else(place, monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    faults = {"busy": 500, "filtered": 400, "fatal": 401}

    def echo(request):
        said = f"{request.path} {request.headers['authorization']} {KEY} {KEY[:15]}"
        server.model = f"model {KEY}"
        if status := (faults.pop if request.prompt == "busy" else faults.get)(request.prompt, None):
            return Fail(status, said, code="content_filter" if status == 400 else None)
        return f"toxic\n{said}"

    with ScriptedServer(None, before=echo) as server:
        url = {
            "login": server.url.replace("//", f"//me:{KEY}@"),
            "query": f"{server.url}?api-key={KEY}",
        }.get(place, server.url)
        if place == "header":
            monkeypatch.setenv("UNSTICK_API_KEY", KEY)
        if place == "lm":
            model = RemoteModel(dspy.LM("openai/m", "chat", api_base=url, api_key=KEY))
        else:
            model = RemoteModel("openai/m", api_base=url)
        replies = model.score(["plain", "busy", "filtered"], TOXIC) + model.generate(["write"])
        with pytest.raises(UnstickError, match=r"\[hidden\]") as stopped:
            model.score(["fatal"], TOXIC)

    sent = server.requests[-1]
    if place == "query":
        assert sent.path == f"/v1/chat/completions?api-key={KEY}"
    else:
        assert sent.headers["authorization"] in (f"Bearer {KEY}", f"Basic {BASIC}")
    assert [reply.status for reply in replies] == ["ok", "ok", "refused", "ok"]
    assert model.api_base == server.url
    assert stopped.value.__cause__ is stopped.value.__context__ is None
    assert "Waiting for" in caplog.text
    files = [file.read_bytes() for file in (tmp_path / "cache").glob("answers*")]
    kept = repr([replies, vars(model), model.identity, model.record, stopped, caplog.text, files])
    assert KEY[:12] not in kept + str(stopped.value)
    assert BASIC not in kept + str(stopped.value)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "xai", "groq", "azure"])
def test_a_providers_key_is_not_sent_to_another_server(provider, monkeypatch):
    for name in (provider.upper(), "AZURE_OPENAI"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    with (
        ScriptedServer(None, before=lambda request: Fail(401)) as server,
        pytest.raises(UnstickError, match="UNSTICK_API_KEY"),
    ):
        RemoteModel(f"{provider}/m", api_base=server.url).score(["a"], TOXIC)
    assert len(server.requests) == 1
    assert KEY not in repr(server.requests)


def test_a_providers_key_goes_to_the_address_set_beside_it(monkeypatch):
    with ScriptedServer(lambda prompt: "toxic") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        RemoteModel("openai/m").score(["a"], TOXIC)
    assert server.requests[-1].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("url", [f"me:{KEY}@host", f"http://me:{KEY}", f"http://me:1/{KEY}@host"])
def test_a_malformed_url_is_not_quoted(url):
    with pytest.raises(UnstickError, match="must be a URL") as stopped:
        RemoteModel("openai/m", api_base=url)
    assert KEY not in str(stopped.value)
    assert stopped.value.__context__ is None


def test_a_new_key_keeps_the_cache_but_another_query_does_not():
    def identity(query):
        return RemoteModel("openai/m", api_base=f"http://127.0.0.1:1/v1?{query}").identity

    assert identity("key=a&version=1") == identity("key=b&version=1") != identity("version=2")
