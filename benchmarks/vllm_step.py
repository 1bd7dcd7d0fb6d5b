#!/usr/bin/env python3
"""Times vLLM's decode step and prefill, stock and with the plug-in, on random weights.

    benchmarks/vllm_step.py examples/models/llama-3.1-8b.json --formats bf16,fp8_row,int4
    benchmarks/vllm_step.py qwen3-30b-a3b.json:bf16:8 qwen3-8b.json:fp8_block --kernels 1

A model is CONFIG[:FORMATS[:LAYERS]]. All engines start at once, so their weights must fit the GPU together.
They then take turns. A decode step is timed on the device: `step` runs from one step's logits to the next's,
and `graph + head` leaves out sampling and any wait for the host.
"""

import argparse
import json
import multiprocessing
import re
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from vllm_timing import CONTEXT, STEPS, serve

_PROJECTIONS = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
_FP8 = {"num_bits": 8, "type": "float"}
_FP8_ROWS = {
    "targets": ["Linear"],
    "weights": _FP8 | {"strategy": "channel"},
    "input_activations": _FP8 | {"strategy": "token", "dynamic": True},
}
# Each format's quantization_config. "as_is" keeps the model's own.
FORMATS: dict[str, dict[str, Any] | None] = {
    "as_is": None,
    "bf16": None,
    "fp8_row": {"quant_method": "compressed-tensors", "format": "float-quantized"}
    | {"config_groups": {"group_0": _FP8_ROWS}, "ignore": ["lm_head", "re:.*gate$"]},
    "fp8_block": {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
    "int4": {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False}
    | {"modules_in_block_to_quantize": _PROJECTIONS},
}


def model_config(path: Path, format: str, layers: int | None) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((path / "config.json" if path.is_dir() else path).read_text())
    if format != "as_is":
        config.pop("quantization_config", None)
    text = config.get("text_config", config)
    if quantization := FORMATS[format]:
        routers = [f"model.layers.{depth}.mlp.gate" for depth in range(text["num_hidden_layers"])]
        unquantized = {"modules_to_not_convert": routers} if format == "fp8_block" else {}
        config["quantization_config"] = quantization | unquantized
    # The files of examples/models have only what tuning needs.
    config.setdefault("architectures", [config["model_type"].title().replace("_", "") + "ForCausalLM"])
    text.setdefault("max_position_embeddings", 8192)
    if layers:
        text |= {key: value[:layers] for key, value in text.items() if key.endswith("layer_types") and value}
        text["num_hidden_layers"] = layers
    return config


def kv_cache_bytes(config: dict[str, Any], tokens: int) -> int:
    text = config.get("text_config", config)
    heads = text["num_attention_heads"]
    width = (
        2 * text.get("num_key_value_heads", heads) * (text.get("head_dim") or text["hidden_size"] // heads)
    )
    if text.get("kv_lora_rank"):
        width = text["kv_lora_rank"] + text["qk_rope_head_dim"]
    return int(2 * width * text["num_hidden_layers"] * tokens)


def engine_options(folder: Path, config: dict[str, Any], args: argparse.Namespace) -> dict[str, Any]:
    request = CONTEXT + STEPS + 16  # The cache is given out in blocks.
    longest = max([request, *args.prefill]) + 16
    tokens = max(max(args.batch) * request, longest) + 256
    options: dict[str, Any] = {
        "model": str(folder),
        "load_format": "dummy",
        "skip_tokenizer_init": True,
        "dtype": "bfloat16",
        "max_model_len": longest,
        "max_num_batched_tokens": max([4096, *args.prefill]),
        "max_num_seqs": max(args.batch),
        "enable_prefix_caching": False,
        "compilation_config": {"cudagraph_capture_sizes": sorted(args.batch)},
        # Other engines share the GPU, so nothing may go by its free memory.
        "gpu_memory_utilization": 0.01,
        "kv_cache_memory_bytes": int(args.kv_gib * 2**30) or kv_cache_bytes(config, tokens),
    }
    return options | dict(args.options)


class Remote:
    """An engine's process. After a failure, which it prints, it answers None."""

    def __init__(self, log: Path, plugin: bool, options: dict[str, Any], batch: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.log, (self.pipe, theirs) = log, context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, str(log), plugin, options, batch))
        self.process.start()
        theirs.close()
        self.failed = False

    def reply(self, seconds: float) -> Any:
        try:
            result, failure = self.pipe.recv() if self.pipe.poll(max(seconds, 0)) else (None, "it timed out")
        except EOFError:
            result, failure = None, "its process ended"
        if failure:
            self.failed = True
            self.process.kill()
            tail = [line[:250] for line in self.log.read_text(errors="replace").splitlines()[-8:]]
            print(f"FAILED {self.log}:", *tail, *failure.splitlines()[-30:], sep="\n  ", flush=True)
        return result

    def ask(self, method: str, size: int) -> Any:
        if self.failed:
            return None
        self.pipe.send((method, size))
        return self.reply(60)


Pairs = dict[str, tuple[Remote, Remote]]


def plan(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Writes each model's config.json, and gives its engines' options."""
    planned = {}
    for model in args.models:
        path, formats, layers = [*model.split(":"), "", ""][:3]
        for format in (formats or args.formats).split(","):
            if format not in FORMATS:
                sys.exit(f"the format is {format!r}, but must be one of {', '.join(FORMATS)}")
            config = model_config(Path(path), format, int(layers) if layers else args.layers)
            source = Path(path).resolve()
            name = (source.parent if source.name == "config.json" else source).name.removesuffix(".json")
            name += f"-{format}-{config.get('text_config', config)['num_hidden_layers']}-layers"
            (folder := args.logs / name).mkdir(parents=True, exist_ok=True)
            (folder / "config.json").write_text(json.dumps(config, indent=1))
            planned[name] = engine_options(folder, config, args)
    return planned


def wait_for_start(pairs: Pairs, seconds: float) -> None:
    start = time.monotonic()
    for name, (stock, ours) in pairs.items():
        for engine in (stock, ours):
            engine.reply(start + seconds - time.monotonic())
        for line in re.findall("tilesweep takes.*", ours.log.read_text(errors="replace")):
            print(f"{name}: {line}")
    print(f"Started in {time.monotonic() - start:.0f} s", flush=True)


def compare(name: str, pair: tuple[Remote, Remote], method: str, size: int, rounds: int) -> None:
    times: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for turn in range(rounds):
        for side in (0, 1) if turn % 2 == 0 else (1, 0):
            for measure, ms in (pair[side].ask(method, size) or {}).items():
                times[measure][side].append(ms)
    for measure, sides in times.items():
        stock, ours = (statistics.median(each or [float("nan")]) for each in sides)
        case = f"{method} {size}"
        print(f"{name:36} {case:13} {measure:13} {stock:9.3f} {ours:9.3f} {stock / ours:6.2f}x", flush=True)


def list_kernels(pairs: Pairs, batch: int) -> None:
    for pair in pairs.values():
        for engine in pair:
            print(f"\n{engine.log.stem}, batch {batch}: us and launches in a step. Kernels may overlap.")
            for us, launches, kernel in engine.ask("kernels", batch) or []:
                print(f"{us:9.1f} {launches:6.1f}  {kernel[:110]}")


def numbers(text: str) -> list[int]:
    return [int(each) for each in text.split(",") if each]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--formats", default="bf16", help=f"any of {','.join(FORMATS)}")
    parser.add_argument("--layers", type=int, help="decoder layers to keep")
    parser.add_argument("--batch", type=numbers, default=[1, 16, 64])
    parser.add_argument("--prefill", type=numbers, default=[700, 2500, 4096], help="prompt lengths")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--kernels", type=numbers, default=[], metavar="BATCH", help="list a step's kernels")
    parser.add_argument(
        "--kv-gib", type=float, default=0, help="for models whose cache is not plain attention's"
    )
    parser.add_argument("--options", type=json.loads, default={}, help="more arguments of vllm.LLM, as JSON")
    parser.add_argument("--timeout", type=float, default=400, help="seconds for the engines to start")
    parser.add_argument("--logs", type=Path, help="a folder for the engines' logs and configs")
    args = parser.parse_args()
    args.logs = args.logs or Path(tempfile.mkdtemp(prefix="vllm-step-"))

    pairs: Pairs = {}
    try:
        for name, options in plan(args).items():
            stock, ours = (
                Remote(args.logs / f"{name}-{side}.log", side == "plugin", options, max(args.batch))
                for side in ("stock", "plugin")
            )
            pairs[name] = stock, ours
        wait_for_start(pairs, args.timeout)
        print(f"{'':64} {'stock ms':>9} {'ours ms':>9}")
        for name, pair in pairs.items():
            for method, sizes in (("decode", args.batch), ("prefill", args.prefill)):
                for size in sizes:
                    compare(name, pair, method, size, args.rounds)
        for batch in args.kernels:  # These come last, since the profiler slows later launches.
            list_kernels(pairs, batch)
    finally:
        for engine in (each for pair in pairs.values() for each in pair):
            engine.process.kill()
    return int(any(engine.failed for pair in pairs.values() for engine in pair))


if __name__ == "__main__":
    sys.exit(main())
