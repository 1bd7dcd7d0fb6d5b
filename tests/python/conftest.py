"""Points the Python package at the library that was built with the program under test."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "src/python"))
if "TILESWEEP_BIN" in os.environ:
    folder = Path(os.environ["TILESWEEP_BIN"]).resolve().parent
    for library in (folder / "libtilesweep.so", *folder.glob("../lib*/libtilesweep.so")):
        if library.exists():
            os.environ.setdefault("TILESWEEP_LIBRARY", str(library))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(autouse=True)
def seeded(request: pytest.FixtureRequest) -> None:
    if torch := sys.modules.get("torch"):
        if request.node.get_closest_marker("gpu") and not torch.cuda.is_available():
            pytest.skip("this PyTorch cannot use the GPU")
        torch.manual_seed(0)


@pytest.fixture
def restart_library(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[Callable[..., None]]:
    """`restart_library(TILESWEEP_MISS_LOG=path)` gives the package a library that has never been called."""
    from tilesweep import _library, _paths

    def restart(**variables: object) -> None:
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        copy = tmp_path / f"copy-{len(list(tmp_path.iterdir()))}.so"
        monkeypatch.setattr(_library, "api", _library.load(str(shutil.copy(_paths.library_path(), copy))))

    yield restart


@pytest.fixture
def no_grad() -> Iterator[None]:
    with sys.modules["torch"].no_grad():
        yield
