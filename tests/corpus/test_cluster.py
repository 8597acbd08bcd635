import os
import signal

import pytest
import ray
from exports import scripted_export
from ray._private.state import actors
from scripted import TASK, Scripted, chat, judge
from scripted_server import ScriptedServer

import unstick
from unstick.corpus import cluster
from unstick.data import corpus as source
from unstick.errors import UnstickError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def local_cluster(tmp_path_factory):
    """It claims a GPU, which Ray does not check. Its workers have a cache, and no key."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("UNSTICK_CACHE", str(tmp_path_factory.mktemp("workers")))
        patch.delenv("UNSTICK_API_KEY", raising=False)
        started = ray.init(
            num_cpus=2,
            num_gpus=1,
            include_dashboard=False,
            _node_ip_address="127.0.0.1",
            object_store_memory=10**8,
        )
    yield started.address_info["gcs_address"]
    ray.shutdown()


def test_a_cluster_gives_the_same_labels_even_when_a_worker_dies(store, local_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "ROWS_AT_ONCE", 25)
    monkeypatch.setattr(source, "CHUNK_ROWS", 60)
    corpus, killed = chat(130).assign(text=lambda rows: "new " + rows["text"]), []
    corpus.loc[3, "text"] = ""

    def script(prompt):
        if "new " in prompt and "number 70" in prompt and not killed:
            killed.extend(
                a["Pid"] for a in actors().values() if "Worker" in a["ActorClassName"] and a["Pid"]
            )
            for pid in killed:
                os.kill(pid, signal.SIGKILL)
        return dict(zip(TASK.names, judge()(prompt, None), strict=True))

    with ScriptedServer(script) as server:
        scripted_export("openai/scripted", api_base=server.url)
        options = {"yes": True, "quiet": True}
        spread = unstick.annotate(corpus, "out/best", ray=local_cluster, **options)
        alone = unstick.annotate(corpus, "out/best", **options)
    assert killed
    assert spread.equals(alone)


def test_workers_share_the_concurrency_and_one_without_the_key_says_so(
    store, local_cluster, monkeypatch
):
    monkeypatch.setattr(cluster, "ROWS_AT_ONCE", 25)
    corpus = chat(400).assign(text=lambda rows: "more " + rows["text"])
    options = {"ray": local_cluster, "yes": True, "quiet": True, "concurrency": 4}
    with ScriptedServer(lambda prompt: {"toxic": 0.7, "normal": 0.3}) as server:
        scripted_export("openai/scripted", api_base=server.url)
        server.most_at_once, server.delay = 0, 0.02
        assert set(unstick.annotate(corpus, "out/best", **options)["status"]) == {"ok"}
        assert server.most_at_once == 4
        monkeypatch.setenv("UNSTICK_API_KEY", "only-on-this-machine")
        with pytest.raises(
            UnstickError, match="UNSTICK_API_KEY is set here, but not on the worker"
        ):
            unstick.annotate(corpus[:5], "out/best", **options)


def test_a_local_program_runs_on_a_cluster_that_has_a_gpu(store, local_cluster):
    scripted_export(Scripted(judge(lambda prompt: 0.0)), conditions="supervised")
    corpus = chat(12)
    labelled = unstick.annotate(corpus, "out/best", ray=local_cluster, quiet=True)
    assert list(labelled["prediction"]) == list(corpus["label"])
