"""What the tests of `tune` share."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from enum import IntEnum
from pathlib import Path
from typing import Any


class Fault(IntEnum):
    """The variants of faulty_kernel.cu."""

    NONE = 0
    CRASH = 1
    HANG = 2
    COMPILE_ERROR = 3
    DROPS_A_TERM = 4
    SKIPS_AN_ELEMENT = 5
    WRITES_PAST_THE_END = 6
    UNREPEATABLE = 7
    OVERWRITES_ITS_INPUT = 8
    CRASHES_LATE = 9
    WRONG_AT_ODD_M = 10
    PRINTS = 11


def write_manifest(
    folder: Path, faults: Iterable[int] = (Fault.NONE,), delays: Iterable[int] = (200,), gpu: bool = False
) -> Path:
    (folder / "kernel.cu").write_text((Path(__file__).parent / "faulty_kernel.cu").read_text())
    manifest: dict[str, Any] = {
        "family": "GEMM-FAULTY",
        "op": "gemm",
        "dtype": "fp32",
        "source": "kernel.cu",
        "entry": "gemm",
        "params": {"FAULT": list(faults), "DELAY_US": list(delays)},
    }
    if gpu:
        manifest |= {"grid": ["cdiv(M * N, 128)", "1", "1"], "block": ["128", "1", "1"]}
    path = folder / "manifest.json"
    path.write_text(json.dumps(manifest))
    return path


def query(database: Path, sql: str) -> list[Any]:
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        return connection.execute(sql).fetchall()


def count_results(database: Path) -> int:
    """0 until the database has been set up."""
    try:
        return int(query(database, "SELECT count(*) FROM results")[0][0]) if database.exists() else 0
    except sqlite3.OperationalError:
        return 0


def wait_until(condition: Callable[[], object], seconds: float = 120) -> None:
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)


def processes_in(folder: Path) -> list[str]:
    """The live processes whose working directory is `folder`."""
    return [link.parent.name for link in Path("/proc").glob("[0-9]*/cwd") if _points_at(link, folder)]


def _points_at(link: Path, folder: Path) -> bool:
    try:
        return link.readlink() == folder
    except OSError:
        return False
