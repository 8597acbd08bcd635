import socket
import subprocess
import sys
from urllib.parse import urlsplit
from urllib.request import urlopen

from exports import scripted_export


def test_the_ui_serves_our_runs_on_loopback(store):
    result = scripted_export()
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [sys.executable, "-m", "unstick", "ui", "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            line = next(line for line in ui.stdout if line.startswith("The runs are at"))
            address = urlsplit(line.split()[-1])
            assert (address.hostname, address.fragment) == (
                "127.0.0.1",
                "/experiments/1/runs?workflowType=machine_learning",
            )
            with urlopen(
                f"http://{address.netloc}/api/2.0/mlflow/runs/get?run_id={result.run_id}"
            ) as reply:
                assert b" wins: " in reply.read()
        finally:
            ui.terminate()
