"""Runs the jobs of the scripts beside it, so that all the Go tests wait once for PyTorch to load.

Each line of input is ["SCRIPT.JOB", PATH...]. Its answer is a line with the job's result, or its error.
"""

import gc
import json
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path

gc.set_threshold(100_000)  # the imports make many objects and little garbage
answers, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    name, *paths = json.loads(line)
    script, job = name.split(".")
    try:
        answer = {"result": getattr(import_module(script), job)(*map(Path, paths))}
    except Exception:  # noqa: BLE001
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), file=answers, flush=True)
os._exit(0)  # taking PyTorch apart takes seconds
