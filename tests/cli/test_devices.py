import json


def test_lists_the_cpu(tilesweep):
    listing = json.loads(tilesweep("devices", "--json", status=0).stdout)
    cpu = listing["devices"][-1]
    assert (cpu["id"], cpu["arch"]) == ("cpu", "cpu")
    assert cpu["sm_count"] >= 1
    assert "-march=native" in cpu["compiler"]
    assert cpu["name"] in tilesweep("devices", status=0).stdout


def test_says_why_a_back_end_is_missing(tilesweep):
    env = {"CXX": "no-such-compiler", "CUDA_VISIBLE_DEVICES": ""}
    listing = json.loads(tilesweep("devices", "--json", env=env, status=0).stdout)
    reasons = {entry["backend"]: entry["reason"] for entry in listing["unavailable"]}
    assert "no-such-compiler" in reasons["cpu"]
    assert reasons["cuda"] in tilesweep("devices", env=env, status=0).stdout
