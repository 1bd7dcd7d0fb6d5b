"""A layer's buckets, from `tune` through the database to a table."""

import json
import shutil

from toy_kernel import query, toy_options

BUCKETS = "SELECT low, high, adaptive FROM buckets ORDER BY low"
MEASUREMENTS = "SELECT * FROM measurements"


def tuned_sizes(tilesweep, *options):
    report = json.loads(tilesweep("tune", "--json", *options, status=0).stdout)
    return [problem["m"] for problem in report["problems"]]


def exported_meta(tilesweep, tmp_path, *options):
    shutil.rmtree(tmp_path / "tables", ignore_errors=True)
    tilesweep("export-configs", "--out", "tables", *options, status=0)
    [table] = tmp_path.glob("tables/gemm/*-N=*.json")
    return json.loads(table.read_text())["_meta"]


def test_export_knows_the_bounds_of_tune_after_a_merge_and_a_prune(tilesweep, tmp_path):
    layer = [*toy_options(tmp_path), "--nk", "8x16", "--db", "a.db"]
    tuned_sizes(tilesweep, *layer, "--bounds", "5")
    (tmp_path / "toy.cpp").write_text((tmp_path / "toy.cpp").read_text() + "int edited;")
    assert tuned_sizes(tilesweep, *layer, "--bounds", "3,20") == [3, 20, 40]
    expected = exported_meta(tilesweep, tmp_path, "--db", "a.db")
    assert (expected["bounds"], "estimated" in expected) == ([3, 20], False)

    tilesweep("db", "merge", "a.db", status=0)
    assert len(query(tmp_path / "tilesweep.db", BUCKETS)) == 5
    tilesweep("db", "prune", status=0)
    assert query(tmp_path / "tilesweep.db", BUCKETS) == [(1, 3, 0), (4, 20, 0), (21, 2**63 - 1, 0)]
    assert exported_meta(tilesweep, tmp_path) == expected
    assert "bounds" not in exported_meta(tilesweep, tmp_path, "--bounds", "standard")


def test_max_m_ends_a_layer_at_the_bucket_that_holds_it(tilesweep, tmp_path):
    assert tuned_sizes(tilesweep, *toy_options(tmp_path), "--nk", "8x16", "--max-m", "6") == [1, 4, 8]
    assert exported_meta(tilesweep, tmp_path)["estimated"] == [{"from": 9}]


def test_a_bundled_layer_is_covered_once_and_agrees_with_its_table(tilesweep, tmp_path):
    database = tmp_path / "tilesweep.db"
    layer = ["tune", "--device", "cpu", "--nk", "64x128", "--max-m", "16", "--json"]
    tilesweep(*layer, status=0)
    buckets = query(database, BUCKETS)
    assert [low for low, _, _ in buckets] == [1] + [high + 1 for _, high, _ in buckets[:-1]]
    assert {1, 4, 8, 16} <= {high for _, high, adaptive in buckets if adaptive}

    measured = query(database, MEASUREMENTS)
    report = json.loads(tilesweep(*layer, status=0).stdout)
    assert query(database, MEASUREMENTS) == measured
    assert (report["summary"]["tuned"], report["summary"]["compiled"]) == (0, 0)
    tilesweep("export-configs", "--out", "tables", status=0)
    for problem in report["problems"]:
        shape = ["--m", problem["m"], "--n", 64, "--k", 128]
        found = tilesweep("lookup", "--configs", "tables", "--arch", "cpu", *shape, "--json", status=0)
        assert json.loads(found.stdout)["config"] == problem["config"]

    assert tuned_sizes(tilesweep, *layer[1:-1], "--bounds", "standard") == [1, 4, 8, 16]
    given = [(low, high) for low, high, adaptive in query(database, BUCKETS) if not adaptive]
    assert given == [(1, 1), (2, 4), (5, 8), (9, 16)]
