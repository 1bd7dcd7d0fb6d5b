"""Tunes what a model calls, through the command line, and starts using the tables."""

import collections
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from . import _library
from ._paths import program_path
from ._submit import GEMM, MOE, QUANTIZE, STEP, Call
from .four_bit.standard import GROUP_SIZES
from .planning import calls_of, warm_up
from .tables import reload_tables

_DTYPE_NAMES = {_library.BF16: "bf16", _library.FP16: "fp16", _library.FP32: "fp32"}
_ACTIVATION_NAMES = {code: name for name, code in _library.ACTIVATIONS.items()}
_GEMM_FAMILIES = {
    _library.UNSCALED: "GEMM-A16W16",
    _library.ROW_SCALED: "GEMM-A8W8",
    _library.BLOCK_SCALED: "GEMM-A8W8_BLOCKSCALE",
    _library.INT4: "GEMM-A16W4",
    _library.MXFP4: "GEMM-A16WFP4",
    _library.NVFP4: "GEMM-A16WNVFP4",
}


class _Layer(NamedTuple):
    """A problem with its largest M, under the names of a shape file's columns."""

    M: int
    family: str
    dtype: str
    N: int
    K: int
    groups: int
    bias: bool


def _family(scaling: int, group_size: int, zero_points: int, activation: int, top_k: int = 0) -> str:
    """A product's family, and the fields that have no column."""
    words = [_GEMM_FAMILIES[scaling]]
    if scaling == _library.INT4:
        words.append(f"group_size={group_size if group_size in GROUP_SIZES['int4'] else 'K'}")
        words.append(f"zero_points={'true' if zero_points else 'false'}")
    if activation:
        words.append(f"activation={_ACTIVATION_NAMES[activation]}")
    return " ".join(words + [f"top_k={top_k}"] * bool(top_k))


def _gemm_layers(fields: tuple[int, ...]) -> Iterator[_Layer]:
    _, _, dtype, scaling, groups, m, n, k, *rest = fields
    family = ("GROUPED_" if groups else "") + _family(scaling, *rest[-4:-1])
    bias = rest[6]  # After three pointers and three strides.
    yield _Layer(m, family, _DTYPE_NAMES[dtype], n, k, groups or 1, bias != 0)


def _quantize_layers(fields: tuple[int, ...]) -> Iterator[_Layer]:
    _, _, dtype, _, group_size, m, k, *_ = fields
    yield _Layer(m, "QUANT_ROWWISE", _DTYPE_NAMES[dtype], group_size or 1, k, 1, False)


def _step_layers(fields: tuple[int, ...]) -> Iterator[_Layer]:
    _, _, dtype, kind, quantization, m, k, *_, residual, _, _, _, fp32_weight, activation, interleaved = (
        fields
    )
    words = {
        ("RMS_NORM", "GATED_ACTIVATION", "QUANT_STATIC")[kind]: True,
        f"quantize={list(_library.QUANTIZATIONS)[quantization]}": quantization
        and kind != _library.QUANT_STATIC,
        "residual=true": residual,
        "weight_dtype=fp32": fp32_weight,
        f"activation={_ACTIVATION_NAMES[activation]}": activation,
        "layout=interleaved": interleaved,
    }
    yield _Layer(
        m, " ".join(word for word, holds in words.items() if holds), _DTYPE_NAMES[dtype], 1, k, 1, False
    )


def _moe_layers(fields: tuple[int, ...]) -> Iterator[_Layer]:
    _, _, dtype, scaling, activation, experts, top_k, tokens, hidden, intermediate, *rest = fields
    biases, sizes, zero_points = rest[12:14], rest[16:18], rest[18:20]
    products = ((2 * intermediate, hidden, activation), (hidden, intermediate, 0))
    for index, (n, k, gate) in enumerate(products):
        family = "GROUPED_" + _family(scaling, sizes[index], zero_points[index], gate, top_k)
        yield _Layer(tokens, family, _DTYPE_NAMES[dtype], n, k, experts, biases[index] != 0)
    if scaling in (_library.ROW_SCALED, _library.BLOCK_SCALED):
        group_size = _library.SCALE_BLOCK if scaling == _library.BLOCK_SCALED else 1
        for m, k in ((tokens, hidden), (tokens * top_k, intermediate)):
            yield _Layer(m, "QUANT_ROWWISE", _DTYPE_NAMES[dtype], group_size, k, 1, False)


_LAYERS_OF = {GEMM: _gemm_layers, QUANTIZE: _quantize_layers, STEP: _step_layers, MOE: _moe_layers}


def _layers_of(calls: Iterable[Call]) -> list[_Layer]:
    layers = (each for kind, args, _ in calls for each in _LAYERS_OF[kind](kind.layout.unpack(args)))
    return list(dict.fromkeys(layers))


def _run(*arguments: object) -> None:
    command = [program_path(), *map(str, arguments)]
    if status := subprocess.run(command, stdin=subprocess.DEVNULL, check=False).returncode:
        raise _library.TilesweepError(
            f"tilesweep {arguments[0]} ended with status {status}, and wrote the reason to standard error"
        )


def _tune_layers(layers: Iterable[_Layer], max_m: int, options: list[object]) -> None:
    """Runs `tilesweep tune` on each layer, for every M up to `max_m`."""
    rows = [_Layer._fields, *layers]
    with tempfile.NamedTemporaryFile("w", prefix="tilesweep-", suffix=".csv") as shapes:
        shapes.writelines(",".join(map(str, row)) + "\n" for row in rows)
        shapes.flush()
        _run("tune", "--shapes", shapes.name, "--layers", "--max-m", max_m, *options)


def use_tables(folder: str | os.PathLike[str]) -> None:
    """Has later calls search the tables in `folder` first, and reads every table again."""
    if status := _library.api.tilesweep_use_tables(os.fsencode(folder)):
        raise _library.failure(status)
    reload_tables()


def tune(
    model: nn.Module | Iterable[Callable[[], object]],
    max_m: int = 8192,
    out: str | os.PathLike[str] = "tables",
    *,
    db: str | os.PathLike[str] | None = None,
    budget: str | float | None = None,
) -> None:
    """Tunes what a swapped model calls for 1 to `max_m` rows (tokens), and runs on the results from now on.

    The tables go to the folder `out`, and the measurements to `db`, by default tilesweep.db in `out`, so a
    second call measures only what is new. `budget` limits the time, in seconds or as text such as "10m". As
    for warm_up, `model` may be a list of sample calls.
    """
    samples = model if isinstance(model, nn.Module) else list(model)
    calls = calls_of(samples, max_m)
    if not calls:
        return
    folder = Path(out).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    database = folder / "tilesweep.db" if db is None else Path(db).absolute()
    # Like GPUs share the work, and `tune` gives each kind of GPU every problem.
    gpu = "hip" if torch.version.hip else "cuda"
    for on_cpu in {call.device < 0 for call in calls}:
        part = [call for call in calls if (call.device < 0) == on_cpu]
        devices = "cpu" if on_cpu else ",".join(sorted({f"{gpu}:{call.device}" for call in part}))
        if not on_cpu:
            torch.cuda.empty_cache()  # The workers are other processes, and need memory of their own.
        options = ["--device", devices, "--db", database, *(() if budget is None else ("--budget", budget))]
        # FP8 experts quantise a row for each of a token's experts. A budget is for one run, up to max_m.
        runs = collections.defaultdict(list)
        for layer in _layers_of(part):
            runs[layer.M if budget is None else max_m].append(layer)
        for rows, layers in runs.items():
            _tune_layers(layers, rows, options)
    _run("export-configs", "--db", database, "--out", folder)
    use_tables(folder)
    warm_up(samples, max_m)
