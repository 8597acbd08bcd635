import os
import signal

import pytest
import ray
from exports import scripted_export
from ray._private.state import actors
from scripted import TASK, chat, judge
from scripted_server import ScriptedServer

import unstick
from unstick.experiments.corpus import cluster, source


@pytest.fixture
def local_cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    started = ray.init(
        num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8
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
        spread = unstick.annotate(corpus, "out/best", ray=local_cluster, yes=True, quiet=True)
        alone = unstick.annotate(corpus, "out/best", yes=True, quiet=True)
    assert killed
    assert spread.equals(alone)
