"""From a miss, through tuning, to a table that the library obeys."""

import json

import pytest

pytest.importorskip("torch")

import tilesweep as package
import torch

from .cases import FAMILIES, make_case


def test_each_miss_is_logged_once_for_tune_to_read(restart_library, tilesweep, tmp_path):
    log = tmp_path / "misses.csv"
    restart_library(TILESWEEP_MISS_LOG=log)
    cases = [make_case(family, 24, 144, 272, "cpu") for family in FAMILIES]
    for case in cases * 2:
        case.run()
    cases[0].run(out=torch.empty(24, 160, dtype=torch.bfloat16)[:, :144])  # The same problem again.
    assert len(log.read_text().splitlines()) == 1 + len(FAMILIES)
    listed = json.loads(tilesweep("tune", "--shapes", log, "--dry-run", "--json", status=0).stdout)
    found = {each["family"]: (each["m"], each["k"]) for each in listed["problems"]}
    assert found == {family: (6 if "GROUPED" in family else 24, 272) for family in FAMILIES}


def test_a_tuned_miss_is_a_miss_no_more(device, restart_library, tilesweep, tmp_path):
    case = make_case("GEMM-A16W16", 1, 24, 64, device)
    restart_library(TILESWEEP_MISS_LOG=tmp_path / "before.csv")
    case.run()
    where = "cpu" if device == "cpu" else "auto"
    tilesweep("tune", "--device", where, "--shapes", "before.csv", "--db", "a.db", status=0)
    tilesweep("export-configs", "--db", "a.db", "--out", "tables", status=0)
    restart_library(TILESWEEP_MISS_LOG=tmp_path / "after.csv", TILESWEEP_CONFIG_DIR=tmp_path / "tables")
    case.check(case.run())
    chosen = package.explain(case.function, *case.operands)
    assert chosen["tuned"] and chosen["file"].endswith("-N=24-K=64.json")
    assert not (tmp_path / "after.csv").exists()


def test_a_log_that_cannot_be_written_costs_one_warning(restart_library, tmp_path, capfd):
    restart_library(TILESWEEP_MISS_LOG=tmp_path / "absent/misses.csv")
    for m in (23, 24):
        case = make_case("GEMM-A16W16", m, 144, 272, "cpu")
        case.check(case.run())
    assert capfd.readouterr().err.count("cannot write the miss log") == 1


def test_a_broken_table_is_an_exception_that_names_it(restart_library, tmp_path):
    case = make_case("GEMM-A16W16", 1, 8, 8, "cpu")
    restart_library(TILESWEEP_CONFIG_DIR=tmp_path / "absent")
    with pytest.raises(package.TableError, match="absent, which is not a folder"):
        case.run()
    (tmp_path / "gemm").mkdir()
    (tmp_path / "gemm/cpu-GEMM-A16W16.json").write_text(json.dumps({"any": {"kernel": "cpu"}}))
    restart_library(TILESWEEP_CONFIG_DIR=tmp_path)
    for _ in range(2):
        with pytest.raises(package.TableError, match=r"cpu-GEMM-A16W16\.json: any: BLOCK_SIZE_M"):
            case.run()


def test_shipped_tables_are_found_beside_the_library_this_devices_first(restart_library, tilesweep, tmp_path):
    case = make_case("GEMM-A16W16", 24, 144, 272, "cpu")
    config = package.explain(case.function, *case.operands)["config"]
    devices = json.loads(tilesweep("devices", "--json", status=0).stdout)["devices"]
    own_name = next(each["name"] for each in devices if each["id"] == "cpu").split()[0].lower()
    shipped = tmp_path / "share/tilesweep/configs"
    for tree in (shipped / "0-other", shipped / own_name, tmp_path / "mine"):
        (tree / "gemm").mkdir(parents=True)
        for name in ("cpu-GEMM-A16W16.json", "cpu-GEMM-A16W16-N=144-K=272.json"):
            (tree / "gemm" / name).write_text(json.dumps({"any": config}))
    for variables, tree in (({}, own_name), ({"TILESWEEP_CONFIG_DIR": tmp_path / "mine"}, "mine")):
        restart_library(**variables)
        assert f"/{tree}/gemm/" in package.explain(case.function, *case.operands)["file"]
