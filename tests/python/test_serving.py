"""What the library promises a server on a GPU: streams, graphs, threads and very large outputs."""

import ctypes
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from tilesweep import _library, _submit

from .cases import FAMILIES, GEMMS, assert_rounded, make_case

pytestmark = pytest.mark.gpu

SMALL_TILE = {
    "BLOCK_SIZE_M": 64,
    "BLOCK_SIZE_N": 64,
    "BLOCK_SIZE_K": 128,
    "num_stages": 4,
    "num_warps": 4,
    "SWAP_AB": False,
    "PING_PONG": False,
    "STORE_COLUMNS": 0,
    "STREAM_WEIGHTS": True,
    "K_REMAINDER": "masked",
    "NUM_KSPLIT": 1,
    "SCHEDULER": "static",
    "ctas_per_cga": [1, 1, 1],
    "PAIR_CTA": False,
}
PAIR = {"ctas_per_cga": [2, 1, 1], "PAIR_CTA": True}
# What to force, on a shape that gives it work to do.
FORCED = {
    "static pair": ({"ctas_per_cga": [2, 1, 1], "PAIR_CTA": True, "STORE_COLUMNS": 64}, (1100, 4096, 768)),
    "split-K": ({"NUM_KSPLIT": 4}, (48, 1024, 2048)),
    "dynamic": ({"SCHEDULER": "dynamic"}, (1100, 4096, 256)),
    "pair": (PAIR, (1100, 4096, 256)),
    "dynamic pair": (PAIR | {"SCHEDULER": "dynamic"}, (1100, 4096, 256)),
}
STREAM_CASES = [(family, None) for family in FAMILIES] + [
    (family, name) for name in FORCED for family in GEMMS if not ("GROUPED" in family and name == "split-K")
]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_very_first_call_may_be_captured(family, gpu, restart_library, tmp_path):
    if gpu["arch"] != "sm90":
        pytest.skip("on this GPU an untuned kernel checks itself first, which cannot be captured")
    case = make_case(family, 16, 512, 1024, "cuda")
    restart_library(TILESWEEP_CACHE_DIR=tmp_path / "empty")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="global"):
        result = case.function(*case.operands)
    case.operands[0].copy_(torch.randn(16, 1024, device="cuda"))
    graph.replay()
    case.check(case.as_tensor(result))


@pytest.mark.parametrize("family", FAMILIES)
def test_operands_may_come_from_the_kernel_just_before(family):
    """The writer is one of ours, since those let the next kernel start early."""
    case = make_case(family, 16, 1024, 2048, "cuda")
    target = case.operands[0 if family == "QUANT_ROWWISE" else 1]
    rows = target.view(-1, 2048).view(torch.bfloat16)
    sources = [torch.randn(target.shape, device="cuda").to(target.dtype) for _ in range(2)]
    for source in sources:  # Each pair of FP8 bytes must be a normal bf16 number to be copied by a product.
        pairs = source.view(torch.bfloat16)
        pairs.masked_fill_(~pairs.isfinite() | (pairs.abs() < 1e-30), 0)
    identity = torch.eye(rows.shape[1], dtype=torch.bfloat16, device="cuda")

    def write_then_read(source):
        tilesweep.linear(source.view(torch.bfloat16).view(rows.shape), identity, out=rows)
        return case.function(*case.operands)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = [write_then_read(source) for source in sources * 4]
    graph.replay()
    results = captured + [write_then_read(source) for source in sources * 4]
    for index, source in enumerate(sources):
        target.copy_(source)
        torch.cuda.synchronize()
        settled = case.run()
        assert all(torch.equal(case.as_tensor(result), settled) for result in results[index::2])


@pytest.mark.parametrize("family", GEMMS)
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_new_thread_needs_no_context(family, own_stream):
    case = make_case(family, 16, 512, 1024, "cuda")
    with _submit.recording() as calls:
        out = case.run(out=torch.zeros(16, 512, dtype=torch.bfloat16, device="cuda"))
    stream = torch.cuda.Stream().cuda_stream if own_stream else 0
    torch.cuda.synchronize()

    def call_the_c_api():
        status, context = _library.api.tilesweep_gemm(calls[0].args, stream), ctypes.c_void_p()
        ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context))
        return status and _library.failure(status), context.value

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(call_the_c_api).result() == (0, None)
    torch.cuda.synchronize()
    case.check(out)


def test_python_threads_share_the_library():
    cases = [make_case(family, 16, 512, 1024, "cuda") for family in FAMILIES]
    with ThreadPoolExecutor(len(cases)) as threads:
        for case, result in zip(cases, threads.map(lambda case: case.run(), cases), strict=True):
            case.check(result)


def test_a_second_gpu_need_not_be_current():
    if torch.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    case = make_case("GEMM-A16W16", 16, 512, 1024, "cuda:1")
    case.check(case.run())
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize("family", GEMMS)
def test_an_output_of_more_than_two_to_the_31_elements(family):
    m, n = 32769, 65536
    case = make_case(family, m, n, 16, "cuda")
    result = case.run(out=torch.full((m, n), float("nan"), dtype=torch.bfloat16, device="cuda"))
    assert not result.isnan().any()
    # The same rows in a small call, which the other tests check against PyTorch.
    operands = [each[-130:] if len(each) == m else each for each in case.operands]
    if "GROUPED" in family:
        operands[2] = torch.tensor([0, 0, 0, 130], dtype=torch.int32, device="cuda")
    assert_rounded(result[-130:], case.function(*operands))


def force(case, changes, arch, folder, restart_library):
    chosen = tilesweep.explain(case.function, *case.operands)
    if chosen["config"]["kernel"] != "hopper":
        pytest.skip("the forced configs are the Hopper kernel's")
    config = chosen["config"] | SMALL_TILE | changes
    (folder / "gemm").mkdir()
    (folder / f"gemm/{arch}-{chosen['family']}.json").write_text(json.dumps({"any": config}))
    restart_library(TILESWEEP_CONFIG_DIR=folder)
    assert tilesweep.explain(case.function, *case.operands)["config"] == config


@pytest.mark.parametrize(("family", "forced"), STREAM_CASES)
def test_four_streams_and_a_thousand_replays_agree(family, forced, gpu, tmp_path, restart_library):
    changes, shape = FORCED.get(forced, (None, (48, 1024, 2048)))
    case = make_case(family, *shape, "cuda")
    if changes:
        force(case, changes, gpu["arch"], tmp_path, restart_library)
    first = case.run()
    case.check(first)
    streams = [torch.cuda.Stream() for _ in range(4)]
    wrong = torch.zeros(len(streams), dtype=torch.bool, device="cuda")

    def step(index):
        result = case.run()
        wrong[index].logical_or_((result != first).any())
        result.fill_(float("nan"))  # The next result gets this memory, and must not inherit the answer.

    graphs = [torch.cuda.CUDAGraph() for _ in streams]
    torch.cuda.synchronize()
    # All are captured on one stream and replayed on others, as PyTorch does by default.
    with torch.cuda.stream(streams[0]):
        step(0)
        for index, graph in enumerate(graphs):
            graph.capture_begin()
            step(index)
            graph.capture_end()
    for turn in range(250):
        for index, stream in enumerate(streams):
            with torch.cuda.stream(stream):
                graphs[index].replay()
                if turn % 10 == 0:
                    step(index)
    torch.cuda.synchronize()
    assert not wrong.any()
