"""What transformers computes, for the Go drills to compare with. Usage: reference.py JOB WEIGHTS < question.json > answer.json."""

import json
import sys
import time
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

END = 50256


def decoder(path: str) -> Any:
    weights = {name.removeprefix("transformer."): tensor for name, tensor in load_file(path).items()}
    model: Any = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=sum(name.endswith("ln_1.bias") for name in weights)))
    missing = model.transformer.load_state_dict(weights, strict=False).missing_keys
    assert not missing, missing
    return model.eval()


def write(model: Any, starts: list[list[int]], new: int, beams: int) -> Any:
    ids = torch.tensor([[END, *start] for start in starts])
    return model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=new, num_beams=beams, do_sample=False, pad_token_id=END)[:, 1:]


def answer(job: str, path: str, question: Any) -> Any:
    if job == "tokens":
        tokenizer = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2", split_special_tokens=True)
        return [tokenizer.encode(text) for text in question]
    model = decoder(path)
    if job == "logits":
        return model(torch.tensor([[END, *question[:-1]]])).logits.flatten().tolist()
    if job == "greedy":
        return [write(model, [start], 40, 1)[0].tolist() for start in question]
    torch.set_num_threads(question["Threads"])
    seconds = []
    for _ in range(question["Tries"]):
        began = time.perf_counter()
        texts = write(model, [question["Start"]] * question["Texts"], question["New"], question["Beams"])
        seconds.append(time.perf_counter() - began)
        assert texts.shape[1] == len(question["Start"]) + question["New"]
    return min(seconds)


with torch.inference_mode():
    json.dump(answer(sys.argv[1], sys.argv[2], json.load(sys.stdin)), sys.stdout)
