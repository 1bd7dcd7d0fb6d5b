"""The library in processes that fork or close their descriptors, and `lookup` beside it."""

import json
import os
import subprocess
import sys

import pytest

# `product` multiplies ones by twos over K = 64, and returns the status, D[0]'s bits and the error.
PRELUDE = """
import ctypes, json, os, struct, sys, threading, time
library = ctypes.CDLL(sys.argv[1])
library.tilesweep_last_error.restype = ctypes.c_char_p
BF16, FP16 = (0, 0x3F80, 0x4000), (1, 0x3C00, 0x4000)

def arguments(dtype, m, n, *buffers):
    layout = struct.Struct("N4i3q3P3q3P2iPPN")
    return layout.pack(layout.size, 2, dtype, 0, 0, m, n, 64, *buffers, *[0] * 11)

def product(dtype, one, two):
    a, w, d = ((ctypes.c_uint16 * size)(*[bits] * size) for size, bits in ((128, one), (512, two), (16, 0)))
    status = library.tilesweep_gemm(arguments(dtype, 2, 8, *map(ctypes.addressof, (a, w, d))), None)
    return status, d[0], library.tilesweep_last_error().decode()

def explain(m, n):
    text = ctypes.c_char_p()
    assert library.tilesweep_explain_gemm(arguments(0, m, n, 0, 0, 0), None, ctypes.byref(text)) == 0
    return json.loads(text.value)
"""


@pytest.fixture
def with_library(tilesweep_bin, tmp_path):
    """Runs a script in a process of its own."""
    folder = tilesweep_bin.parent
    library = next(path for path in (folder, folder.parent / "lib") if (path / "libtilesweep.so.1").exists())

    def run(script, **variables):
        command = [sys.executable, "-c", PRELUDE + script, library / "libtilesweep.so.1"]
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert result.returncode == 0, result.stderr
        return result

    return run


def test_closing_every_descriptor_does_not_mix_up_kernels(with_library):
    with_library("""
assert product(*BF16)[:2] == (0, 0x4300)
os.closerange(3, 256)
assert product(*FP16)[:2] == (0, 0x5800)
assert product(*BF16)[:2] == (0, 0x4300)
""")


@pytest.mark.parametrize("stage", ["-dM", "-shared"])
def test_a_fork_during_a_first_call_hangs_neither_process(with_library, tmp_path, stage):
    compiler = tmp_path / "compiler.sh"
    wait = "touch started; until [ -e forked ]; do sleep 0.02; done"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *{stage}*) {wait};; esac\nexec c++ "$@"\n')
    compiler.chmod(0o755)
    script = """
thread = threading.Thread(target=product, args=BF16)
thread.start()
while not os.path.exists("started"):
    time.sleep(0.01)
if (child := os.fork()) == 0:
    status, _, error = product(*BF16)
    open("forked", "w").close()
    while not os.path.exists("parent-done"):
        time.sleep(0.01)
    os._exit(0 if status == 5 and "forked" in error else 1)
thread.join()
open("parent-done", "w").close()
assert os.waitpid(child, 0)[1] == 0
if (child := os.fork()) == 0:
    os._exit(0 if product(*BF16)[:2] == (0, 0x4300) else 1)
assert os.waitpid(child, 0)[1] == 0
"""
    with_library(script, CXX=str(compiler), TILESWEEP_CACHE_DIR=str(tmp_path / "cache"))


def test_lookup_gives_the_librarys_answer(tilesweep, with_library, tmp_path):
    tilesweep("tune", "--device", "cpu", "--shape", "3x64x64", status=0)
    tilesweep("export-configs", "--out", "tables", status=0)
    default = tmp_path / "tables/gemm/cpu-GEMM-A16W16.json"
    table = json.loads(default.read_text())
    table["M_LEQ_1"] = table["any"] | {"BLOCK_SIZE_K": 1024}
    default.write_text(json.dumps(table))

    # A measured key, an estimated one, an edited default, and a default that is passed over.
    calls = [(3, 64), (16, 64), (1, 96), (3, 96)]
    script = f"print(json.dumps([explain(*call) for call in {calls}]))"
    launched = json.loads(with_library(script, TILESWEEP_CONFIG_DIR="tables/gemm").stdout)
    assert [bool(answer["file"]) for answer in launched] == [True, True, True, False]
    for (m, n), answer in zip(calls, launched, strict=True):
        lookup = ["lookup", "--configs", "tables", "--device", "cpu", "--m", m, "--n", n, "--k", 64]
        found = json.loads(tilesweep(*lookup, "--json", status=0).stdout)
        assert all(found[name] == answer[name] for name in ("key", "tuned", "config"))
        assert answer["file"] == (found["file"] and str(tmp_path / "tables" / found["file"]))
    text = tilesweep(*lookup, status=0).stdout
    assert "cost model" in text
    assert "cpu-GEMM-A16W16.json: a default that nobody has edited" in text


def test_a_folder_with_no_table_for_the_device_is_named_once(with_library, tmp_path):
    (tmp_path / "tables/gemm").mkdir(parents=True)
    (tmp_path / "tables/gemm/sm90-GEMM-A16W16.json").write_text("{}")
    errors = with_library("explain(2, 8), explain(3, 8)", TILESWEEP_CONFIG_DIR="tables").stderr
    assert errors.count(f"found no table for cpu in {tmp_path / 'tables'}") == 1


def test_lookup_reads_the_shipped_tables_of_a_gpu_that_is_not_here(tilesweep):
    lookup = ["lookup", "--arch", "sm90", "--m", 48, "--k", 4096, "--json", "--n"]
    assert json.loads(tilesweep(*lookup, 4096, status=0).stdout)["file"].endswith("N=4096-K=4096.json")
    assert json.loads(tilesweep(*lookup, 4104, status=0).stdout)["file"] == ""
