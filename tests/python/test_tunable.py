"""The parts of the Python worker that need no process of their own."""

import io
import subprocess
import sys
from dataclasses import replace

import pytest
from tilesweep import Tunable
from tilesweep.worker.messagepack import pack, unpack

torch = pytest.importorskip("torch")
Expected = pytest.importorskip("tilesweep.worker.expected").Expected

TUNABLE = Tunable("MINE", {"B": [1]}, print, print, print)


@pytest.mark.parametrize("k", [64, 16384])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn])
def test_the_tolerance_takes_an_honest_product_and_no_dropped_tile(dtype, k):
    a, w = (torch.randn(rows, k).to(dtype) for rows in (32, 256))
    output = torch.bfloat16 if dtype.itemsize == 1 else dtype

    def product(start, stop):
        return a[:, start:stop].float() @ w[:, start:stop].float().T

    # As split-K does with atomics, it rounds each part and each sum.
    honest = sum(product(start, start + k // 4).to(output) for start in range(0, k, k // 4))
    for reference in (product(0, k), product(0, k).to(output)):
        expected = Expected(reference, [a, w], TUNABLE)
        assert expected.mismatch(honest) is None
        assert expected.mismatch(product(32, k).to(output))
        assert expected.mismatch(torch.cat([honest[:-1], torch.zeros_like(honest[-1:])]))


def test_a_small_row_is_held_to_its_own_scale():
    reference = (torch.randn(2, 64) * torch.tensor([[1000], [0.01]])).bfloat16()
    assert "at [1, 0]" in Expected(reference, [], TUNABLE).mismatch(reference * torch.tensor([[1], [0]]))


def test_the_tolerance_can_be_set():
    reference = torch.linspace(1, 2, 64)
    for members, accepted in [
        ({}, False),
        ({"rtol": 0.11}, True),
        ({"atol": 0.21}, True),
        ({"atol": 0.19}, False),
        ({"atol": lambda expected: 0.11 * expected.max()}, True),
    ]:
        expected = Expected(reference, [], replace(TUNABLE, **members))
        assert (expected.mismatch(1.1 * reference) is None) == accepted


def test_infinities_and_nans_must_match_and_integers_are_exact():
    special = [torch.inf, -torch.inf, torch.nan, 1.0]
    for wanted in special:
        expected = Expected(torch.tensor([wanted, 1]), [], TUNABLE)
        assert [got for got in special if not expected.mismatch(torch.tensor([got, 1]))] == [wanted]
    assert Expected(torch.tensor([2**60]), [], TUNABLE).mismatch(torch.tensor([2**60 + 1]))
    assert Expected(torch.tensor(2.0), [], TUNABLE).mismatch(torch.tensor(2.1))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"family": "../x"}, "family"),
        ({"params": {"B": "abc"}}, "params.B must be a list"),
        ({"params": {"B": [torch.float16]}}, "is not a number"),
        ({"constraints": "B > 1"}, "list of strings"),
        ({"fields": {"E": 1.5}}, "fields.E"),
        ({"m": [0]}, "from 1 up"),
        ({"rtol": float("nan")}, "rtol"),
        ({"run": None}, "run must be callable"),
    ],
)
def test_a_bad_member_is_named(members, message):
    with pytest.raises(ValueError, match=message):
        replace(TUNABLE, **members)


def test_messages():
    value = {"a": [None, True, -(2**40), 0.1, "é" * 70000], "b": {}}
    assert unpack(io.BytesIO(pack(value))) == value
    assert unpack(io.BytesIO(bytes.fromhex("81a16194ffcd0100d0c0ca3fc00000"))) == {"a": [-1, 256, -64, 1.5]}


def test_a_tunable_needs_neither_pytorch_nor_the_library(repository):
    code = "import sys, tilesweep; tilesweep.Tunable; assert not {'torch', 'ctypes'} & set(sys.modules)"
    subprocess.run([sys.executable, "-S", "-c", code], cwd=repository / "src/python", check=True)
