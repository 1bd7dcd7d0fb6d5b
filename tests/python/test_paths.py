"""What works without PyTorch."""

import os
import subprocess
import sys

from tilesweep import _paths


def test_the_cuda_wheels_are_offered_once_after_the_users_folder(tmp_path, monkeypatch):
    wheels = [tmp_path / "nvidia" / name / "lib" for name in ("cu13", "cuda_nvrtc", "cublas")]
    for folder in wheels:
        folder.mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "other"), str(tmp_path)])
    monkeypatch.setenv("TILESWEEP_CUDA_LIBRARY_DIR", "/mine")
    for _ in range(2):
        _paths.offer_cuda_wheels()
        assert os.environ["TILESWEEP_CUDA_LIBRARY_DIR"].split(":") == ["/mine", *map(str, wheels)]


def run_python(code, **variables):
    environment = os.environ | {"PYTHONPATH": str(_paths.PACKAGE.parent)} | variables
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False
    )


def test_the_command_line_does_not_load_pytorch(tilesweep):
    result = run_python(
        "import sys, tilesweep.__main__; print(tilesweep.__version__, 'torch' in sys.modules)"
    )
    version, loaded = result.stdout.split()
    assert version in tilesweep("--version", status=0).stdout and loaded == "False"


def test_a_missing_library_says_what_to_do():
    result = run_python("import tilesweep; tilesweep.__version__", TILESWEEP_LIBRARY="/absent.so")
    assert "ImportError: /absent.so" in result.stderr and "set TILESWEEP_LIBRARY" in result.stderr
