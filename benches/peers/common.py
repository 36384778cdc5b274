"""What the peers' scripts share."""

import json
import resource
import sys
from typing import Any

import numpy as np

Ids = list[int]


def padded(batch: list[Ids], pad: int) -> tuple[np.ndarray, np.ndarray]:
    width = max(map(len, batch))
    ids = np.array([row + [pad] * (width - len(row)) for row in batch], np.int64)
    mask = np.array([[1] * len(row) + [0] * (width - len(row)) for row in batch], np.int64)
    return ids, mask


def webgpu_session(path: str) -> Any:
    import onnxruntime as ort

    ort.set_default_logger_severity(3)
    session = ort.InferenceSession(path, providers=["WebGpuExecutionProvider"])
    if session.get_providers()[0] != "WebGpuExecutionProvider":
        sys.exit("ONNX Runtime found no WebGPU adapter (Debian 12's lavapipe is too old for it)")
    return session


def call(session: Any, values: dict) -> dict:
    """Leaves all but the logits on the device."""
    binding = session.io_binding()
    for name in (i.name for i in session.get_inputs()):
        bind = binding.bind_cpu_input if isinstance(values[name], np.ndarray) else binding.bind_ortvalue_input
        bind(name, values[name])
    names = [o.name for o in session.get_outputs()]
    for name in names:
        binding.bind_output(name, "cpu" if name == "logits" else "webgpu")
    session.run_with_iobinding(binding)
    return {n.replace("present", "past_key_values"): v for n, v in zip(names, binding.get_outputs(), strict=True)}


def report(seconds: float, tokens: int) -> None:
    """The last line of standard error, as `shadelate --stats` writes it."""
    stats = {"output_tokens": tokens, "seconds": seconds, "tokens_per_second": tokens / seconds}
    print(
        json.dumps(stats | {"peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}), file=sys.stderr
    )
