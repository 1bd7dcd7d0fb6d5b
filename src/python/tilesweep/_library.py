"""tilesweep.h through ctypes. Argument structs are packed bytes, which cost far less than ctypes' own."""

import ctypes
import struct

from ._paths import library_path, offer_cuda_wheels

CUDA, HIP, CPU = range(3)
BF16, FP16, FP32, FP8, INT8 = range(5)
UNSCALED, ROW_SCALED, BLOCK_SCALED, INT4, MXFP4, NVFP4 = range(6)
RMS_NORM, GATED_ACTIVATION, QUANT_STATIC = range(3)
QUANTIZATIONS = {None: 0, "row": 1, "block": 2, "tensor": 3}
SCALE_BLOCK = 128
ACTIVATIONS = {None: 0, "silu": 1, "gelu_tanh": 2, "swigluoai": 3}

# size; backend, dtype, scaling, groups; m, n, k; a, w, d; lda, ldw, ldd; bias, a_scale, w_scale;
# a_scale_per_tensor, w_scale_per_tensor; offsets; workspace, workspace_bytes; group_size, zero_points;
# activation, constant_weights
GEMM_ARGS = struct.Struct("N 4i 3q 3P 3q 3P 2i P P N 2i 2i")
WORKSPACE_FIELDS = struct.Struct("P N")
WORKSPACE_OFFSET = GEMM_ARGS.size - struct.calcsize("P N 2i 2i")
# size; backend, dtype, q_dtype, group_size; m, k; x, q, scale; ldx, ldq
QUANTIZE_ARGS = struct.Struct("N 4i 2q 3P 2q")
# size; backend, dtype, kind, quantization; m, k; x, y, scale; ldx, ldy; weight, residual, new_residual; ldr;
# epsilon; weight_is_fp32, activation, interleaved
STEP_ARGS = struct.Struct("N 4i 2q 3P 2q 3P q f 3i")
# size; backend, dtype, scaling, activation, experts, top_k; tokens, hidden, intermediate; x, y; ldx, ldy;
# topk_ids, topk_weights; ids_are_int64, weights_are_fp32; then for gate_up and down in turn: w; scale; bias;
# scale_per_expert; group_size; zero_points; and last workspace, workspace_bytes
MOE_ARGS = struct.Struct("N 6i 3q 2P 2q 2P 2i 6P 6i P N")
# size; backend, dtype, scaling, groups, group_size, zero_points; n, k; codes, scales, zeros, global_scale;
# global_scale_count; packed, row_scales
PACK_ARGS = struct.Struct("N 6i 2q 4P q 2P")


class ConfigQuery(ctypes.Structure):
    """tilesweep_config_query"""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("family", ctypes.c_char_p),
        ("n", ctypes.c_int64),
        ("k", ctypes.c_int64),
        ("fields", ctypes.c_char_p),
        ("configs", ctypes.c_char_p),
        ("arch", ctypes.c_char_p),
        ("device_name", ctypes.c_char_p),
    )


class TilesweepError(RuntimeError):
    """A kernel could not be compiled or launched, or the driver or compiler is missing."""


class TableError(TilesweepError):
    """A table is missing or broken. The message names the file and the key."""


def load(path: str) -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(path)
    except OSError as error:
        raise ImportError(
            f"{error}. Install the wheel, or set TILESWEEP_LIBRARY to libtilesweep.so"
        ) from None
    args, stream, count = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t
    loaded.tilesweep_gemm.argtypes = loaded.tilesweep_quantize.argtypes = (args, stream)
    loaded.tilesweep_pack_4bit.argtypes = loaded.tilesweep_unpack_4bit.argtypes = (args, stream)
    loaded.tilesweep_packed_size.argtypes = (args, ctypes.POINTER(count))
    loaded.tilesweep_gemm_workspace_size.argtypes = (args, stream, ctypes.POINTER(count))
    loaded.tilesweep_explain_gemm.argtypes = (args, stream, ctypes.POINTER(ctypes.c_char_p))
    loaded.tilesweep_explain_quantize.argtypes = loaded.tilesweep_explain_gemm.argtypes
    loaded.tilesweep_warm_up.argtypes = (ctypes.POINTER(args), count, ctypes.POINTER(args), count, stream)
    loaded.tilesweep_moe.argtypes = (args, stream)
    loaded.tilesweep_moe_workspace_size.argtypes = (args, ctypes.POINTER(count))
    loaded.tilesweep_explain_moe.argtypes = loaded.tilesweep_explain_gemm.argtypes
    loaded.tilesweep_warm_up_moe.argtypes = (ctypes.POINTER(args), count, stream)
    loaded.tilesweep_step.argtypes = (args, stream)
    loaded.tilesweep_explain_step.argtypes = loaded.tilesweep_explain_gemm.argtypes
    loaded.tilesweep_warm_up_steps.argtypes = (ctypes.POINTER(args), count, stream)
    loaded.tilesweep_get_configs.argtypes = (ctypes.POINTER(ConfigQuery), ctypes.POINTER(ctypes.c_char_p))
    loaded.tilesweep_use_tables.argtypes = (ctypes.c_char_p,)
    loaded.tilesweep_last_error.restype = loaded.tilesweep_version.restype = ctypes.c_char_p
    return loaded


offer_cuda_wheels()
api = load(library_path())


def failure(status: int) -> Exception:
    """The exception for this thread's last failed call."""
    kind = {1: ValueError, 2: TableError}.get(status, TilesweepError)
    return kind(api.tilesweep_last_error().decode(errors="replace"))


def version() -> str:
    return str(api.tilesweep_version().decode())
