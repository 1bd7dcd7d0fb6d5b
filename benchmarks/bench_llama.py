#!/usr/bin/env python3
"""Times the graph-captured decode step of a Hugging Face Llama with random weights, stock against tilesweep.

Stock FP8 is torch._scaled_mm with row scales. It gets the same FP8 weights and the same one-launch activation
quantisation as ours, so the two differ only in their products, of which ours fuse Q, K and V, and gate and
up. The LM head stays in bf16 on both sides.
"""

import argparse
import copy
import functools
import json
import sys
from pathlib import Path
from typing import Any

import tilesweep
import torch
from gpu_timing import DEVICE, Work, capture, describe_machine, failures, part, relative_error, time_in_turn
from tilesweep._submit import GEMM, submit
from tilesweep.planning import calls_of
from torch import Tensor, nn
from transformers import AttentionInterface, LlamaConfig, LlamaForCausalLM

LLAMA_8B = Path(__file__).resolve().parent.parent / "examples/models/llama-3.1-8b.json"
PAIRS = {"bf16": ("stock bf16", "ours bf16"), "FP8": ("stock FP8", "ours FP8")}


class StockFp8Linear(tilesweep.Fp8Linear):
    def forward(self, input: Tensor) -> Tensor:
        q, scale = tilesweep.quantize_rowwise(input.reshape(-1, self.in_features))
        scales = scale[:, None], self.weight_scale[None]
        result = torch._scaled_mm(q, self.weight.T, *scales, bias=self.bias, out_dtype=input.dtype)
        return result.unflatten(0, input.shape[:-1])


class AbsentLinear(tilesweep.Fp8Linear):
    """Launches nothing, which shows what the rest of a step costs."""

    def forward(self, input: Tensor) -> Tensor:
        return zeros((*input.shape[:-1], self.out_features))


@functools.cache
def zeros(shape: tuple[int, ...]) -> Tensor:
    return torch.zeros(shape, dtype=torch.bfloat16, device=DEVICE)


class FixedCache:
    """Keys and values of a context whose last token is being decoded, at addresses that a graph can keep."""

    def __init__(self, config: Any, batch: int, context: int) -> None:
        shape = (config.num_hidden_layers, 2, batch, config.num_key_value_heads, context, config.head_dim)
        self.states = torch.randn(shape, dtype=torch.bfloat16, device=DEVICE)

    def update(
        self, keys: Tensor, values: Tensor, layer: int, *_: object, **__: object
    ) -> tuple[Tensor, Tensor]:
        all_keys, all_values = self.states[layer]
        all_keys[:, :, -1:], all_values[:, :, -1:] = keys, values
        return all_keys, all_values


def sharing_tensors(model: nn.Module) -> Any:
    return copy.deepcopy(model, {id(each): each for each in (*model.parameters(), *model.buffers())})


def build_models(config: Any) -> dict[str, Any]:
    # No sequence is padded. Under its own name SDPA would be given a mask during capture, and be slower on
    # both sides; under another it gets none.
    AttentionInterface.register("unmasked", AttentionInterface()["sdpa"])
    config._attn_implementation = "unmasked"
    torch.backends.cuda.enable_cudnn_sdp(False)  # It takes seconds to plan each shape.
    torch.set_default_dtype(torch.bfloat16)
    with torch.device(DEVICE):
        stock = LlamaForCausalLM(config).eval()
    torch.set_default_dtype(torch.float32)
    models = {"stock bf16": stock}
    with part("swapping in bf16"):
        models["ours bf16"] = tilesweep.swap_linears(sharing_tensors(stock))
    with part("swapping in FP8"):
        ours = tilesweep.swap_linears(sharing_tensors(stock), fp8="row")
        theirs = sharing_tensors(ours)
        for layer in theirs.modules():
            if isinstance(layer, (tilesweep.Linear, tilesweep.Fp8Linear)):
                layer.__class__ = nn.Linear if isinstance(layer, nn.Linear) else StockFp8Linear
        rest = sharing_tensors(ours)
        for layer in rest.modules():
            if isinstance(layer, tilesweep.Fp8Linear):
                layer.__class__ = AbsentLinear
        models |= {"stock FP8": theirs, "ours FP8": ours, "rest": rest}
    return models


def exact_logits(stock: nn.Module, tokens: Tensor) -> Tensor:
    """In float32, with one layer's weights widened at a time."""

    model = sharing_tensors(stock)
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.forward = lambda x, w=layer.weight: x @ w.float().T
    return model(inputs_embeds=model.model.embed_tokens(tokens).float(), use_cache=False).logits


def compare_logits(models: dict[str, Any], tokens: Tensor) -> None:
    """Rounding errors grow through random layers, so ours match if they are as near to float32 as stock's."""
    exact = exact_logits(models["stock bf16"], tokens)
    for kind, names in PAIRS.items():
        with part(f"logits in {kind}"):
            stock, ours = (models[name](tokens, use_cache=False).logits for name in names)
            stock_error, our_error = relative_error(stock, exact), relative_error(ours, exact)
            print(
                f"logits in {kind}: error against float32: stock {stock_error:.4f}, ours {our_error:.4f}; "
                f"ours against stock {relative_error(ours, stock):.4f}"
            )
            if not our_error <= 1.25 * stock_error:
                raise AssertionError("the logits do not match")


def time_decode(models: dict[str, Any], config: Any, batch: int, context: int, rounds: int) -> None:
    inputs = {
        "input_ids": torch.randint(config.vocab_size, (batch, 1), device=DEVICE),
        "position_ids": torch.full((batch, 1), context - 1, device=DEVICE),
        "past_key_values": FixedCache(config, batch, context),
    }
    logits: dict[str, Tensor] = {}
    graphs: dict[str, Work] = {}
    for name, model in models.items():

        def step(name: str = name, model: Any = model) -> None:
            logits[name] = model(**inputs).logits

        with part(f"capturing {name} at batch {batch}"):
            graphs[name] = capture(step)
    times = time_in_turn(graphs, rounds)
    for kind, (stock, ours) in PAIRS.items():
        if stock in times and ours in times:
            print(
                f"batch {batch:3} {kind:4}: stock {times[stock]:6.0f} us, ours {times[ours]:6.0f} us,",
                f"{times[stock] / times[ours]:.3f}x;",
                f"logits differ by {relative_error(logits[ours], logits[stock]):.4f};",
                untuned_layers(models[ours], batch),
                flush=True,
            )
    if "rest" in times:
        print(f"batch {batch:3} without the decoder's linear layers: {times['rest']:.0f} us")


def untuned_layers(model: nn.Module, batch: int) -> str:
    products = (call for call in calls_of(model, batch) if call.kind is GEMM)
    shapes = {call.kind.layout.unpack(call.args)[6:8]: call for call in products}
    untuned = [f"{n}x{k}" for (n, k), call in shapes.items() if not tilesweep.explain(submit, *call)["tuned"]]
    return f"untuned: {' '.join(untuned)}" if untuned else "all tuned"


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=LLAMA_8B, help="a config.json (default: Llama 3.1 8B)")
    parser.add_argument("--layers", type=int, help="decoder layers (default: the config's)")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16, 64])
    parser.add_argument("--context", type=int, default=256, help="tokens in each sequence's cache")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()

    torch.manual_seed(0)
    config = LlamaConfig(**json.loads(options.config.read_text()))
    config.num_hidden_layers = options.layers or config.num_hidden_layers
    print(f"{describe_machine()}; {config.num_hidden_layers} layers, context {options.context}", flush=True)
    models = build_models(config)
    with part("logits"):
        compare_logits(models, torch.randint(config.vocab_size, (2, 32), device=DEVICE))
    for batch in options.batches:
        with part(f"batch {batch}"):
            time_decode(models, config, batch, options.context, options.rounds)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
