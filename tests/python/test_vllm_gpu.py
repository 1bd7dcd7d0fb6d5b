"""Loads a checkpoint of each format in stock vLLM and with the plug-in, and compares the logits.

An engine takes a minute to start, so those of all the selected tests start at once and share the GPU.
"""

import csv
import importlib.metadata
import importlib.util
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("safetensors")

from .vllm_checkpoints import CASES, Checkpoint, error_of  # noqa: E402

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="needs vLLM")]

HERE = Path(__file__).parent
SECONDS = int(os.environ.get("TILESWEEP_TEST_VLLM_SECONDS", "400"))
ENVIRONMENT = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_HOST_IP": "127.0.0.1", "HF_HUB_OFFLINE": "1"}
ENVIRONMENT |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "VLLM_NO_USAGE_STATS": "1"}
ENVIRONMENT |= {
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_DEEP_GEMM_WARMUP": "skip",
    "VLLM_USE_DEEP_GEMM": "0",
}
ENVIRONMENT |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}


def declare_entry_point(folder):
    """Does what installing the wheel would, for a checkout."""
    if any(
        each.name == "tilesweep" for each in importlib.metadata.entry_points(group="vllm.general_plugins")
    ):
        return
    declared = re.search(r'entry-points\."(.+)"\.(\w+) = "(.+)"', (HERE / "../../pyproject.toml").read_text())
    (metadata := folder / "tilesweep-0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: tilesweep\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("[{}]\n{} = {}\n".format(*declared.groups()))


class Engine:
    def __init__(self, folder, case, plugin):
        self.stem = f"{folder / str(case)}-{'plugin' if plugin else 'stock'}"
        options = (
            {"compilation_config": {"cudagraph_capture_sizes": [1, 8]}} if plugin else {"enforce_eager": True}
        )
        options |= {"attention_backend": "TRITON_MLA"} if case.model == "deepseek_v3" else {}
        path = [str(folder), str(HERE / "../../src/python"), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables = {"TILESWEEP_VLLM": str(int(plugin)), "TILESWEEP_MISS_LOG": self.stem + ".csv"}
        variables |= {"PYTHONPATH": os.pathsep.join(path), "VLLM_CACHE_ROOT": self.stem + "-cache"}
        command = [sys.executable, "-X", "faulthandler", HERE / "vllm_engine.py", folder / str(case)]
        with open(self.stem + ".log", "w") as log:
            self.process = subprocess.Popen(
                [*command, self.stem + ".pt", json.dumps(options)],
                env=ENVIRONMENT | os.environ | variables,
                stdout=log,
                stderr=log,
            )
        self.deadline = time.monotonic() + SECONDS

    def wait(self):
        """Returns the log, or fails with the end of it."""
        try:
            status = self.process.wait(max(self.deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self.process.kill()
            status = f"still running after {SECONDS} s"
        log = Path(self.stem + ".log").read_text(errors="replace")
        if status:
            tail = "\n".join(line[:300] for line in log.splitlines()[-40:])
            pytest.fail(f"{self.stem}.log ({status}):\n{tail}", pytrace=False)
        return log

    def logits(self):
        self.wait()
        return torch.load(self.stem + ".pt")


@pytest.fixture(scope="module")
def engines(request, tmp_path_factory, gpu):
    folder, started = tmp_path_factory.mktemp("vllm"), {}
    declare_entry_point(folder)
    selected = {item.callspec.params["case"] for item in request.session.items if item.path == request.path}
    for case in selected:
        Checkpoint(case.model, case.format).save(folder / str(case))
        started[case] = Engine(folder, case, plugin=True), Engine(folder, case, plugin=False)
    yield started
    for pair in started.values():
        for engine in pair:
            engine.process.kill()
            engine.process.wait()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_plugin_takes_the_layers(engines, case):
    ours, _ = engines[case]
    lines = re.findall("tilesweep takes.*", ours.wait())
    assert len(lines) == 1
    assert case.summary in lines[0]
    # No table has layers this small, so the miss log lists what ran.
    with open(ours.stem + ".csv") as log:
        families = " ".join(row["family"] for row in csv.DictReader(log))
    assert "activation=" in families
    assert ("GROUPED_" in families) == ("MoE" in case.summary)
    assert "RMS_NORM" in families or case.model == "gemma2"


@pytest.mark.parametrize("case", CASES, ids=str)
def test_logits_match_stock_vllm(engines, case):
    ours, stock = engines[case]
    assert "tilesweep takes" not in stock.wait()
    expected = stock.logits()
    errors = {run: round(error_of(logits, expected[run]), 4) for run, logits in ours.logits().items()}
    print(case, errors)
    assert max(errors.values()) < case.tolerance, errors
