#!/usr/bin/env python3
"""Do one of shadelate's other commands on standard input with a peer engine, and report its time.

The time covers tokenizing too, after loading and one short warm-up. Decoding is held to
`--tokens` new tokens. Lines go in length-sorted batches of 32, the peers' best case.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import transformers as tf
from common import Ids, call, padded, report, webgpu_session

Task = Callable[[str, int], object]


def batches(rows: list[Ids]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rows = sorted(rows, key=len)
    return (padded(rows[at : at + 32], 0) for at in range(0, len(rows), 32))


def with_transformers(args: argparse.Namespace, tokenizer: Any) -> Task:
    kinds = {"summarize": tf.AutoModelForSeq2SeqLM, "fill-mask": tf.AutoModelForMaskedLM, "embed": tf.AutoModel}
    model = kinds.get(args.command, tf.AutoModelForCausalLM).from_pretrained(args.model, dtype=torch.float32).eval()

    def write(text: str, tokens: int) -> object:
        if args.command == "chat":
            messages = [{"role": "user", "content": text}]
            inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        else:
            inputs = tokenizer(text, return_tensors="pt")
        return tokenizer.decode(model.generate(**inputs, min_new_tokens=tokens, max_new_tokens=tokens)[0])

    def answer(ids: Any, mask: Any) -> object:
        out = model(input_ids=ids, attention_mask=mask)
        if args.command == "embed":
            return torch.nn.functional.normalize((out.last_hidden_state * mask[..., None]).sum(1))
        if args.command == "fill-mask":
            return out.logits[ids == tokenizer.mask_token_id].log_softmax(-1).topk(5)
        return out.logits[:, :-1].log_softmax(-1).gather(-1, ids[:, 1:, None])

    def read(text: str, _: int) -> object:
        start = [tokenizer.bos_token_id] if args.command == "score" else []
        rows = [start + row for row in tokenizer(text.splitlines()).input_ids]
        return [answer(torch.from_numpy(ids), torch.from_numpy(mask)) for ids, mask in batches(rows)]

    return torch.inference_mode()(write if args.tokens else read)


def with_onnxruntime_webgpu(args: argparse.Namespace, tokenizer: Any) -> Task:
    session = webgpu_session(f"{args.converted}/model.onnx")

    def generate(text: str, tokens: int) -> object:
        ids, done = tokenizer(text).input_ids, 0
        past = [given for given in session.get_inputs() if given.name.startswith("past")]
        state = {given.name: np.zeros((1, given.shape[1], 0, given.shape[3]), np.float32) for given in past}
        for _ in range(tokens):
            state["input_ids"], state["position_ids"] = np.array([ids[done:]]), np.arange(done, len(ids))[None]
            state["attention_mask"], done = np.ones((1, len(ids)), np.int64), len(ids)
            state.update(call(session, state))
            logits: Any = state["logits"]
            ids.append(int(logits.numpy()[0, -1].argmax()))
        return tokenizer.decode(ids)

    def embed(text: str, _: int) -> object:
        def pooled(ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
            states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            return (states * mask[..., None]).sum(1)

        return [pooled(ids, mask) for ids, mask in batches(tokenizer(text.splitlines()).input_ids)]

    return {"generate": generate, "embed": embed}[args.command]


def main() -> None:
    engines = {"transformers": with_transformers, "onnxruntime-webgpu": with_onnxruntime_webgpu}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=engines)
    parser.add_argument("command", choices=["generate", "chat", "summarize", "fill-mask", "embed", "score"])
    parser.add_argument("--model", required=True)
    parser.add_argument("--converted", help="the peer's own copy of the model (see setup.sh)")
    parser.add_argument("--tokens", type=int, default=0)
    args = parser.parse_args()

    task, text = engines[args.engine](args, tf.AutoTokenizer.from_pretrained(args.model)), sys.stdin.read()
    task("The dog [MASK] at the cat.", 2)
    start = time.perf_counter()
    task(text, args.tokens)
    report(time.perf_counter() - start, args.tokens)


if __name__ == "__main__":
    main()
