"""Fixtures for the tests that run the built program, which TILESWEEP_BIN names."""

import json
import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parent.parent
Run = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture(scope="session")
def repository() -> Path:
    return ROOT


@pytest.fixture(scope="session")
def tilesweep_bin() -> Path:
    return Path(os.environ.get("TILESWEEP_BIN", ROOT / "build/tilesweep")).resolve()


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory: pytest.TempPathFactory) -> None:
    """Keeps the user's cache and tables out of the tests, which share one compile cache."""
    os.environ["TILESWEEP_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    for name in ("TILESWEEP_CONFIG_DIR", "TILESWEEP_MISS_LOG"):
        os.environ.pop(name, None)


@pytest.fixture
def tilesweep(tilesweep_bin: Path, tmp_path: Path) -> Run:
    """Runs the program in the test's own folder: `tilesweep("devices", "--json", status=0)`.

    `status`, if given, is asserted. `env` adds variables. Other keywords go to `subprocess.run`.
    """

    def run(
        *arguments: object, status: int | None = None, env: dict[str, str] | None = None, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            [tilesweep_bin, *map(str, arguments)],
            env=os.environ | (env or {}),
            check=False,
            **{"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 300} | options,
        )
        assert status in (None, result.returncode), result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def test_data() -> Path:
    """The folder of outside data that TILESWEEP_TEST_DATA names."""
    if not (folder := os.environ.get("TILESWEEP_TEST_DATA")):
        pytest.skip("TILESWEEP_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def gpu(tilesweep_bin: Path) -> dict[str, Any]:
    """The first GPU that `tilesweep devices` lists. Tests marked `gpu` are skipped without one."""
    listing = json.loads(subprocess.check_output([tilesweep_bin, "devices", "--json"]))
    gpus: list[dict[str, Any]] = [device for device in listing["devices"] if device["id"] != "cpu"]
    if not gpus:
        pytest.skip("there is no GPU")
    return gpus[0]


@pytest.fixture(autouse=True)
def gpu_if_marked(request: pytest.FixtureRequest) -> None:
    if request.node.get_closest_marker("gpu"):
        request.getfixturevalue("gpu")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")
