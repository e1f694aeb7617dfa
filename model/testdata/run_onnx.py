"""Checks an ONNX file, runs it on the arrays of `consilium data prepare`, and prints the result as JSON."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime


def run(graph: Path, prepared: Path) -> dict[str, Any]:
    onnx.checker.check_model(graph, full_check=True)
    session, arrays = onnxruntime.InferenceSession(graph), np.load(prepared)
    (probabilities,) = session.run(["probabilities"], {"images": arrays["images"]})
    return {
        "probabilities": probabilities.tolist(),
        "paths": arrays["paths"].tolist(),
        "frames": arrays["frames"].tolist(),
        "metadata": session.get_modelmeta().custom_metadata_map,
    }


if __name__ == "__main__":
    print(json.dumps(run(*map(Path, sys.argv[1:]))))
