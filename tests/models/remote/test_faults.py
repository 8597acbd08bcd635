import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted_server import Drop, Fail, Say, ScriptedServer

from unstick.errors import UnstickError
from unstick.models.base import Answers
from unstick.models.budget import Budget, BudgetError, Price
from unstick.models.remote import caller, route
from unstick.models.remote.model import RemoteModel
from unstick.models.usage import Meter

TOXIC = Answers(("toxic", "normal"))
PROMPTS = [f"text {number:02}" for number in range(30)]


def model_at(server, **options):
    return RemoteModel("openai/scripted", api_base=server.url, **{"concurrency": 4} | options)


def once(reply, at="text 07"):
    """A script that gives this reply to the first request for one prompt."""
    replies = [reply]
    return lambda prompt: replies.pop() if prompt == at and replies else "toxic"


def all_ok(replies):
    return [reply.status for reply in replies] == ["ok"] * len(PROMPTS)


@pytest.mark.parametrize("fault", [Fail(429), Fail(500), Fail(529), Drop(), Say("late", delay=60)])
def test_a_passing_fault_is_waited_out(fault, monkeypatch):
    monkeypatch.setattr(route, "TIMEOUT", 1.5)
    with ScriptedServer(once(fault)) as server:
        assert all_ok(model_at(server).score(PROMPTS, TOXIC))
    assert sorted(server.prompts) == sorted([*PROMPTS, "text 07"])


def test_retry_after_is_honoured():
    class Stop(threading.Event):
        def wait(self, seconds):
            waits.append(seconds)

    waits = []
    with ScriptedServer(once(Fail(429, retry_after=42), at="a")) as server:
        model_at(server)._caller.ask(caller.Question("a", 5), caller.Call(Budget(), Stop()))
    assert waits == [42]


@pytest.mark.parametrize(
    "fault",
    [
        Fail(401, "Incorrect API key"),
        Fail(404, "The model does not exist"),
        Fail(404, "No such model", body={"detail": "No such model"}),
        Fail(404, "No such model", body={"object": "error", "message": "No such model"}),
        Fail(429, "Out of credit", code="insufficient_quota"),
        Fail(429, "Come back tomorrow", retry_after=86400),
    ],
)
def test_a_lasting_fault_stops_at_once(fault):
    with (
        ScriptedServer(None, before=lambda request: fault) as server,
        pytest.raises(UnstickError, match=fault.message),
    ):
        model_at(server).score(PROMPTS, TOXIC)
    assert len(server.requests) == 1


def test_a_server_that_dies_halfway_stops_the_run_which_then_resumes(monkeypatch):
    monkeypatch.setattr(caller, "PATIENCE", 0.2)
    with ScriptedServer(lambda p: dying.stop() if p == "text 15" else "toxic") as dying:
        model = model_at(dying, concurrency=1)
        with pytest.raises(UnstickError, match=r"gave no answer for 0\.2 s"):
            model.score(PROMPTS, TOXIC)
    with ScriptedServer(lambda prompt: "toxic", port=dying.port) as server:
        assert all_ok(model_at(server).score(PROMPTS, TOXIC))
    assert sorted(server.prompts) == PROMPTS[15:]


def test_replies_in_flight_outlive_a_fatal_error():
    with ScriptedServer(once(Fail(401)), delay=0.02) as server:
        with pytest.raises(UnstickError, match="401"):
            model_at(server).score(PROMPTS, TOXIC)
        assert all_ok(model_at(server).score(PROMPTS, TOXIC))
    assert sorted(server.prompts) == sorted([*PROMPTS, "text 07"])


def test_replies_in_flight_outlive_ctrl_c():
    with ScriptedServer(lambda prompt: "toxic", delay=0.02) as server:
        model = model_at(server)
        model.states_confidence(False)

        def interrupt(count):
            if count:
                meter.on_answers = lambda count: None
                signal.raise_signal(signal.SIGINT)

        meter = Meter(on_answers=interrupt)
        with model.metered(meter), pytest.raises(KeyboardInterrupt):
            model.score(PROMPTS, TOXIC)
        assert model.budget.calls == len(server.requests) < len(PROMPTS)
        assert all_ok(model_at(server).score(PROMPTS, TOXIC))
    assert sorted(server.prompts) == PROMPTS
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_the_cap_on_cost_holds_with_requests_in_flight():
    with ScriptedServer(lambda prompt: "toxic\n" + "." * 200, delay=0.01) as server:
        model = model_at(server, price=Price(0, 1e6), budget=Budget(max_cost=500), concurrency=16)
        with pytest.raises(BudgetError, match=r"cap of \$500"):
            model.score(PROMPTS, TOXIC)
        assert 500 - 55 < model.budget.cost == model.usage.cost <= 500
        assert all_ok(model_at(server).score(PROMPTS, TOXIC))
    assert sorted(server.prompts) == PROMPTS


def test_a_lost_reply_counts_against_the_cap_on_cost():
    with ScriptedServer(lambda prompt: Drop()) as server, pytest.raises(BudgetError):
        model_at(server, price=Price(0, 1e6), budget=Budget(max_cost=120)).score(["a"], TOXIC)
    assert server.prompts == ["a", "a"]


def test_threads_share_the_probe_the_concurrency_and_the_cap_on_calls():
    with ScriptedServer(lambda prompt: "toxic", delay=0.02) as server:
        model = model_at(server, budget=Budget(max_calls=21))
        with ThreadPoolExecutor(30) as pool:
            futures = [pool.submit(model.score, [prompt], TOXIC) for prompt in PROMPTS]
    assert sum(isinstance(future.exception(), BudgetError) for future in futures) == 10
    assert len(server.requests) == model.usage.calls == 21
    assert server.most_at_once <= 4


def test_requests_run_side_by_side():
    together = threading.Barrier(len(PROMPTS), timeout=30)
    with ScriptedServer(lambda prompt: f"toxic | {together.wait()}") as server:
        assert all_ok(model_at(server, concurrency=30).score(PROMPTS, TOXIC))
    assert server.most_at_once == 30
