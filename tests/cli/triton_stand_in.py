"""A Triton kernel that is really compiled, for sm90, under a driver that runs it with PyTorch on the CPU.

Each compile adds a line to the file that COMPILES names: the process's role, and the kernel's constants.
"""

import os
from pathlib import Path
from types import SimpleNamespace

import tilesweep
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def twice(x):
    return 2 * x


@triton.jit
def scale(x, y, count, BLOCK: tl.constexpr, TYPE: tl.constexpr, APPLY: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + places, APPLY(tl.load(x + places, places < count).to(TYPE)), places < count)


def launcher(source, metadata):
    def launch(*arguments):
        x, y = (argument for argument in arguments if isinstance(argument, torch.Tensor))
        torch.mul(x, 2, out=y)

    return launch


def current_device():
    assert os.nice(0) == NICENESS, "a compile worker asked for a device"
    return 0


def note(*, src, cache_hit, **_):
    if not cache_hit:
        with Path(os.environ["COMPILES"]).open("a") as log:
            print("measurer" if os.nice(0) == NICENESS else "compiler", src.constants, file=log)


NICENESS = os.nice(0)
triton.knobs.compilation.listener = note
triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=current_device,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        launcher_cls=launcher,
        utils=SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 232448},
            load_binary=lambda *_: (1, 1, 32, 0, 128),
        ),
    )
)


def run(config, x):
    middle, y = torch.empty_like(x), torch.empty_like(x)
    scale[(1,)](x, middle, len(x), TYPE=tl.float32, APPLY=twice, **config)
    scale[(1,)](middle + 1, y, len(x), TYPE=tl.bfloat16, APPLY=twice, **config)
    return y


tunable = tilesweep.Tunable(
    family="SCALE",
    # 48 is no power of two, and 8 warps are more than the driver allows.
    params={"BLOCK": [48, 64], "num_warps": [4, 8]},
    inputs=lambda problem, device: (torch.randn(problem.m),),
    run=run,
    reference=lambda x: 4 * x + 2,
)
