"""ctest must not count a C++ test that cannot run as passed."""

import os
import shutil
import subprocess

import pytest


def test_ctest_reports_a_skipped_test_as_skipped(tilesweep_bin, tmp_path):
    tests = tilesweep_bin.parent / "tests"
    if not (shutil.which("ctest") and (tests / "test_kernels").exists()):
        pytest.skip("the C++ tests are not built here")
    # From a folder of its own, ctest leaves the log of the real run alone.
    (tmp_path / "CTestTestfile.cmake").write_text(f'subdirs("{tests}")')
    result = subprocess.run(
        ["ctest", "--tests-regex", "a sample of Hopper configs|the tile order visits"],
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        check=True,
    )
    lines = [line for line in result.stdout.splitlines() if line.endswith(" sec") and "kernels/" in line]
    assert {("Hopper" in line, "Skipped" in line, "Passed" in line) for line in lines} == {
        (True, True, False),
        (False, False, True),
    }
