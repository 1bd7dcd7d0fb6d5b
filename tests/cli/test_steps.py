"""The fused steps, through every command."""

import csv
import io
import json
import shutil

import pytest
from toy_kernel import query

FAMILY = ["--family", "GATED_ACTIVATION"]
INTERLEAVED = ["--set", "layout=interleaved"]


def output(tilesweep, *arguments):
    return json.loads(tilesweep(*arguments, "--json", status=0).stdout)


@pytest.mark.parametrize("device", ["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
def test_it_is_tuned_stored_exported_and_found(tilesweep, tmp_path, device):
    tune = ["tune", *FAMILY, "--device", device]
    plain = output(tilesweep, *tune, "--nk", 264, "--max-m", 4)
    assert {(p["state"], p["n"], p["k"], p["failed_configs"]) for p in plain["problems"]} == {
        ("tuned", 1, 264, 0)
    }
    [other] = output(tilesweep, *tune, "--shape", "4x264", *INTERLEAVED)["problems"]
    assert (other["state"], other["fields"], other["tflops"]) == ("tuned", {"layout": "interleaved"}, 0)
    assert other["gbps"] == pytest.approx(4 * 3 * 264 * 2 / other["time_us"] / 1e3)
    assert output(tilesweep, *tune, "--shape", "4x1x264", "--set", "layout=halves")["summary"]["reused"] == 1

    keys = {"K=264 dtype=bf16", "K=264 dtype=bf16 layout=interleaved"}
    assert {key for (key,) in query(tmp_path / "tilesweep.db", "SELECT key FROM results")} == keys
    tilesweep("db", "merge", "--db", "all.db", "tilesweep.db", status=0)
    rows = csv.DictReader(io.StringIO(tilesweep("db", "export", "--db", "all.db", status=0).stdout))
    assert {row["key"] for row in rows} == keys
    assert len(output(tilesweep, "db", "best", "--shape", "4x1x264")["problems"]) == 2
    tilesweep("report", "--out", "report.html", status=0)
    assert '"title":"GATED_ACTIVATION layout=interleaved bf16"' in (tmp_path / "report.html").read_text()

    tilesweep("export-configs", "--out", "tables", status=0)
    assert "3 tables checked" in tilesweep("validate-config-schema", "--strict", "tables", status=0).stdout
    lookup = ["lookup", "--configs", "tables", "--device", device, *FAMILY, "--m", 4, "--k", 264]
    assert output(tilesweep, *lookup)["file"].endswith("-GATED_ACTIVATION-N=1-K=264.json")
    found = output(tilesweep, *lookup, *INTERLEAVED)
    assert found["file"].endswith("-GATED_ACTIVATION-N=1-K=264-layout=interleaved.json")
    assert (found["tuned"], found["config"]) == (True, other["config"])

    table = tmp_path / "tables" / found["file"]
    for field in ("layout=halves", "layout=diagonal", "E=8"):
        misnamed = shutil.copy(table, str(table).replace("layout=interleaved", field))
        assert "unopened-file" in tilesweep("validate-config-schema", misnamed, status=1).stdout


@pytest.mark.parametrize("device", ["cpu", pytest.param("auto", marks=pytest.mark.gpu)])
def test_bench_verifies_and_times_the_librarys_call(tilesweep, device):
    fields = ["--set", "residual=true", "--set", "quantize=tensor"]
    report = output(
        tilesweep, "bench", "--device", device, "--family", "RMS_NORM", "--shape", "3x264", *fields
    )
    [row] = report["results"]
    assert row["fields"] == {"quantize": "tensor", "residual": "true"} and row["time_us"] > 0


@pytest.mark.parametrize(("family", "widths"), [("RMS_NORM", [4096]), ("GATED_ACTIVATION", [7168])])
def test_a_model_gives_the_widths(tilesweep, repository, family, widths):
    model = ["--model", repository / "examples/models/llama-3.1-8b.json", "--tp", 2, "--m", 4]
    plan = output(tilesweep, "tune", "--dry-run", "--family", family, *model)
    assert [problem["k"] for problem in plan["problems"]] == widths


def test_a_miss_log_names_its_fields_after_the_family(tilesweep, tmp_path):
    (tmp_path / "misses.csv").write_text(
        "family,dtype,M,N,K,groups,bias\n"
        "GATED_ACTIVATION layout=interleaved,fp16,3,1,64,1,false\n"
        "GATED_ACTIVATION,bf16,3,1,64,1,false\n"
        "GATED_ACTIVATION E=8,bf16,3,1,64,1,false\n"
    )
    plan = output(tilesweep, "tune", "--dry-run", "--shapes", "misses.csv")
    assert [(p["dtype"], p.get("fields")) for p in plan["problems"]] == [
        ("fp16", {"layout": "interleaved"}),
        ("bf16", None),
    ]
    assert [shape["reason"] for shape in plan["skipped"]] == ["it has no field 'E'"]


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("bench --shape 4x64 --set activation=none", "must be silu, gelu_tanh or swigluoai"),
        (
            "tune --shape 4x64 --set top_k=8",
            "GATED_ACTIVATION has no field 'top_k'; it has dtype, quantize, layout",
        ),
        ("tune --shape 4x64 --set layout=rows", "must be halves or interleaved"),
        ("tune --shape 4x8x64", "it has no N"),
        ("tune --shape 4x64 --bias", "no field 'bias'"),
        ("tune --shape 4x64 --dtype fp32", "takes bf16 or fp16"),
        ("lookup --arch sm90 --m 1 --k 64 --set top_k=8", "no field 'top_k'"),
    ],
)
def test_what_it_cannot_do_is_refused(tilesweep, tmp_path, command, complaint):
    assert complaint in tilesweep(*command.split(), *FAMILY, status=2).stderr
    assert not (tmp_path / "tilesweep.db").exists()
