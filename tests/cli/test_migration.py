"""A database that release 0.1.0 wrote, with every kind of problem that it knew."""

import json
import shutil

import pytest
from toy_kernel import query, toy_options

OLD_COLUMNS = (
    "device, family, m, n, k, config, status, time_us, dtype, bias, groups, model, method, spread, samples, "
    "log, driver, compiler, kernel_hash"
)
KEYS = {
    ("GEMM-A16W16", 1, "N=8 K=16 dtype=bf16"),
    ("GEMM-A16W16", 1, "N=8 K=16 dtype=bf16 bias=true"),
    ("GEMM-A8W8", 1, "N=8 K=16 dtype=fp16 bias=true"),
    ("GEMM-TOY", 4, "N=8 K=16 dtype=fp32"),
    ("GEMM-TOY", 64, "N=8 K=16 dtype=fp32"),
    ("GROUPED_GEMM-A16W16", 1, "N=8 K=16 dtype=bf16 groups=1"),
    ("GROUPED_GEMM-A16W16", 1, "N=8 K=16 dtype=bf16 groups=4"),
    ("GROUPED_GEMM-A8W8_BLOCKSCALE", 1, "N=8 K=16 dtype=bf16 groups=8"),
    ("QUANT_ROWWISE", 4, "K=256 dtype=bf16"),
    ("QUANT_ROWWISE", 4, "K=256 dtype=bf16 group_size=128"),
    ("QUANT_ROWWISE", 4, "K=256 dtype=fp32"),
}


@pytest.fixture
def old(repository, tmp_path):
    return shutil.copy(repository / "tests/store/version-1-families.db", tmp_path / "old.db")


def as_if_tuned_here(tilesweep, database):
    devices = json.loads(tilesweep("devices", "--json", status=0).stdout)["devices"]
    [cpu] = [device for device in devices if device["id"] == "cpu"]
    model = f"cpu-{cpu['sm_count']}core-{cpu['name']}"
    query(
        database, "UPDATE devices SET (model, name, sm_count) = (?,?,?)", model, cpu["name"], cpu["sm_count"]
    )
    query(database, "UPDATE provenances SET (model, compiler) = (?,?)", model, cpu["compiler"])


def rows_of(database):
    return sorted(query(database, f"SELECT {OLD_COLUMNS} FROM results"))


def test_every_row_survives_and_gains_its_key(tilesweep, old):
    tables = ("devices", "provenances", "configs", "measurements", "verdicts")
    before = rows_of(old), [query(old, f"SELECT * FROM {table}") for table in tables]
    query(old, "CREATE VIEW mine AS SELECT n FROM results")
    tilesweep("db", "prune", "--db", old, status=0)

    assert query(old, "PRAGMA user_version") == [(2,)]
    assert (rows_of(old), [query(old, f"SELECT * FROM {table}") for table in tables]) == before
    columns = [name for (name,) in query(old, "SELECT name FROM pragma_table_info('results')")]
    assert columns == [*OLD_COLUMNS.split(", "), "key"]
    assert set(query(old, "SELECT family, m, key FROM results")) == KEYS
    assert set(query(old, "SELECT n FROM mine")) == {(1,), (8,), (128,)}


def test_readers_show_the_old_spellings_and_leave_the_file_alone(tilesweep, old):
    before = old.read_bytes()
    problems = json.loads(tilesweep("db", "best", "--db", old, "--json", status=0).stdout)["problems"]
    members = ("family", "m", "n", "k", "dtype", "groups", "bias")
    listed = {tuple(problem[member] for member in members) for problem in problems}
    assert listed == set(query(old, f"SELECT {', '.join(members)} FROM results"))
    assert not any("fields" in problem for problem in problems)
    assert "4x128x256" in tilesweep("db", "best", "--db", old, "--shape", "4x128x256", status=0).stdout
    for command in (["db", "summary"], ["db", "export"], ["report", "--out", "r.html"]):
        tilesweep(*command, "--db", old, status=0)
    assert old.read_bytes() == before


@pytest.mark.parametrize(
    "options",
    [
        "--shape 1x8x16 --bias",
        "--family GROUPED_GEMM-A16W16 --shape 1x8x16 --groups 1",
        "--family GROUPED_GEMM-A8W8_BLOCKSCALE --shape 1x8x16",
        "--family QUANT_ROWWISE --shape 4x256 --shape 4x128x256",
    ],
)
def test_a_migrated_key_is_the_one_that_tune_makes(tilesweep, old, options):
    as_if_tuned_here(tilesweep, old)
    run = tilesweep("tune", "--device", "cpu", "--db", old, "--json", *options.split(), status=0)
    assert {problem["was_stale"] for problem in json.loads(run.stdout)["problems"]} == {True}
    assert set(query(old, "SELECT family, m, key FROM search_details")) == KEYS


def test_a_manifests_results_are_reused_and_exported(tilesweep, old, tmp_path):
    as_if_tuned_here(tilesweep, old)
    best = tilesweep("db", "best", "--db", old, "--shape", "64x8x16", "--json", status=0)
    winner = json.loads(best.stdout)["problems"][0]["configs"][0]["config"]
    tilesweep("export-configs", "--db", old, "--out", "tables", status=0)
    shape = ["--family", "GEMM-TOY", "--m", 64, "--n", 8, "--k", 16]
    found = json.loads(tilesweep("lookup", "--configs", "tables", "--arch", "cpu", *shape, "--json").stdout)
    assert (found["file"], found["config"]) == ("gemm/cpu-GEMM-TOY-N=8-K=16.json", winner)

    shapes = ["--shape", "4x8x16", "--shape", "64x8x16"]
    run = tilesweep("tune", *toy_options(tmp_path), "--db", old, *shapes, "--json", status=0)
    summary = json.loads(run.stdout)["summary"]
    assert (summary["reused"], summary["tuned"], summary["compiled"]) == (2, 0, 0)


def test_old_and_new_merge_in_either_order(tilesweep, old, tmp_path):
    as_if_tuned_here(tilesweep, old)
    tilesweep("tune", *toy_options(tmp_path), "--db", "new.db", "--shape=4x8x16", "--shape=5x8x16", status=0)
    shutil.copy(old, tmp_path / "into-old.db")
    tilesweep("db", "merge", "--db", "into-old.db", "new.db", status=0)
    tilesweep("db", "merge", "--db", "new.db", old, old, status=0)

    assert rows_of(tmp_path / "into-old.db") == rows_of(tmp_path / "new.db")
    searches = query(tmp_path / "new.db", "SELECT family, m, key FROM search_details")
    assert sorted(searches) == sorted({*KEYS, ("GEMM-TOY", 5, "N=8 K=16 dtype=fp32")})


def test_migrating_does_not_hide_a_damaged_shape(tilesweep, old):
    good = old.read_bytes()
    old.write_bytes(good.replace(b"fp16", b"bf16", 1))
    damaged = old.read_bytes()
    assert "old.db is damaged" in tilesweep("db", "merge", "--db", "all.db", old, status=2).stderr
    assert "old.db is damaged" in tilesweep("db", "prune", "--db", old, status=2).stderr
    assert old.read_bytes() == damaged
