"""tilesweep.tune and use_tables."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from torch import nn

from .cases import error, make_case


@torch.no_grad()
def test_a_tuned_model_misses_no_table(device, restart_library, tmp_path):
    out = tmp_path / "my tables"
    restart_library()
    model = nn.Sequential(nn.Linear(48, 32, bias=False), nn.Linear(32, 8)).to(device, torch.float16)
    x = torch.randn(1, 48, device=device).half()
    expected = model(x)
    tilesweep.swap_linears(model, fp8="row")
    assert not tilesweep.explain(model[0], x)["tuned"]

    tilesweep.tune(model, max_m=1, out=out)
    assert error(model(x), expected) < 0.1
    for call in ((model[0], x), (tilesweep.quantize_rowwise, x), (model[1], x[:, :32])):
        chosen = tilesweep.explain(*call)
        assert chosen["tuned"] and chosen["file"].startswith(str(out))
    tuned = {path.name.partition("-")[2] for path in out.rglob("*-N=*.json")}
    assert tuned == {"GEMM-A8W8-N=32-K=48.json", "QUANT_ROWWISE-N=1-K=48.json", "GEMM-A16W16-N=8-K=32.json"}


def test_new_tables_reach_threads_that_have_already_called(restart_library, tmp_path):
    restart_library()
    cases = [make_case(family, 24, 144, 272, "cpu") for family in ("GEMM-A16W16", "GEMM-A8W8")]
    with ThreadPoolExecutor(1) as thread:

        def explain(case):
            return thread.submit(tilesweep.explain, case.function, *case.operands).result()

        for index, case in enumerate(cases):
            before = explain(case)
            table = tmp_path / f"{index}/gemm/cpu-{before['family']}-N=144-K=272.json"
            table.parent.mkdir(parents=True)
            tilesweep.use_tables(tmp_path / str(index))
            assert explain(case)["file"] != str(table)
            table.with_name(f"cpu-{before['family']}.json").write_text(json.dumps({"any": before["config"]}))
            table.write_text(json.dumps({"any": before["config"]}))
            tilesweep.use_tables(tmp_path / str(index))
            assert explain(case)["file"] == str(table)
            case.check(case.run())
        assert explain(cases[0])["file"].endswith("-N=144-K=272.json")


def test_what_cannot_be_tuned_is_an_error(tmp_path, capfd):
    layer = nn.Linear(32, 8).bfloat16()
    with pytest.raises(ValueError, match="swap_linears"):
        tilesweep.tune(layer, out=tmp_path)
    tilesweep.swap_linears(layer)
    with pytest.raises(ValueError, match="max_m is 0"):
        tilesweep.tune(layer, 0, tmp_path)
    with pytest.raises(tilesweep.TilesweepError, match="status 2"):
        tilesweep.tune(layer, 1, tmp_path, budget="soon")
    assert "--budget" in capfd.readouterr().err
    with pytest.raises(ValueError, match="meta device"):
        tilesweep.tune(layer.to("meta"), 1, tmp_path)
    with pytest.raises(ValueError, match="absent' is not a folder"):
        tilesweep.use_tables(tmp_path / "absent")
