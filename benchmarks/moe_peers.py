#!/usr/bin/env python3
"""Times tilesweep.moe beside vLLM's fused MoE layer (its Triton kernels), with uniform routing.

    TILESWEEP_CONFIG_DIR=tables benchmarks/moe_peers.py [--vllm-configs FOLDER]

Every side is checked first, and then timed in graphs, in turn, with a small kernel between launches. Each
launch has its own routing, so the weights are cold. A ratio is the peer's time over ours.

The floor is an H100's: 3 us plus the longer of reading the chosen experts at 3.1 TB/s and multiplying at
800 TFLOP/s, or 1300 in FP8. Without a GPU the layers are shrunk and there is no peer.
"""

import argparse
import contextlib
import functools
import importlib.util
import itertools
import json
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import tilesweep
import torch
from gpu_timing import DEVICE, describe_machine, failures, part, relative_error
from peer_timing import MOST_LAUNCHES, compile_in_parallel, time_spaced
from torch import Tensor

BLOCK = 128
CHECKED_TOKENS = 16
# FP8 rounds the input of both products, and the reference does not.
TOLERANCES = {"bf16": 0.015, "fp8": 0.08, "mxfp4": 0.015}
Side = Callable[[Tensor, Tensor, Tensor], Tensor]  # Takes x, topk_ids and topk_weights.


class Layer(NamedTuple):
    model: str
    format: str
    experts: int
    top_k: int
    hidden: int
    intermediate: int

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        experts, _, hidden, intermediate = self[2:]
        return [(experts, 2 * intermediate, hidden), (experts, hidden, intermediate)]

    def floor(self, tokens: int, experts_read: float) -> float:
        weights = 3 * self.hidden * self.intermediate
        size, rate = {"bf16": (2, 800e6), "fp8": (1, 1300e6), "mxfp4": (17 / 32, 800e6)}[self.format]
        return 3 + max(experts_read * weights * size / 3.1e6, 2 * tokens * self.top_k * weights / rate)


LAYERS = [
    *(Layer("qwen3-30b-a3b", each, 128, 8, 2048, 768) for each in ("bf16", "fp8")),
    *(Layer("deepseek-v3-tp8", each, 256, 8, 7168, 256) for each in ("bf16", "fp8")),
    Layer("gpt-oss-20b", "mxfp4", 32, 4, 2880, 2880),
]


class Product(NamedTuple):
    """The random weights of all experts for one product. They keep the size of their input."""

    data: Tensor  # Weights, or codes.
    scale: Tensor | None = None
    bias: Tensor | None = None

    @staticmethod
    def random(format: str, shape: tuple[int, int, int]) -> "Product":
        experts, n, k = shape
        size = (3 / k) ** 0.5
        if format == "bf16":
            return Product(torch.empty(shape, dtype=torch.bfloat16, device=DEVICE).uniform_(-size, size))
        if format == "fp8":
            codes = torch.empty(shape, dtype=torch.bfloat16, device=DEVICE).uniform_(-448, 448)
            scale = (0.5 + torch.rand(experts, n // BLOCK, k // BLOCK, device=DEVICE)) * size / 448
            return Product(codes.to(torch.float8_e4m3fn), scale)
        return Product(
            torch.randint(16, shape, dtype=torch.uint8, device=DEVICE),
            torch.randint(118, 122, (experts, n, k // 32), dtype=torch.uint8, device=DEVICE),
            torch.randn(experts, n, device=DEVICE).bfloat16() / 4,
        )

    def exact(self, x: Tensor, expert: int) -> Tensor:
        w = self.data[expert].float()
        if self.scale is not None and self.data.dtype == torch.uint8:
            sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=DEVICE)
            scale = torch.exp2(self.scale[expert].float() - 127).repeat_interleave(32, 1)
            w = torch.cat((sizes, -sizes))[w.long()] * scale
        elif self.scale is not None:
            w = w * self.scale[expert].repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
        return x @ w.T + (0 if self.bias is None else self.bias[expert])


def exact_result(layer: Layer, products: list[Product], x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
    result = torch.zeros_like(x, dtype=torch.float32)
    for expert in ids.unique().tolist():
        gate, up = products[0].exact(x.float(), expert).chunk(2, -1)
        if layer.format == "mxfp4":
            gate = gate.clamp(max=7)
            hidden = gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)
        else:
            hidden = torch.nn.functional.silu(gate) * up
        result += products[1].exact(hidden, expert) * (weights * (ids == expert)).sum(1, keepdim=True)
    return result


def inputs(layer: Layer, tokens: int, launches: int) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Where a launch reads so few experts that they fit in L2, the next one reads others."""
    x = torch.randn(tokens, layer.hidden, dtype=torch.bfloat16, device=DEVICE)
    found: list[tuple[Tensor, Tensor, Tensor]] = []
    for _ in range(launches):
        scores = torch.rand(tokens, layer.experts, device=DEVICE)
        for _, recent, _ in found[-2:] if 3 * tokens * layer.top_k <= layer.experts else ():
            scores[:, recent.flatten()] = -1
        best, ids = scores.topk(layer.top_k)
        found.append((x, ids.int(), best.softmax(-1)))
    return found


def our_side(layer: Layer, products: list[Product]) -> Side:
    gate_up, down = products
    if layer.format != "mxfp4":
        return lambda x, ids, weights: tilesweep.moe(
            x, gate_up.data, down.data, ids, weights, gate_up.scale, down.scale
        )
    first, second = (tilesweep.pack_4bit(each.data, each.scale, format="mxfp4") for each in products)
    return lambda x, ids, weights: tilesweep.moe(
        x, first, second, ids, weights, activation="swigluoai", gate_up_bias=gate_up.bias, down_bias=down.bias
    )


def vllm_sides(layer: Layer, products: list[Product], folder: Path | None) -> dict[str, Side]:
    from vllm.model_executor.layers.fused_moe import override_config
    from vllm.model_executor.layers.fused_moe.config import fp8_w8a8_moe_quant_config
    from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts, get_config_file_name

    gate_up, down = products
    quant, dtype, block = None, None, None
    if layer.format == "fp8":
        dtype, block = "fp8_w8a8", [BLOCK, BLOCK]
        quant = fp8_w8a8_moe_quant_config(w1_scale=gate_up.scale, w2_scale=down.scale, block_shape=block)

    def side(configs: dict[int, Any], x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        nearest = min(configs, key=lambda m: abs(m - len(x)), default=0)  # As vLLM chooses from a file.
        with override_config(configs.get(nearest)):
            return fused_experts(x, gate_up.data, down.data, weights, ids, quant_config=quant)

    sides: dict[str, Side] = {"vLLM": functools.partial(side, {})}
    path = folder and folder / get_config_file_name(layer.experts, layer.intermediate, dtype, block)
    if path and path.exists():
        table = {int(m): each for m, each in json.loads(path.read_text()).items() if m.isdigit()}
        sides["vLLM tuned"] = functools.partial(side, table)
    return sides


def compile_vllm(folder: Path | None, cases: list[tuple[Layer, int]]) -> None:
    """Fills Triton's cache on disk. A failure shows again, and is reported, when the case is checked."""
    for layer, tokens in cases:
        with contextlib.suppress(Exception):
            products = [Product.random(layer.format, (1, n, k)) for _, n, k in layer.shapes]
            # Every expert is the same matrix here, which saves memory and compiles to the same program.
            products = [
                Product(*(each if each is None else each.expand(layer.experts, -1, -1) for each in product))
                for product in products
            ]
            for side in vllm_sides(layer, products, folder).values():
                side(*inputs(layer, tokens, 1)[0])


def compile_ours(sides: dict[Layer, dict[str, Side]], sizes: list[int]) -> None:
    """The first call at each size compiles, and threads do that side by side. A failure shows again later."""
    with ThreadPoolExecutor(8) as threads:
        for layer, tokens in itertools.product(sides, sizes):
            threads.submit(sides[layer]["tilesweep"], *inputs(layer, tokens, 1)[0])


def measure(layer: Layer, products: list[Product], sides: dict[str, Side], tokens: int, rounds: int) -> str:
    slowest = layer.floor(tokens, min(layer.experts, tokens * layer.top_k))
    launches = inputs(layer, tokens, max(3, min(MOST_LAUNCHES, int(2000 / slowest))))
    rows = torch.linspace(0, tokens - 1, min(tokens, CHECKED_TOKENS), device=DEVICE).long()
    exact = exact_result(layer, products, *(each[rows] for each in launches[0]))
    checked = {}
    for name, side in sides.items():
        with part(f"{name} on {layer.model} in {layer.format} at {tokens} tokens"):
            if not (error := relative_error(side(*launches[0])[rows], exact)) < TOLERANCES[layer.format]:
                raise AssertionError(f"the result is off by {error:.3f}")
            checked[name] = functools.partial(lambda side, index: side(*launches[index]), side)
    times = time_spaced(checked, len(launches), rounds)
    floor = layer.floor(tokens, sum(len(ids.unique()) for _, ids, _ in launches) / len(launches))
    words = [f"{name} {us:7.1f} us" for name, us in (times | {"floor": floor}).items()]
    if (ours := times.pop("tilesweep", None)) is not None:
        words += [
            f"{ours / floor:.2f} of the floor",
            *(f"{us / ours:.3f}x {name}" for name, us in times.items()),
        ]
        words += [] if tilesweep.explain(sides["tilesweep"], *launches[0])["tuned"] else ["untuned"]
    return "  ".join(words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    models, formats = (list(dict.fromkeys(each[index] for each in LAYERS)) for index in range(2))
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--formats", nargs="+", choices=formats, default=formats, help="fp8 has block scales")
    parser.add_argument("--tokens", nargs="+", type=int, default=[1, 16, 64, 512, 4096])
    parser.add_argument("--vllm-configs", type=Path, help="tuned files of vLLM's, which make a second peer")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    if args.vllm_configs and not args.vllm_configs.is_dir():
        parser.error(f"{args.vllm_configs} is not a folder")

    torch.manual_seed(0)
    layers = [each for each in LAYERS if each.model in args.models and each.format in args.formats]
    if DEVICE == "cpu":
        layers = [each._replace(experts=16, hidden=256, intermediate=128) for each in layers]
    has_vllm = DEVICE == "cuda" and not args.no_peers and importlib.util.find_spec("vllm") is not None
    with_peers = [each for each in layers if has_vllm and each.format != "mxfp4"]
    print(f"{describe_machine()}, against {'vLLM' if with_peers else 'the floor alone'}", flush=True)

    products, sides = {}, {}
    with ThreadPoolExecutor(1) as background:
        cases = list(itertools.product(with_peers, args.tokens))
        background.submit(compile_in_parallel, functools.partial(compile_vllm, args.vllm_configs), cases)
        for layer in layers:
            products[layer] = [Product.random(layer.format, shape) for shape in layer.shapes]
            sides[layer] = {"tilesweep": our_side(layer, products[layer])}
            if layer in with_peers:
                with part(f"setting vLLM up for {layer.model}"):
                    sides[layer] |= vllm_sides(layer, products[layer], args.vllm_configs)
                if args.vllm_configs and "vLLM tuned" not in sides[layer]:
                    print(f"{args.vllm_configs} has no file for {layer.model} in {layer.format}")
        compile_ours(sides, args.tokens)
    for layer, tokens in itertools.product(layers, args.tokens):
        with part(f"{layer.model} in {layer.format} at {tokens} tokens"):
            line = measure(layer, products[layer], sides[layer], tokens, args.rounds)
            print(f"{layer.model:15} {layer.format:5} {tokens:4} tokens  {line}", flush=True)
    if failures:
        sys.exit(f"failed: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
