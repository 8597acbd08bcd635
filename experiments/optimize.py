"""The main job. `python experiments/optimize.py ...` is the same as `unstick optimize ...`."""

import runpy
import sys

if __name__ == "__main__":
    # Python put this folder first on the path, where our modules would hide others of their name.
    if not sys.flags.safe_path:
        del sys.path[0]
    sys.argv.insert(1, "optimize")
    runpy.run_module("unstick", run_name="__main__")
