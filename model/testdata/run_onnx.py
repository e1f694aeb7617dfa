"""Checks an ONNX file, runs it on the arrays of `consilium data prepare`, and prints the result as JSON."""

import json
import sys

import numpy as np
import onnx
import onnxruntime

graph, arrays = sys.argv[1], np.load(sys.argv[2])
onnx.checker.check_model(graph, full_check=True)
session = onnxruntime.InferenceSession(graph)
(probabilities,) = session.run(["probabilities"], {"images": arrays["images"]})
result = {
    "probabilities": probabilities.tolist(),
    "paths": arrays["paths"].tolist(),
    "frames": arrays["frames"].tolist(),
    "metadata": session.get_modelmeta().custom_metadata_map,
}
print(json.dumps(result))
