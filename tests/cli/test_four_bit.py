"""The 4-bit families, through the commands."""

import json

import pytest

INT4 = ["--family", "GEMM-A16W4", "--set", "group_size=K", "--set", "zero_points=true"]


def output(tilesweep, *arguments):
    return json.loads(tilesweep(*arguments, "--json", status=0).stdout)


def test_a_miss_is_tuned_exported_and_then_served(tilesweep, tmp_path, monkeypatch):
    bench = ["bench", "--device", "cpu", *INT4, "--shape", "1x20x200"]
    monkeypatch.setenv("TILESWEEP_MISS_LOG", str(tmp_path / "misses.csv"))
    output(tilesweep, *bench)
    [tuned] = output(tilesweep, "tune", "--device", "cpu", "--shapes", "misses.csv")["problems"]
    assert (tuned["state"], tuned["failed_configs"]) == ("tuned", 0)
    assert tuned["fields"] == {"group_size": "K", "zero_points": "true"}
    # A, D, and two panels of two records.
    assert tuned["gbps"] == pytest.approx((2 * 200 + 2 * 20 + 4 * 1072) / tuned["time_us"] / 1e3)

    tilesweep("report", "--out", "report.html", status=0)
    assert "GEMM-A16W4 group_size=K zero_points=true" in (tmp_path / "report.html").read_text()
    tilesweep("export-configs", "--out", "tables", status=0)
    tilesweep("validate-config-schema", "--strict", "tables", status=0)
    layer = ["--m", 1, "--n", 20, "--k", 200]
    found = output(tilesweep, "lookup", "--configs", "tables", "--device", "cpu", *INT4, *layer)
    assert found["file"].endswith("cpu-GEMM-A16W4-N=20-K=200-group_size=K-zero_points=true.json")
    assert (found["tuned"], found["config"]) == (True, tuned["config"])

    (tmp_path / "misses.csv").unlink()
    monkeypatch.setenv("TILESWEEP_CONFIG_DIR", str(tmp_path / "tables"))
    output(tilesweep, *bench)
    assert not (tmp_path / "misses.csv").exists()


@pytest.mark.parametrize(
    ("quantization", "family", "fields"),
    [
        ({"quant_method": "awq", "bits": 4, "group_size": 64}, "GEMM-A16W4", {"group_size", "zero_points"}),
        ({"quant_method": "gptq", "bits": 4, "group_size": 128}, "GEMM-A16W4", set()),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "GEMM-A16WNVFP4", set()),
    ],
)
def test_a_checkpoint_s_layers_go_to_their_families(
    tilesweep, repository, tmp_path, quantization, family, fields
):
    config = json.loads((repository / "examples/models/qwen3-30b-a3b.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))
    plan = output(tilesweep, "tune", "--dry-run", "--model", "config.json", "--m", 1)
    assert not plan["skipped"]
    found = {p["layers"][0]: (p["family"], set(p.get("fields", {}))) for p in plan["problems"]}
    assert found["self_attn.qkv_proj"] == (family, fields)
    assert found["mlp.experts.down_proj"] == (f"GROUPED_{family}", fields | {"top_k"})
    assert found["lm_head"] == ("GEMM-A16W16", set())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("GEMM-A16W4 --shape 1x8x2880", "K is 2880, but must be a multiple of the group size, 128"),
        ("GEMM-A16WNVFP4 --shape 1x8x24", "group size, 16"),
        ("GEMM-A16W4 --shape 1x8x256 --set group_size=16", "must be 128, 32, 64 or K"),
        ("GEMM-A16W4 --shape 1x8x64 --set group_size=K", "write group_size=64"),
        ("GEMM-A16WFP4 --shape 1x8x64 --set zero_points=true", "has no field 'zero_points'"),
    ],
)
def test_what_the_formats_cannot_hold_is_refused(tilesweep, options, complaint):
    assert complaint in tilesweep("tune", "--dry-run", "--family", *options.split(), status=2).stderr
