"""`db` and `report`, mostly on copies of a real database of format version 1."""

import csv
import io
import json
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from toy_kernel import query, toy_options

ROWS = "SELECT * FROM results ORDER BY m, n, k, config"
READERS = [
    ["db", "summary"],
    ["db", "best", "--shape", "4x8x16"],
    ["db", "export"],
    ["report", "--out", "r.html"],
]


@pytest.fixture
def database(repository, tmp_path):
    """The toy kernel's four variants, tuned on 4x8x16, 64x8x16 and 4x8x13."""
    return shutil.copy(repository / "tests/store/version-1.db", tmp_path / "a.db")


def rerun(database, slowdown):
    """A copy, as if it had been tuned later under a new driver."""
    copy = shutil.copy(database, database.with_name("new.db"))
    query(copy, "UPDATE provenances SET driver = 'new', used_at = used_at + 1e9")
    query(copy, "UPDATE searches SET used_at = used_at + 1e9")
    query(copy, "UPDATE verdicts SET winner_us = winner_us * ?", slowdown)
    return copy


def test_version_1_is_still_read(tilesweep, database):
    [run] = json.loads(tilesweep("db", "summary", "--db", database, "--json", status=0).stdout)["runs"]
    assert (run["family"], run["problems"], run["measurements"], run["failed"]) == ("GEMM-TOY", 3, 12, 8)
    rows = query(database, "SELECT config, status, time_us > 0 FROM results WHERE m = 64 ORDER BY config")
    assert [json.loads(config)["VARIANT"] for config, *_ in rows] == [0, 1, 2, 3]
    assert [row[1:] for row in rows] == [("ok", 1), ("ok", 1), ("wrong", None), ("compile_error", None)]


def test_best_lists_the_winner_first_and_no_failures(tilesweep, database):
    best = ["db", "best", "--db", database, "--shape"]
    [problem] = json.loads(tilesweep(*best, "64x8x16", "--family", "gemm-toy", "--json", status=0).stdout)[
        "problems"
    ]
    assert [config["winner"] for config in problem["configs"]] == [True, False]
    assert tilesweep(*best, "64x8x16", "--top", 1, status=0).stdout.count("VARIANT=") == 1
    tilesweep(*best, "4x8x13", status=1)
    tilesweep(*best, "5x5x5", status=1)
    tilesweep(*best, "5x5", status=2)
    assert "GEMM-TOY" in tilesweep(*best, "4x8x16", "--family", "other", status=2).stderr


def test_csv_matches_the_view_and_holds_no_formula(tilesweep, database):
    query(database, """UPDATE devices SET name = '=cmd|"x",y'""")
    rows = list(csv.DictReader(io.StringIO(tilesweep("db", "export", "--db", database, status=0).stdout)))
    assert list(rows[0]) == [
        name for (name,) in query(database, "SELECT name FROM pragma_table_info('results')")
    ]
    assert {row["device"] for row in rows} == {"""'=cmd|"x",y"""}
    exported = {(int(r["m"]), int(r["k"]), r["config"], float(r["time_us"] or 0), r["log"]) for r in rows}
    assert exported == set(query(database, "SELECT m, k, config, coalesce(time_us, 0), log FROM results"))


def test_t4_gives_validity_and_milliseconds(tilesweep, database):
    output = tilesweep("db", "export", "--db", database, "--format", "t4", "--shape", "64x8x16", status=0)
    results = sorted(
        json.loads(output.stdout)["results"], key=lambda result: result["configuration"]["VARIANT"]
    )
    assert [result["invalidity"] for result in results] == ["correct", "correct", "correctness", "compile"]
    assert [result["correctness"] for result in results] == [1, 1, 0, 0]
    [(time_us,)] = query(database, "SELECT time_us FROM results WHERE m = 64 ORDER BY config LIMIT 1")
    assert results[0]["measurements"] == [{"name": "time", "value": time_us / 1000, "unit": "ms"}]


@pytest.mark.parametrize(
    ("slowdown", "status", "change"), [(1.02, 0, "level"), (1.2, 1, "slower"), (0.8, 0, "faster")]
)
def test_compare_after_an_upgrade(tilesweep, database, slowdown, status, change):
    query(database, "UPDATE verdicts SET winner_spread = 0.01")
    new = rerun(database, slowdown)
    tilesweep("db", "compare", "--db", new, status=2)
    across = tilesweep("db", "compare", "--db", new, "--baseline", database, "--json", status=status).stdout
    assert [row["change"] for row in json.loads(across)["problems"] if row["k"] == 16] == [change] * 2
    tilesweep("db", "merge", "--db", new, database, status=0)
    assert tilesweep("db", "compare", "--db", new, "--json", status=status).stdout == across
    assert "0 slower" in tilesweep("db", "compare", "--db", new, "--tolerance", 25, status=0).stdout


def test_compare_two_devices(tilesweep, database):
    query(database, "UPDATE verdicts SET winner_spread = 0.01")
    other = rerun(database, 2)
    query(other, "UPDATE devices SET name = 'Slowpoke'")
    tilesweep("db", "merge", "--db", database, other, status=0)
    [(first,)] = query(database, "SELECT model FROM devices WHERE name != 'Slowpoke'")
    compare = ["db", "compare", "--db", database]
    assert "--device" in tilesweep(*compare, status=2).stderr
    assert (
        "+100.0%" in tilesweep(*compare, "--device", "slowpoke", "--baseline-device", first, status=1).stdout
    )
    tilesweep(*compare, "--device", first, "--baseline-device", "slowpoke", status=0)


def test_only_prune_deletes_stale_results(tilesweep, database):
    tilesweep("db", "merge", "--db", database, rerun(database, 1), status=0)
    current = query(database, ROWS)
    assert "3" in tilesweep("db", "prune", "--db", database, "--dry-run", status=0).stdout
    assert query(database, "SELECT count(*) FROM measurements") == [(24,)]
    tilesweep("db", "prune", "--db", database, status=0)
    assert query(database, "SELECT count(*) FROM measurements") == [(12,)]
    assert query(database, ROWS) == current


@pytest.mark.parametrize("command", READERS)
def test_readers_neither_change_nor_create_a_database(tilesweep, database, tmp_path, command):
    before = database.read_bytes()
    tilesweep(*command, "--db", database, status=0)
    assert "missing.db" in tilesweep(*command, "--db", "missing.db", status=2).stderr
    assert database.read_bytes() == before
    assert [path.name for path in tmp_path.glob("*.db*")] == ["a.db"]


def test_a_bad_source_or_a_full_disk_leaves_the_target_as_it_was(tilesweep, database, tmp_path):
    before = database.read_bytes()
    large = rerun(database, 1)
    query(large, "UPDATE measurements SET log = hex(randomblob(8000))")
    (tmp_path / "notes.txt").write_text("not a database")
    for target in (database, "fresh.db"):
        assert "notes.txt" in tilesweep("db", "merge", "--db", target, large, "notes.txt", status=2).stderr

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 8192,) * 2)

    assert (
        "full"
        in tilesweep("db", "merge", "--db", database, large, preexec_fn=limit_file_size, status=1).stderr
    )
    tilesweep("report", "--db", database, "--out", database, status=2)
    assert database.read_bytes() == before
    assert sorted(path.name for path in tmp_path.glob("*.db*")) == ["a.db", "new.db"]


def test_eight_tunes_share_one_file(tilesweep, tmp_path):
    options = ["tune", *toy_options(tmp_path), "--timeout", "60s", "--shape", "2x2x2"]
    tilesweep(*options, "--db", "warm-the-cache.db", status=0)
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: tilesweep(*options, "--db", "a.db", "--shape", f"4x{n}x16", status=0), range(1, 9)
            )
        )
    assert query(tmp_path / "a.db", "SELECT count(*) FROM results WHERE status = 'ok'") == [(18,)]
    assert query(tmp_path / "a.db", "SELECT count(*) FROM standing_verdicts") == [(9,)]


def test_the_report_draws_in_a_browser_and_logs_stay_text(tilesweep, database, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    query(database, "UPDATE devices SET name = '<i>odd</i>'")
    query(database, "UPDATE verdicts SET vendor = 'Peer', vendor_us = winner_us / 2")
    tilesweep("report", "--db", database, "--out", "r.html", status=0)
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command = [
        browser,
        *options,
        f"--user-data-dir={tmp_path}/profile",
        "--dump-dom",
        (tmp_path / "r.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    drawn = page[page.index("<main>") : page.index("</main>")]
    for text in (
        "&lt;i&gt;odd",
        "&lt;img src=x",
        "Speed-up over Peer",
        "2 slower",
        "0.50",
        "<polyline",
        "VARIANT",
    ):
        assert text in drawn
    for text in ("<i>", "<img", "NaN", "undefined"):
        assert text not in drawn
