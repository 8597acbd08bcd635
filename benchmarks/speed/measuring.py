"""Cold caches, timed processes and table rows. Peak memory is read from Linux's /proc."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

# Conversions of weights are kept between runs, the peers' and ours alike.
KEPT = user_cache_path("unstick-benchmarks")
UNSTICK = [sys.executable, "-m", "unstick"]


@contextmanager
def cold_folder():
    """A working folder, and an environment whose answer caches are empty."""
    with tempfile.TemporaryDirectory() as folder:
        (KEPT / "int8").mkdir(parents=True, exist_ok=True)
        Path(folder, "int8").symlink_to(KEPT / "int8")
        own = {"UNSTICK_CACHE": folder, "DSPY_CACHEDIR": f"{folder}/dspy"}
        yield Path(folder), os.environ | own | {"MLFLOW_DISABLE_TELEMETRY": "true"}


def timed_command(command, folder=None, environment=None, status=0):
    """Seconds from start to exit, and peak megabytes."""
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        peak = 0
        # A child's own rusage starts from its parent's size, so it cannot be used.
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        if process.returncode != status:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read()[-3000:]}")
    return seconds, peak


def peak_megabytes(process="self"):
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) // 1024 if found else 0


def heading(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
