"""From real tensors to the library's calls.

Every line here is paid for at each step of a model, so dense operands take the shortest way, and sizes go to
PyTorch by keyword, which it parses a microsecond sooner. A copy that is made here may be freed once its call
is queued, since PyTorch reuses memory in stream order.
"""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from ._library import (
    ACTIVATIONS,
    BF16,
    BLOCK_SCALED,
    CPU,
    FP8,
    FP16,
    FP32,
    GEMM_ARGS,
    INT8,
    QUANTIZE_ARGS,
    ROW_SCALED,
    SCALE_BLOCK,
    UNSCALED,
)
from ._submit import GEMM, GPU_BACKEND, QUANTIZE, submit

HALF_TYPES = {torch.bfloat16: BF16, torch.float16: FP16}
_QUANTIZABLE_TYPES = HALF_TYPES | {torch.float32: FP32}
# The shape, scaling, group_size and zero_points of packed 4-bit weights.
PackedFields = tuple[tuple[int, ...], int, int, bool]


@functools.cache
def fp8_dtype(device: int) -> torch.dtype:
    """The FP8 of a GPU, or of the CPU for -1."""
    fnuz = (
        device >= 0 and torch.version.hip and "gfx94" in torch.cuda.get_device_properties(device).gcnArchName
    )
    return torch.float8_e4m3fnuz if fnuz else torch.float8_e4m3fn


def blocks(extent: int) -> int:
    return (extent + SCALE_BLOCK - 1) // SCALE_BLOCK


def backend_of(x: Tensor, name: str = "x") -> int:
    if x.is_cuda:
        return GPU_BACKEND
    if x.is_cpu:
        return CPU
    raise ValueError(f"{name} is on {x.device}, but must be on a CUDA or ROCm GPU or on the CPU")


def _check(name: str, tensor: Tensor, dtype: torch.dtype, device: torch.device) -> None:
    if tensor.dtype is not dtype:
        raise TypeError(f"{name} is {tensor.dtype}, but must be {dtype}")
    if tensor.device != device:
        raise ValueError(f"{name} is on {tensor.device}, but x is on {device}")


def _wrong_shape(name: str, tensor: Tensor, wanted: object) -> ValueError:
    return ValueError(f"{name} has shape {list(tensor.shape)}, but must have shape {wanted}")


def check_output(out: Tensor, shape: list[int], dtype: torch.dtype, device: torch.device) -> None:
    _check("out", out, dtype, device)
    if list(out.shape) != shape:
        raise _wrong_shape("out", out, shape)


def _row_stride(tensor: Tensor) -> int | None:
    """The step between the rows of all leading dimensions: 0 if dense, None if there is no such step."""
    if tensor.is_contiguous():
        return 0
    width = tensor.shape[-1]
    try:
        step, element_step = tensor.view(-1, width).stride()
    except RuntimeError:
        return None
    return step if step >= width and (element_step == 1 or width == 1) else None


def _rows(tensor: Tensor) -> tuple[Tensor, int]:
    stride = None if tensor.is_neg() else _row_stride(tensor)
    return (dense(tensor), 0) if stride is None else (tensor, stride)


def dense(tensor: Tensor) -> Tensor:
    """A tensor whose memory holds its values in order. That of a negative view holds their opposites."""
    return tensor.resolve_neg().contiguous() if tensor.is_neg() else tensor.contiguous()


def _scaling(
    rows: torch.Size, w_shape: Sequence[int], x_scale: Tensor, w_scale: Tensor
) -> tuple[int, bool, bool]:
    """The kind of scales, and whether x and w each have just one."""
    x_form, w_form = x_scale.shape, w_scale.shape
    n, grouped = w_shape[-2], len(w_shape) == 3
    if x_form == rows and w_form == (n,) and not grouped:
        return ROW_SCALED, False, False
    m, k_blocks = rows.numel(), blocks(w_shape[-1])
    w_blocks = (w_shape[0], blocks(n), k_blocks) if grouped else (blocks(n), k_blocks)
    if w_form == w_blocks and x_form in ((m, k_blocks), (*rows, k_blocks)):
        return BLOCK_SCALED, False, False
    groups, one_for_x = tuple(w_shape[:-2]), x_form.numel() == 1
    if one_for_x or x_form in (rows, (*rows, 1), (m,), (m, 1)):
        if w_form in ((*groups, n), (*groups, n, 1), (*groups, 1, n)):
            return ROW_SCALED, one_for_x, False
        if w_form[: len(groups)] == groups and w_form[len(groups) :].numel() == 1:
            return ROW_SCALED, one_for_x, True
    wanted = (
        f"{list(rows)} and {[*groups, n]} (or one element a matrix), "
        f"or {[*rows, k_blocks]} and {list(w_blocks)}"
    )
    raise ValueError(f"x_scale and w_scale have shapes {list(x_form)} and {list(w_form)}, not {wanted}")


def _span(tensor: Tensor) -> tuple[int, int]:
    """The addresses that a tensor lies between."""
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return start, start + tensor.nbytes
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.element_size()


def _overlaps(out: Tensor, inputs: Sequence[Tensor | None]) -> bool:
    # Storages would not tell: DLPack and NumPy give the same memory a new one.
    start, end = _span(out)
    return any(
        low < end and start < high for low, high in (_span(each) for each in inputs if each is not None)
    )


def gated_width(n: int, activation: str) -> int:
    """The columns that an activation makes of n."""
    if activation not in ACTIVATIONS:
        raise ValueError(f"activation is {activation!r}, but must be 'silu', 'gelu_tanh' or 'swigluoai'")
    if n % 2:
        raise ValueError(f"the weight has {n} rows, but an activation needs as many gates as ups")
    return n // 2


def gemm(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    x_scale: Tensor | None,
    w_scale: Tensor | None,
    offsets: Tensor | None,
    dtype: torch.dtype,
    out: Tensor | None = None,
    packed: PackedFields | None = None,
    activation: str | None = None,
    constant_weights: bool = False,
) -> Tensor:
    """Any of the products, with a result of type `dtype`."""
    backend, device, index = backend_of(x), x.device, x.get_device()
    x_shape = x.shape
    w_shape, scaling, group_size, zero_points = packed or (w.shape, UNSCALED, 0, False)
    if dtype not in HALF_TYPES:
        what = "x" if x_scale is None else "the result"
        raise TypeError(f"{what} is {dtype}, but must be torch.bfloat16 or torch.float16")
    if len(w_shape) != (2 if offsets is None else 3):
        wanted = "[N, K]" if offsets is None else "[G, N, K]"
        raise ValueError(f"w has shape {list(w_shape)}, but must have shape {wanted}")
    n, k = w_shape[-2], w_shape[-1]
    if not x_shape or x_shape[-1] != k:
        raise _wrong_shape("x", x, f"[..., {k}] to suit w of shape {list(w_shape)}")

    one_x_scale, one_w_scale, groups = False, False, 0
    if x_scale is None or w_scale is None:
        _check("w", w, torch.uint8 if packed else dtype, device)
    else:
        if x.dtype is not (fp8 := fp8_dtype(index)):
            raise TypeError(f"x is {x.dtype}, but must be {fp8}")
        _check("w", w, fp8, device)
        _check("x_scale", x_scale, torch.float32, device)
        _check("w_scale", w_scale, torch.float32, device)
        scaling, one_x_scale, one_w_scale = _scaling(x_shape[:-1], w_shape, x_scale, w_scale)
        x_scale, w_scale = dense(x_scale), dense(w_scale)
    if bias is not None:
        _check("bias", bias, dtype, device)
        if bias.shape != ((n,) if offsets is None else w_shape[:-1]):
            raise _wrong_shape("bias", bias, list(w_shape[:-1]))
        bias = dense(bias)
    if offsets is not None:
        _check("offsets", offsets, torch.int32, device)
        if (groups := w_shape[0]) == 0:
            raise ValueError("w has no groups")
        if offsets.shape != (groups,):
            raise _wrong_shape("offsets", offsets, f"{[groups]}: each group's end row")
        if not offsets.is_contiguous() or offsets.is_neg():
            offsets, constant_weights = dense(offsets), False

    lda = ldw = 0
    if not x.is_contiguous() or x.is_neg():
        x, lda = _rows(x)
    if not w.is_contiguous() or w.is_neg():
        w, ldw = _rows(w)
        constant_weights = constant_weights and ldw > 0  # A copy is still being written.
    shape = list(x_shape)
    shape[-1] = n if activation is None else gated_width(n, activation)
    ldd = None
    if out is not None:
        check_output(out, shape, dtype, device)
        if not out.is_neg() and not _overlaps(out, (x, w, bias, x_scale, w_scale, offsets)):
            ldd = _row_stride(out)
    result = x.new_empty(size=shape, dtype=dtype) if out is None or ldd is None else out

    # fmt: off
    args = GEMM_ARGS.pack(
        GEMM_ARGS.size, backend, HALF_TYPES[dtype], scaling, groups,
        x.numel() // (k or 1), n, k,
        x.data_ptr(), w.data_ptr(), result.data_ptr(),
        lda, ldw, ldd or 0,
        0 if bias is None else bias.data_ptr(),
        0 if x_scale is None else x_scale.data_ptr(),
        0 if w_scale is None else w_scale.data_ptr(),
        one_x_scale, one_w_scale,
        0 if offsets is None else offsets.data_ptr(),
        0, 0,
        group_size, zero_points,
        ACTIVATIONS[activation], constant_weights,
    )
    # fmt: on
    launched = submit(GEMM, args, index)
    return result if out is None or not launched else delivered(result, out)


def delivered(result: Tensor, out: Tensor) -> Tensor:
    """Completes a call that wrote to `out`, or to another tensor in its place."""
    if result is not out:
        return out.copy_(result)
    torch.autograd.graph.increment_version(out)  # Autograd may have saved what it held.
    return out


def quantized_outputs(x: Tensor, dtype: torch.dtype | None, group_size: int | None) -> tuple[Tensor, Tensor]:
    """Checks a quantisation's arguments and allocates its results."""
    shape, fp8 = x.shape, fp8_dtype(x.get_device())
    if x.dtype not in _QUANTIZABLE_TYPES:
        raise TypeError(f"x is {x.dtype}, but must be torch.bfloat16, torch.float16 or torch.float32")
    if dtype not in (None, fp8, torch.int8):
        raise TypeError(f"dtype is {dtype}, but must be {fp8} or torch.int8")
    if group_size not in (None, SCALE_BLOCK):
        raise ValueError(f"group_size is {group_size}, but must be None or {SCALE_BLOCK}")
    if not shape:
        raise _wrong_shape("x", x, "[..., K]")
    scale_shape = shape[:-1] if group_size is None else (*shape[:-1], blocks(shape[-1]))
    return x.new_empty(size=shape, dtype=dtype or fp8), x.new_empty(size=scale_shape, dtype=torch.float32)


def quantize(x: Tensor, dtype: torch.dtype | None, group_size: int | None) -> tuple[Tensor, Tensor]:
    backend = backend_of(x)
    q, scale = quantized_outputs(x, dtype, group_size)
    x, ldx = _rows(x)
    k = x.shape[-1]
    # fmt: off
    args = QUANTIZE_ARGS.pack(
        QUANTIZE_ARGS.size, backend, _QUANTIZABLE_TYPES[x.dtype], INT8 if dtype is torch.int8 else FP8,
        group_size or 0,
        x.numel() // (k or 1), k,
        x.data_ptr(), q.data_ptr(), scale.data_ptr(),
        ldx, 0,
    )
    # fmt: on
    submit(QUANTIZE, args, x.get_device())
    return q, scale
