#!/usr/bin/env python3
"""Times tilesweep's 4-bit products beside their peers, at the shapes of `tilesweep bench --json` reports.

    tilesweep bench --family GEMM-A16W4 --configs tables --json > int4.json
    tilesweep bench --family GEMM-A16WFP4 --configs tables --json > mxfp4.json
    TILESWEEP_CONFIG_DIR=tables benchmarks/four_bit_peers.py int4.json mxfp4.json

INT4, in groups of 128 with no zero points, meets the best of vLLM's Marlin and Machete and of Humming, and
MXFP4 the better of Marlin and Humming. Activations are bf16. Every side gets the same weights and is checked
first, and is then timed in graphs, in turn, with cold weights and with a small kernel between launches.

The floor is an H100's: 1.5 us plus the longer of reading W at 3.1 TB/s and multiplying at 800 TFLOP/s.
"""

import functools
import importlib.util
import itertools
import sys
from collections.abc import Callable
from typing import NamedTuple

import tilesweep
import torch
from gpu_timing import describe_machine, failures, part, relative_error
from peer_timing import (
    MOST_LAUNCHES,
    compile_in_parallel,
    launches_for,
    print_bands,
    report_parser,
    report_rows,
    time_spaced,
)
from tilesweep.four_bit import nibbles
from tilesweep.four_bit.standard import Format, FourBitWeight
from torch import Tensor

FORMATS: dict[str, Format] = {"GEMM-A16W4": "int4", "GEMM-A16WFP4": "mxfp4"}
GROUPS = {"int4": 128, "mxfp4": 32}
BYTES_A_SIDE = 1 << 29
Product = Callable[[Tensor], Tensor]  # Takes x, and has weights of its own.


class Layer(NamedTuple):
    format: Format
    n: int
    k: int

    @property
    def weight_bytes(self) -> int:
        return self.n * (self.k // 2 + self.k // GROUPS[self.format] * (2 if self.format == "int4" else 1))

    def floor(self, m: int) -> float:
        return 1.5 + max(self.weight_bytes / 3.1e6, 2 * m * self.n * self.k / 800e6)

    def random_weight(self) -> FourBitWeight:
        codes = torch.randint(16, (self.n, self.k), dtype=torch.uint8, device="cuda")
        shape = (self.n, self.k // GROUPS[self.format])
        if self.format == "int4":
            return FourBitWeight("int4", codes, ((1 + torch.rand(shape, device="cuda")) / 128).bfloat16())
        return FourBitWeight("mxfp4", codes, torch.randint(118, 123, shape, dtype=torch.uint8, device="cuda"))


def ours(w: FourBitWeight) -> Product:
    packed = tilesweep.pack_4bit(w.codes, w.scales, format=w.format)
    return lambda x: tilesweep.linear(x, packed)


def marlin(w: FourBitWeight) -> Product:
    from vllm import _custom_ops as ops
    from vllm.scalar_type import scalar_types

    n, k = w.codes.shape
    empty = torch.empty(0, dtype=torch.int32, device="cuda")
    packed = ops.gptq_marlin_repack(nibbles.join(w.codes, torch.int32).T.contiguous(), empty, k, n, 4)
    # It reads each 64 scales as a transposed 8 x 8, and for MXFP4 each 4 of those as a transposed 2 x 2.
    scales = w.scales.T.reshape(-1, 8, 8).mT.reshape(-1, n).contiguous()
    kind, absent = scalar_types.uint4b8, empty
    if w.format == "mxfp4":
        scales = scales.view(-1, 2, 2).mT.reshape(-1, n).view(torch.float8_e8m0fnu)
        kind, absent = scalar_types.float4_e2m1f, None
    locks = empty.new_zeros(torch.cuda.get_device_properties().multi_processor_count)
    return lambda x: ops.marlin_gemm(
        x,
        c=None,
        b_q_weight=packed,
        b_bias=None,
        b_scales=scales,
        a_scales=None,
        global_scale=None,
        b_zeros=absent,
        g_idx=absent,
        perm=absent,
        workspace=locks,
        b_q_type=kind,
        size_m=len(x),
        size_n=n,
        size_k=k,
        use_fp32_reduce=True,  # As vLLM's layers have it.
    )


def machete(w: FourBitWeight) -> Product:
    from vllm import _custom_ops as ops
    from vllm.scalar_type import scalar_types

    kind, scales = scalar_types.uint4b8, w.scales.T.contiguous()
    packed = ops.machete_prepack_B(nibbles.join(w.codes, torch.int32).T, torch.bfloat16, kind, torch.bfloat16)
    return lambda x: ops.machete_mm(x, packed, kind, b_group_scales=scales, b_group_size=GROUPS["int4"])


def humming(w: FourBitWeight) -> Product:
    from humming.layer import HummingLayer

    n, k = w.codes.shape
    config, scales = {"dtype": "int4", "group_size": GROUPS[w.format]}, w.scales
    if w.format == "mxfp4":
        config |= {"dtype": "float4e2m1", "scale_dtype": "float8e8m0"}
        scales = scales.view(torch.float8_e8m0fnu)
    layer = HummingLayer(shape_n=n, shape_k=k, weight_config=config, torch_dtype=torch.bfloat16).cuda()
    layer.load_from_tensors({"weight": nibbles.join(w.codes, torch.int32), "weight_scale": scales})
    layer.transform()
    return layer


class Peer(NamedTuple):
    package: str
    build: Callable[[FourBitWeight], Product]
    takes: Callable[[Layer], bool]


def fits_marlin(layer: Layer) -> bool:
    tiles = any(layer.n % n == 0 and layer.k % k == 0 for n, k in ((64, 128), (128, 64)))
    return tiles and layer.k > GROUPS[layer.format]


PEERS = {
    "marlin": Peer("vllm", marlin, fits_marlin),
    "machete": Peer("vllm", machete, lambda layer: layer.format == "int4" and layer.n % 128 == 0),
    "humming": Peer("humming", humming, lambda layer: layer.n % 128 == 0),
}


def random_input(m: int, k: int) -> Tensor:
    return torch.randn(m, k, dtype=torch.bfloat16, device="cuda")


def compile_humming(layers: list[tuple[Layer, list[int]]]) -> None:
    for layer, sizes in layers:
        with part(f"compiling humming for {layer}"):
            product = humming(layer.random_weight())
            for m in sizes:
                product(random_input(m, layer.k))


def launch(copies: list[Product], x: Tensor, index: int) -> Tensor:
    return copies[index](x)


def measure(layer: Layer, sizes: list[int], peers: list[str], rounds: int) -> dict[int, dict[str, float]]:
    """For each M, each side's microseconds a launch. A side that is wrong is reported and left out."""
    w = layer.random_weight()
    count = max(1, min(MOST_LAUNCHES, BYTES_A_SIDE // layer.weight_bytes))
    builders = {"tilesweep": ours} | {name: PEERS[name].build for name in peers if PEERS[name].takes(layer)}
    copies: dict[str, list[Product]] = {}
    for name, build in builders.items():
        with part(f"{name} at {layer}"):
            copies[name] = [build(w) for _ in range(count)]
    exact, times = w.dequantize(), {}
    for m in sizes:
        x, sides = random_input(m, layer.k), {}
        expected = x[-64:].float() @ exact.T
        for name, products in copies.items():
            with part(f"{name} at M = {m} of {layer}"):
                if not (error := relative_error(products[-1](x)[-64:], expected)) < 0.01:
                    raise RuntimeError(f"its result is wrong by {error:.2g}")
                sides[name] = functools.partial(launch, products, x)
        times[m] = time_spaced(sides, launches_for(m, layer.n, layer.k, count), rounds)
    return times


@torch.no_grad()
def main() -> None:
    parser = report_parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="by default, all that are installed")
    args = parser.parse_args()
    installed = [name for name, peer in PEERS.items() if importlib.util.find_spec(peer.package)]
    peers = installed if args.peers is None else args.peers
    if absent := sorted(set(peers) - set(installed)):
        parser.error(f"not installed: {', '.join(absent)}")
    layers: dict[Layer, list[int]] = {}
    for row in report_rows(args):
        if (format := FORMATS.get(row["family"])) is None or row["k"] % GROUPS[format]:
            parser.error(f"{row['family']} with K = {row['k']} is not INT4 in groups of 128, or MXFP4")
        layers.setdefault(Layer(format, row["n"], row["k"]), []).append(row["m"])
    if "humming" in peers:
        compile_in_parallel(compile_humming, list(layers.items()))

    print(f"{describe_machine()}, against {', '.join(peers) or 'the floor alone'}")
    summary: dict[tuple[str, str], list[tuple[int, float]]] = {
        key: [] for key in itertools.product(GROUPS, ("peer", "floor"))
    }
    for layer, sizes in layers.items():
        for m, times in measure(layer, sorted(set(sizes)), peers, args.rounds).items():
            line = "  ".join(
                f"{name} {us:.2f} us" for name, us in (times | {"floor": layer.floor(m)}).items()
            )
            if (own := times.pop("tilesweep", None)) is not None:
                summary[layer.format, "floor"].append((m, own / layer.floor(m)))
                line += f"  {own / layer.floor(m):.3f} of the floor"
                if times:
                    summary[layer.format, "peer"].append((m, min(times.values()) / own))
                    line += f"  {min(times.values()) / own:.3f}x"
            print(f"{layer.format} {m}x{layer.n}x{layer.k}  {line}", flush=True)
    for name in GROUPS:
        print_bands(f"{name}, the best peer's time over ours", summary[name, "peer"])
        print_bands(f"{name}, our time over the floor", summary[name, "floor"], max)
    if failures:
        sys.exit(f"failed: {'; '.join(failures)}")


if __name__ == "__main__":
    main()
