import pytest

pytest.importorskip("torch")

import tilesweep
import torch
from tilesweep import _library, _submit
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

from .cases import FAMILIES, FP8, GEMMS, assert_rounded, make_case

M, N, K = 24, 144, 272


def operands(device, *shapes, dtype=torch.bfloat16):
    return [torch.randn(shape, device=device).to(dtype) for shape in shapes]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_right(family, device):
    case = make_case(family, M, N, K, device)
    case.check(case.run())
    assert tilesweep.explain(case.function, *case.operands)["family"] == family


@pytest.mark.parametrize("family", FAMILIES)
def test_leading_dimensions_are_rows(family, device):
    case = make_case(family, M, N, K, device)
    flat = case.run()
    case.operands = [each.unflatten(0, (4, 6)) if len(each) == M else each for each in case.operands]
    assert torch.equal(case.run(), flat.unflatten(0, (4, 6)))


@pytest.mark.parametrize("family", FAMILIES)
def test_no_rows(family, device):
    assert make_case(family, 0, N, K, device).run().shape == (0, K if family == "QUANT_ROWWISE" else N)


def test_one_vector_in_fp16(device):
    x, w = operands(device, (K,), (N, K), dtype=torch.float16)
    assert_rounded(tilesweep.linear(x, w), w.double() @ x.double())


# Each gives an [M, K] view of a larger matrix, and says whether the library can read it where it lies.
VIEWS = {
    "columns": (lambda whole: whole[:M, 16 : 16 + K], True),
    "every other row": (lambda whole: whole[: 2 * M : 2, :K], True),
    "odd address": (lambda whole: whole[:M, 1 : 1 + K], True),
    "every other column": (lambda whole: whole[:M, : 2 * K : 2], False),
    "transposed": (lambda whole: whole[:K, :M].T, False),
    "broadcast": (lambda whole: whole[0, :K].expand(M, K), False),
}


@pytest.mark.parametrize("name", VIEWS)
def test_strided_operands_are_copied_only_if_they_must_be(name, device):
    view, in_place = VIEWS[name]
    x, w = map(view, operands(device, (2 * K, 2 * K), (2 * K, 2 * K)))
    bias = operands(device, (2 * M,))[0][::2]
    assert_rounded(tilesweep.linear(x, w, bias), x.double() @ w.double().T + bias)
    q, scale = tilesweep.quantize_rowwise(x)
    assert torch.equal(q.float(), tilesweep.quantize_rowwise(x.contiguous())[0].float())
    assert q.is_contiguous() and scale.shape == (M,)
    with _submit.recording() as calls:
        tilesweep.linear(x, w)
    assert ({x.data_ptr(), w.data_ptr()} <= set(_library.GEMM_ARGS.unpack(calls[0].args))) == in_place


def test_batches_that_are_not_evenly_spaced(device):
    whole, w = operands(device, (4, 9, K), (N, K))
    assert_rounded(tilesweep.linear(whole[:, :6], w), whole[:, :6].double() @ w.double().T)


def test_groups_that_are_not_evenly_spaced(device):
    case = make_case("GROUPED_GEMM-A16W16", M, N, K, device)
    case.operands[1] = torch.cat([case.operands[1]] * 2, dim=1)[:, :N]
    case.check(case.run())


@pytest.mark.parametrize("family", GEMMS)
def test_out_is_filled_and_nothing_beside_it(family, device):
    case = make_case(family, M, N, K, device)
    whole = torch.zeros(M, N + 16, dtype=torch.bfloat16, device=device)
    for out in (whole[:, 8:-8], whole.new_empty(N, M).T):
        version = out._version
        assert case.run(out=out) is out
        assert out._version > version
        case.check(out)
    assert not whole[:, :8].any() and not whole[:, -8:].any()


def test_out_may_be_an_input(device):
    x, w = operands(device, (M, K), (K, K))
    exact = x.double() @ w.double().T
    tilesweep.explain(tilesweep.linear, x, w, out=x)  # This must leave x as it is.
    assert_rounded(tilesweep.linear(x, w, out=x), exact)


@pytest.mark.parametrize("shift", [0, 5, 1 - M])
def test_out_may_overlap_an_input_that_has_another_storage(shift, device):
    whole, w = operands(device, (3 * M, K), (K, K))
    x, out = whole[M : 2 * M], torch.from_dlpack(whole[M + shift : 2 * M + shift])
    exact = x.double() @ w.double().T
    with _submit.recording() as calls:
        tilesweep.linear(x, w, out=out)
    assert out.data_ptr() != _library.GEMM_ARGS.unpack(calls[0].args)[10]
    assert_rounded(tilesweep.linear(x, w, out=out), exact)


@pytest.mark.parametrize("family", FAMILIES)
def test_negative_views_count_as_negative(family, device):
    case = make_case(family, M, N, K, device)
    plain, expected = list(case.operands), case.run()
    for index, operand in enumerate(plain):
        if operand.dtype != FP8:  # PyTorch cannot negate it.
            case.operands = [*plain[:index], torch._neg_view(-operand), *plain[index + 1 :]]
            assert torch.equal(case.run(), expected)
    if family in GEMMS:
        assert torch.equal(case.run(out=torch._neg_view(torch.empty_like(expected))), expected)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("only_x", [True, False])
def test_vmap_is_the_call_on_each_sample(family, only_x):
    first, second = (make_case(family, M, N, K, "cpu") for _ in range(2))
    dims = [1] + [None if only_x else 0] * (len(first.operands) - 1)
    batch = []
    for index, dim in enumerate(dims):
        if dim is None:
            second.operands[index] = first.operands[index]
        pair = first.operands[index], second.operands[index]
        batch.append(pair[0] if dim is None else torch.stack(pair, dim))
    result = first.as_tensor(torch.vmap(first.function, tuple(dims))(*batch))
    assert_rounded(result.bfloat16(), torch.stack([first.run(), second.run()]))


def test_forms_of_row_scales(device):
    case = make_case("GEMM-A8W8", M, N, K, device)
    xq, wq, x_scale, w_scale, bias = case.operands
    for w_form in (w_scale[:, None], w_scale[None]):
        case.check(tilesweep.scaled_linear(xq, wq, x_scale[:, None], w_form, bias))
    x_scale.fill_(0.75), w_scale.fill_(3)
    case.check(tilesweep.scaled_linear(xq, wq, x_scale[0], w_scale, bias))
    case.check(tilesweep.scaled_linear(xq, wq, x_scale, w_scale[:1], bias))
    assert tilesweep.scaled_linear(xq, wq, x_scale, w_scale, bias.half()).dtype == torch.float16


def test_block_scales_at_any_address_give_the_same_bits(device):
    case = make_case("GEMM-A8W8_BLOCKSCALE", 520, 1024 if device == "cuda" else N, 1024, device)
    aligned = case.run()
    case.check(aligned)
    scales = case.operands[2]
    case.operands[2] = scales.new_empty(scales.numel() + 1)[1:].view_as(scales).copy_(scales)
    assert torch.equal(case.run(), aligned)


def test_int8_with_a_scale_for_each_group(device):
    (x,) = operands(device, (2, 3, 300), dtype=torch.float32)
    q, scale = tilesweep.quantize_rowwise(x, torch.int8, 128)
    assert (q.dtype, scale.shape) == (torch.int8, (2, 3, 3))
    step = scale.repeat_interleave(128, -1)[..., :300]
    assert ((q * step - x).abs() <= 0.501 * step).all()


def bad_calls():
    x, w, bias = operands("cpu", (4, 256), (8, 256), (8,))
    xq, wq, ones, ends = x.to(FP8), w.to(FP8), torch.ones, torch.tensor([4], dtype=torch.int32)
    linear, scaled, grouped = tilesweep.linear, tilesweep.scaled_linear, tilesweep.grouped_linear
    return [
        (TypeError, "x is torch.float32", lambda: linear(x.float(), w.float())),
        (TypeError, "w is torch.float16", lambda: linear(x, w.half())),
        (TypeError, "bias is torch.float32", lambda: linear(x, w, bias.float())),
        (TypeError, "must be tensors", lambda: linear([1.0], w)),
        (TypeError, "must be tensors", lambda: linear(x, None)),
        (TypeError, "out is torch.float32", lambda: linear(x, w, out=ones(4, 8))),
        (ValueError, r"x has shape \[4, 255\]", lambda: linear(x[:, 1:], w)),
        (ValueError, "x has shape", lambda: linear(x[0, 0], w)),
        (ValueError, "w has shape", lambda: linear(x, w[None])),
        (ValueError, "bias has shape", lambda: linear(x, w, bias[1:])),
        (ValueError, "out has shape", lambda: linear(x, w, out=x.new_empty(8, 4))),
        (ValueError, "k is 0", lambda: linear(x[:, :0], w[:, :0])),
        (ValueError, "w is on meta", lambda: linear(x, w.to("meta"))),
        (TypeError, "x is torch.bfloat16", lambda: scaled(x, wq, ones(4), ones(8))),
        (TypeError, "e5m2", lambda: scaled(xq, w.to(torch.float8_e5m2), ones(4), ones(8))),
        (TypeError, "w_scale is torch.bfloat16", lambda: scaled(xq, wq, ones(4), bias)),
        (TypeError, "must be tensors", lambda: scaled(xq, wq, 1.0, ones(8))),
        (TypeError, "must be tensors", lambda: scaled(xq, wq, ones(4), None)),
        (ValueError, r"shapes \[5\] and \[8\]", lambda: scaled(xq, wq, ones(5), ones(8))),
        (ValueError, r"or \[4, 2\] and \[1, 2\]", lambda: scaled(xq, wq, ones(4, 2), ones(8))),
        (ValueError, r"shapes \[2, 4\]", lambda: scaled(xq, wq, ones(2, 4), ones(1, 2))),
        (TypeError, "offsets is torch.int64", lambda: grouped(x, w[None], ends.long())),
        (ValueError, "end row", lambda: grouped(x, w[None], ends.repeat(2))),
        (ValueError, "w has shape", lambda: grouped(x, w, ends)),
        (
            ValueError,
            r"or \[4, 2\] and \[1, 1, 2\]",
            lambda: grouped(xq, wq[None], ends, ones(4, 2), ones(1, 8)),
        ),
        (TypeError, "or neither", lambda: grouped(xq, wq[None], ends, ones(4, 2))),
        (TypeError, "x is torch.float64", lambda: tilesweep.quantize_rowwise(x.double())),
        (TypeError, "dtype is torch.uint8", lambda: tilesweep.quantize_rowwise(x, torch.uint8)),
        (ValueError, "group_size is 64", lambda: tilesweep.quantize_rowwise(x, group_size=64)),
    ]


@pytest.mark.parametrize(("kind", "message", "call"), bad_calls())
def test_bad_operands_are_named(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.gpu
def test_operands_on_two_devices():
    with pytest.raises(ValueError, match="w is on cpu, but x is on cuda:0"):
        tilesweep.linear(*operands("cuda", (M, K)), *operands("cpu", (N, K)))


@pytest.mark.parametrize("wanted", [(0, 1, 2), (0,), (1,), (2,)])
def test_linear_has_the_gradients_of_pytorch(wanted, device):
    *given, gradient = operands(device, (4, 6, K), (N, K), (N,), (4, 6, N))
    leaves = [given[i].requires_grad_() for i in wanted]
    ours = torch.autograd.grad(tilesweep.linear(*given), leaves, gradient)
    torch.testing.assert_close(
        ours, torch.autograd.grad(torch.nn.functional.linear(*given), leaves, gradient)
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_no_gradient_is_dropped_in_silence(family):
    case = make_case(family, M, N, K, "cpu")
    case.operands[0 if len(case.operands) <= 3 else -1].requires_grad_()
    options = {"out": torch.empty(M, N, dtype=torch.bfloat16)} if family == "GEMM-A16W16" else {}
    with pytest.raises(NotImplementedError, match="has no gradient"):
        case.run(**options)
    with torch.no_grad():
        case.check(case.run(**options))


def test_tangents_are_refused():
    x, w = operands("cpu", (M, K), (N, K))
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        tilesweep.linear(forward_ad.make_dual(x, x), w)


def test_a_tracer_sees_the_call():
    x, other, w = operands("cpu", (M, K), (M, K), (N, K))
    traced = make_fx(lambda x: tilesweep.linear(x, w))(x)
    assert torch.equal(traced(other), tilesweep.linear(other, w))


def test_every_function_compiles_into_one_graph(device):
    def run_all(cases, out):
        return [case.function(*case.operands) for case in cases], cases[0].function(
            *cases[0].operands, out=out
        )

    compiled = torch.compile(run_all, fullgraph=True, backend="aot_eager")
    for m in (M, M - 1):  # The second size makes M symbolic.
        cases = [make_case(family, m, N, K, device) for family in FAMILIES]
        out = torch.empty(m, N, dtype=torch.bfloat16, device=device)
        for case, result in zip(cases, compiled(cases, out)[0], strict=True):
            assert torch.equal(case.as_tensor(result), case.run())
        assert torch.equal(out, cases[0].run())


@pytest.mark.parametrize("family", ["GEMM-A16W16", "QUANT_ROWWISE"])
def test_operators_keep_the_rules_of_pytorch(family):
    x, *others = make_case(family, M, N, K, "cpu").operands
    if others:
        torch.library.opcheck(
            torch.ops.tilesweep.gemm, (x.requires_grad_(), *others, None, None, None, x.dtype)
        )
    else:
        torch.library.opcheck(torch.ops.tilesweep.quantize, (x, torch.int8, 128))


@pytest.mark.gpu
@pytest.mark.parametrize("rows", [16, 512])
@pytest.mark.parametrize("blocks", [False, True])
def test_long_positive_fp8_sums_are_as_accurate_as_cublaslt_without_fast_accumulation(rows, blocks):
    columns, depth = 1024, 16384
    xq, wq = (torch.rand(size, depth, device="cuda").to(FP8) for size in (rows, columns))
    one = torch.ones((), device="cuda")
    shapes = [(rows, depth // 128), (columns // 128, depth // 128)] if blocks else [(rows,), (columns,)]
    scales = [torch.ones(shape, device="cuda") for shape in shapes]
    ours = tilesweep.scaled_linear(xq, wq, *scales, out_dtype=torch.float16)
    theirs = torch._scaled_mm(xq, wq.T, one, one, out_dtype=torch.float16, use_fast_accum=False)
    exact = xq.double() @ wq.double().T
    # Sums that differ only in their order may round to different neighbours.
    assert (ours - exact).norm() <= 1.02 * (theirs - exact).norm()
