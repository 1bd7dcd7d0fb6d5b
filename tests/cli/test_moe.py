"""Gated products and the products of MoE layers, from tuning to the library's look-up."""

import json

EXPERTS = ["--family", "GROUPED_GEMM-A16W16", "--set", "top_k=2", "--set", "activation=silu"]


def test_one_token_gets_a_table_entry_of_its_own(tilesweep, tmp_path, monkeypatch):
    def output(*arguments):
        return json.loads(tilesweep(*arguments, "--device", "cpu", "--json", status=0).stdout)

    monkeypatch.setenv("TILESWEEP_MISS_LOG", str(tmp_path / "misses.csv"))
    output("bench", *EXPERTS, "--groups", 16, "--shape", "1x8x32")
    (tuned,) = output("tune", "--shapes", "misses.csv")["problems"]
    assert (tuned["m"], tuned["groups"], tuned["failed_configs"]) == (1, 16, 0)
    assert tuned["fields"] == {"activation": "silu", "top_k": 2}
    tilesweep("export-configs", "--out", "tables", status=0)
    tilesweep("validate-config-schema", "--strict", "tables", status=0)

    lookup = ["lookup", "--configs", "tables", *EXPERTS, "--b", 16, "--n", 8, "--k", 32]
    one, two = (output(*lookup, "--m", tokens) for tokens in (1, 2))
    assert one["file"].endswith("cpu-GROUPED_GEMM-A16W16-N=8-K=32-activation=silu-top_k=2.json")
    assert (one["tuned"], one["config"]) == (True, tuned["config"])
    assert not two["tuned"]
