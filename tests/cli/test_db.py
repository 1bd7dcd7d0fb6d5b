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


def test_commands_take_tunes_default_file_and_best_lists_every_winner(tilesweep, database):
    assert "tilesweep.db" in tilesweep("db", "best", status=2).stderr
    database.rename(database.with_name("tilesweep.db"))
    rows = tilesweep("db", "best", status=0).stdout.splitlines()[1:]
    assert [("4x8x16" in row.split(), "64x8x16" in row.split()) for row in rows] == [
        (True, False),
        (False, True),
    ]
    problems = json.loads(tilesweep("db", "best", "--json", status=0).stdout)["problems"]
    assert [[config["winner"] for config in problem["configs"]] for problem in problems] == [[True]] * 2
    for command in [*READERS, ["db", "prune"]]:
        tilesweep(*command, status=0)


def test_version_1_opens_read_only_and_unchanged(tilesweep, database, tmp_path):
    before = database.read_bytes()
    database.chmod(0o444)
    for command in [*READERS, ["export-configs", "--out", "tables"], ["db", "prune", "--dry-run"]]:
        tilesweep(*command, "--db", database, status=0)
    tilesweep("db", "merge", "--db", "b.db", database, status=0)
    assert database.read_bytes() == before
    assert query(tmp_path / "b.db", "PRAGMA user_version") == [(2,)]
    assert [row[:-1] for row in query(tmp_path / "b.db", ROWS)] == query(database, ROWS)  # All but `key`.


def test_a_signal_that_version_1_took_for_a_crash_no_longer_bans(tilesweep, database, tmp_path):
    for m, signal in ((4, "15 (Terminated)"), (64, "11 (Segmentation fault)")):
        crash = "UPDATE measurements SET status = 'crash', log = ? WHERE status = 'wrong' AND search_id IN "
        query(
            database,
            crash + "(SELECT id FROM searches WHERE m = ?)",
            f"the worker was killed by signal {signal}",
            m,
        )
    tilesweep("db", "merge", "--db", "b.db", database, status=0)
    assert query(tmp_path / "b.db", "SELECT DISTINCT m FROM results WHERE status = 'crash'") == [(64,)]


@pytest.mark.parametrize("damaged", [b'{"VARIANT";1}', b'{"VARIANT":7}'])
def test_a_source_with_one_damaged_byte_is_refused(tilesweep, database, tmp_path, damaged):
    before = database.read_bytes()
    (tmp_path / "bad.db").write_bytes(before.replace(b'{"VARIANT":1}', damaged, 1))
    for target in (database, "fresh.db"):
        assert "bad.db is damaged" in tilesweep("db", "merge", "--db", target, "bad.db", status=2).stderr
    assert database.read_bytes() == before
    assert not (tmp_path / "fresh.db").exists()


def test_a_report_replaces_only_a_page(tilesweep, database, tmp_path):
    precious = {"other.db": database.read_bytes(), "db.html": database.read_bytes(), "table.json": b"{}"}
    for name, contents in precious.items():
        (tmp_path / name).write_bytes(contents)
        assert name in tilesweep("report", "--db", database, "--out", name, status=2).stderr
        assert (tmp_path / name).read_bytes() == contents
    for name in ("page.html", "page") * 2:
        tilesweep("report", "--db", database, "--out", name, status=0)


def test_csv_matches_the_view_and_holds_no_formula(tilesweep, database):
    tilesweep("db", "prune", "--db", database, status=0)  # It migrates the file.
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
    # It clicks the cell of the heading M twice, beside its button, which sorts the largest first.
    click = 'document.querySelector(".problems th").click();'
    page_file = tmp_path / "r.html"
    page_file.write_text(page_file.read_text().replace("</body>", f"<script>{click * 2}</script></body>"))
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
    assert "<tbody><tr><td>64</td>" in drawn[drawn.index('class="problems"') :]
    for text in ("<i>", "<img", "NaN", "undefined"):
        assert text not in drawn
