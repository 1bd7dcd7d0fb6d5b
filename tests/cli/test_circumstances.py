"""Signals from outside, full disks and long lists cost no config and leave nothing behind."""

import json
import signal
import subprocess
import time

import pytest
from toy_kernel import SOURCE, query, toy_options
from tuning import count_results, processes_in, wait_until

STATUSES = "SELECT status FROM results ORDER BY config"


def kernel_that_is_signalled(folder, number):
    """Variant 1 gets the signal once for each of the files `signal-I` that exist."""
    options = toy_options(folder)
    trap = "".join(f'if (VARIANT == 1 && unlink("signal-{i}") == 0) raise({int(number)});' for i in range(3))
    declarations = 'extern "C" int unlink(const char*);\nextern "C" int raise(int);\n'
    (folder / "toy.cpp").write_text(declarations + SOURCE.replace("  while (k", trap + "  while (k"))
    return ["tune", *options, "--shape", "4x8x16"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_that_is_ended_from_outside_bans_nothing(tilesweep, tmp_path, number):
    tune = kernel_that_is_signalled(tmp_path, number)
    (tmp_path / "signal-0").touch()
    tilesweep(*tune, "--db", "once.db", status=0)
    assert not (tmp_path / "signal-0").exists()
    assert query(tmp_path / "once.db", STATUSES) == [("ok",), ("ok",)]

    for i in range(3):
        (tmp_path / f"signal-{i}").touch()
    assert "tries them again" in tilesweep(*tune, status=0).stderr
    assert query(tmp_path / "tilesweep.db", STATUSES) == [("ok",), ("launch_error",)]
    tilesweep(*tune, status=0)
    assert query(tmp_path / "tilesweep.db", STATUSES) == [("ok",), ("ok",)]


def test_what_a_full_disk_failed_is_tried_again_and_a_bad_source_is_not(tilesweep, tmp_path):
    compiler = tmp_path / "compiler.sh"
    compiler.write_text(
        '#!/bin/sh\nsource=$(cat)\ncase "$source" in *"define VARIANT "[13]*) '
        "echo >>compiled; [ ! -e full ] || "
        '{ echo "ld: final link failed: No space left on device" >&2; exit 1; };; esac\n'
        'printf "%s\\n" "$source" | c++ "$@"\n'
    )
    compiler.chmod(0o755)
    tune = ["tune", *toy_options(tmp_path, (0, 1, 3)), "--nk", "8x16", "--bounds", "4"]
    (tmp_path / "toy.cpp").write_text(SOURCE + "int not_in_the_cache;")
    at_the_tops = "SELECT status FROM results WHERE m IN (4, 8) ORDER BY m, config"
    (tmp_path / "full").touch()
    tilesweep(*tune, env={"CXX": str(compiler)}, status=0)
    assert (
        query(tmp_path / "tilesweep.db", at_the_tops) == [("ok",), ("compile_error",), ("compile_error",)] * 2
    )
    (tmp_path / "full").unlink()
    tilesweep(*tune, env={"CXX": str(compiler)}, status=0)
    assert query(tmp_path / "tilesweep.db", at_the_tops) == [("ok",), ("ok",), ("compile_error",)] * 2
    (tmp_path / "compiled").unlink()
    assert "2 reused" in tilesweep(*tune, env={"CXX": str(compiler)}, status=0).stderr
    assert not (tmp_path / "compiled").exists()


def test_what_a_killed_run_left_is_gone_after_the_next(tilesweep, tilesweep_bin, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("TOY_GATE", "never")
    tune = ["tune", *toy_options(tmp_path), "--shape", "4x8x16"]
    with subprocess.Popen(
        [tilesweep_bin, *tune, "--shape", "4x8x17", "--timeout", "1m"], cwd=tmp_path
    ) as run:
        wait_until(lambda: count_results(tmp_path / "tilesweep.db") > 0)
        run.kill()
    wait_until(lambda: not processes_in(tmp_path), 10)
    assert list(temporary.iterdir())

    tilesweep("db", "summary", status=0)
    assert [path.name for path in tmp_path.glob("tilesweep.db*")] == ["tilesweep.db"]
    assert query(tmp_path / "tilesweep.db", "PRAGMA journal_mode") == [("delete",)]
    tilesweep(*tune, status=0)
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize("ended_by", ["budget", "signal"])
def test_a_long_list_delays_neither_the_budget_nor_a_signal(tilesweep, tilesweep_bin, tmp_path, ended_by):
    shapes = [f"{1 + i % 50},{1 + i // 50 % 50},{18 + i // 2500}" for i in range(200_000)]
    (tmp_path / "shapes.csv").write_text("\n".join(["M,N,K", *shapes]))
    options = ["tune", *toy_options(tmp_path)]
    tilesweep(*options, "--shape", shapes[-1].replace(",", "x"), status=0)
    command = [tilesweep_bin, *options, "--shapes", "shapes.csv", "--json"]
    start = time.monotonic()
    budget = ["--budget", "2s"] if ended_by == "budget" else []
    with subprocess.Popen([*command, *budget], cwd=tmp_path, stdout=subprocess.PIPE) as run:
        if ended_by == "signal":
            wait_until(lambda: count_results(tmp_path / "tilesweep.db") > 2)
            run.terminate()
        output = run.communicate()[0]
    assert time.monotonic() - start < 12
    report = json.loads(output)
    assert len({(problem["m"], problem["n"], problem["k"]) for problem in report["problems"]}) == len(shapes)
    assert report["summary"]["reused"] == 1
    assert report["summary"]["unfinished"] + report["summary"]["tuned"] == len(shapes) - 1
