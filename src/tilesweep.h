/* libtilesweep: tuned matrix kernels behind a C interface. docs/library.md is the manual.
 *
 * Every function may be called from any thread. Work is queued on the caller's stream, in that stream's
 * context, and may be captured in a graph. The same inputs give the same bits. Matrices are row-major, with
 * strides in elements.
 *
 * Start each argument struct as `tilesweep_gemm_args args = {sizeof args};`. Zero is every optional field's
 * default, and later releases only append fields. */
#ifndef TILESWEEP_H
#define TILESWEEP_H

/* NOLINTBEGIN: this header is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TILESWEEP_API __attribute__((visibility("default")))
#define TILESWEEP_MAX_WORKSPACE_BYTES ((size_t)32 << 20)

typedef enum tilesweep_status {
  TILESWEEP_OK = 0,
  TILESWEEP_INVALID_ARGUMENT = 1, /* Nothing was launched. */
  TILESWEEP_BAD_TABLE = 2,
  TILESWEEP_COMPILE_ERROR = 3,
  TILESWEEP_DEVICE_ERROR = 4,
  TILESWEEP_FAILED = 5 /* Anything else, such as a missing driver or compiler. */
} tilesweep_status;

/* The values of the int32_t fields of the same names. */
enum tilesweep_backend { TILESWEEP_CUDA = 0, TILESWEEP_HIP = 1, TILESWEEP_CPU = 2 };
enum tilesweep_dtype {
  TILESWEEP_BF16 = 0,
  TILESWEEP_FP16 = 1,
  TILESWEEP_FP32 = 2,
  TILESWEEP_FP8 = 3,
  TILESWEEP_INT8 = 4
};
enum tilesweep_scaling {
  TILESWEEP_UNSCALED = 0, /* A and W have the output's type. */
  /* FP8, with a_scale[M] and w_scale[groups][N], or one scale for all of A or for each matrix of W. */
  TILESWEEP_ROW_SCALED = 1,
  /* FP8, with a_scale[M][ceil(K/128)] and w_scale[groups][ceil(N/128)][ceil(K/128)]. */
  TILESWEEP_BLOCK_SCALED = 2,
  /* 4-bit weights: see tilesweep_pack_args. A has the output's type. `w` is the `packed` of
   * tilesweep_pack_4bit, `ldw` is 0, and for the two FP4 formats `w_scale` is its `row_scales`. */
  TILESWEEP_INT4 = 3,
  TILESWEEP_MXFP4 = 4,
  TILESWEEP_NVFP4 = 5
};
/* The gated activations. Each is computed in FP32, and rounded once. */
enum tilesweep_activation {
  TILESWEEP_NO_ACTIVATION = 0,
  TILESWEEP_SILU = 1,      /* silu(gate) * up */
  TILESWEEP_GELU_TANH = 2, /* gelu(gate) * up, with the tanh approximation */
  TILESWEEP_SWIGLUOAI = 3  /* gpt-oss's: gate * sigmoid(1.702 gate) * (up + 1), with both clamped at 7 */
};

/* D[M,N] = A[M,K] * W[N,K]^T (+ bias[N]). D must not overlap the inputs. */
typedef struct tilesweep_gemm_args {
  size_t size; /* sizeof(tilesweep_gemm_args) */
  int32_t backend;
  int32_t dtype; /* Of D and the bias: bf16 or fp16. */
  int32_t scaling;
  int32_t groups; /* Above 0 for a grouped product: W is then [groups][N][K], and the bias [groups][N]. */
  int64_t m, n, k;
  const void* a;
  const void* w;
  void* d;
  int64_t lda, ldw, ldd; /* 0 for dense rows. */
  const void* bias;
  const float* a_scale;
  const float* w_scale;
  int32_t a_scale_per_tensor, w_scale_per_tensor;
  const int32_t* offsets; /* On the device: each group's end row, ascending. Later rows are not written. */
  /* Optional device memory, at a multiple of 256 bytes and with any contents, that nothing else uses while
   * the call runs. If it is null or too small, the library uses one of its own. */
  void* workspace;
  size_t workspace_bytes;
  int32_t group_size, zero_points; /* For TILESWEEP_INT4: as W was packed. */
  /* With one, the first N / 2 rows of W and of the bias are gates, the rest are ups, and D is [M][N / 2]. */
  int32_t activation;
  /* 1 promises that no work that is still queued or running writes W or the offsets. The kernel then starts
   * to read W while the one before it in the stream runs. */
  int32_t constant_weights;
} tilesweep_gemm_args;

/* 4-bit weights W[groups][N][K] in two forms: the standard one of checkpoints, and the packed one that the
 * kernels read. All arrays are dense, and on the back end's device. K is a multiple of the group's size.
 *
 *   scaling          a weight is                          scales             columns in a group
 *   TILESWEEP_INT4   (code - zero) * scale, as `dtype`    `dtype`            32, 64, 128 or K
 *   TILESWEEP_MXFP4  e2m1(code) * 2^(scale - 127)         bytes (E8M0)       32
 *   TILESWEEP_NVFP4  e2m1(code) * scale * global_scale    bytes (OCP E4M3)   16
 *
 * The packed form is the same for every back end and config, but may change between releases. */
typedef struct tilesweep_pack_args {
  size_t size; /* sizeof(tilesweep_pack_args) */
  int32_t backend;
  int32_t dtype; /* Of INT4's scales, and so of the activations: bf16 or fp16. The FP4 formats serve both. */
  int32_t scaling;
  int32_t groups;      /* The number of matrices. 0 means one. */
  int32_t group_size;  /* For INT4: 32, 64, 128 or K. 0 means 128. */
  int32_t zero_points; /* For INT4: 1 if there are `zeros`. Otherwise every zero point is 8. */
  int64_t n, k;
  /* The standard form. Only the low 4 bits of a code or a zero point count. */
  uint8_t* codes; /* [groups][N][K] */
  void* scales;   /* [groups][N][K / group] */
  uint8_t* zeros; /* Like the scales. */
  /* For NVFP4: 1 value, one for each matrix, or one for each row of each matrix. Null means 1.0. */
  const float* global_scale;
  int64_t global_scale_count;
  /* The packed form. */
  void* packed; /* Of tilesweep_packed_size bytes, at a multiple of 16. The matrices follow each other. */
  float* row_scales; /* [groups][N], for MXFP4 and NVFP4. In NVFP4 they are each row's global scale. */
} tilesweep_pack_args;

enum tilesweep_step_kind {
  /* h = x + residual, and y = h / sqrt(mean(h^2) + epsilon) * weight, with the mean over each row. */
  TILESWEEP_RMS_NORM = 0,
  TILESWEEP_GATED_ACTIVATION = 1, /* x is [M][2 K]: a row's gates, then its ups. */
  TILESWEEP_QUANT_STATIC = 2      /* y = x, for TILESWEEP_SCALE_TENSOR alone. */
};
/* Whether a step quantises y to FP8, and which elements then share a scale. */
enum tilesweep_quantization {
  TILESWEEP_NOT_QUANTIZED = 0,
  TILESWEEP_SCALE_ROW = 1,   /* It writes scale[M]. */
  TILESWEEP_SCALE_BLOCK = 2, /* It writes scale[M][ceil(K/128)]. */
  TILESWEEP_SCALE_TENSOR = 3 /* It reads scale[0]. */
};

/* One of the steps between the products, with its result y[M][K]. docs/fused-steps.md gives the rounding.
 * Outputs must not overlap the inputs, but `new_residual` may be `residual`, and a norm's unquantised y may
 * be x. */
typedef struct tilesweep_step_args {
  size_t size; /* sizeof(tilesweep_step_args) */
  int32_t backend;
  int32_t dtype; /* Of x, the residuals and an unquantised y: bf16 or fp16. */
  int32_t kind;
  int32_t quantization;
  int64_t m, k;
  const void* x;
  void* y;
  float* scale;
  int64_t ldx, ldy; /* 0 for dense rows. */
  /* For TILESWEEP_RMS_NORM. */
  const void* weight;   /* [K] */
  const void* residual; /* Optional. With one, `new_residual` gets h. */
  void* new_residual;
  int64_t ldr; /* Of both residuals. */
  float epsilon;
  int32_t weight_is_fp32; /* Otherwise it has `dtype`. */
  /* For TILESWEEP_GATED_ACTIVATION. */
  int32_t activation;
  int32_t interleaved; /* 1 if the gates are the even columns of x, and the ups the odd ones. */
} tilesweep_step_args;

/* Finds q and scale with x ~ q * scale. */
typedef struct tilesweep_quantize_args {
  size_t size; /* sizeof(tilesweep_quantize_args) */
  int32_t backend;
  int32_t dtype;      /* Of x: bf16, fp16 or fp32. */
  int32_t q_dtype;    /* FP8 or INT8. */
  int32_t group_size; /* 0 for scale[M], or 128 for scale[M][ceil(K/128)]. */
  int64_t m, k;
  const void* x;
  void* q;
  float* scale;
  int64_t ldx, ldq; /* 0 for dense rows. */
} tilesweep_quantize_args;

/* A mixture-of-experts layer with E experts, hidden size H and intermediate size I:
 *
 *   y[t] = the sum over j of topk_weights[t][j] * down(activation(gate_up(x[t]))),
 *
 * where both products are those of expert topk_ids[t][j]. An id outside [0, E) adds nothing. With FP8
 * weights, the input of each product is quantised as tilesweep_quantize does it. */
typedef struct tilesweep_moe_args {
  size_t size; /* sizeof(tilesweep_moe_args) */
  int32_t backend;
  int32_t dtype;          /* Of x, y and the biases: bf16 or fp16. */
  int32_t scaling;        /* Of both weights. */
  int32_t activation;     /* Not TILESWEEP_NO_ACTIVATION. */
  int32_t experts, top_k; /* Each from 1 to 2048. */
  int64_t tokens, hidden, intermediate;
  const void* x;            /* [tokens][H] */
  void* y;                  /* [tokens][H]. It may be x. */
  int64_t ldx, ldy;         /* 0 for dense rows. All other arrays are dense. */
  const void* topk_ids;     /* [tokens][top_k] */
  const void* topk_weights; /* [tokens][top_k] */
  int32_t ids_are_int64;    /* Otherwise they are int32. */
  int32_t weights_are_fp32; /* Otherwise topk_weights has `dtype`. */
  /* Each is the `w`, `w_scale` or `bias` of a grouped product. */
  const void* w_gate_up; /* [E][2 I][H]: an expert's gates, then its ups. */
  const void* w_down;    /* [E][H][I] */
  const float *gate_up_scale, *down_scale;
  const void *gate_up_bias, *down_bias;
  int32_t gate_up_scale_per_expert, down_scale_per_expert; /* For TILESWEEP_ROW_SCALED: the scales are [E]. */
  int32_t gate_up_group_size, down_group_size;             /* For TILESWEEP_INT4: as each was packed. */
  int32_t gate_up_zero_points, down_zero_points;
  /* Device memory of tilesweep_moe_workspace_size bytes, at a multiple of 256 and with any contents, that
   * nothing else uses while the call runs. It is required. */
  void* workspace;
  size_t workspace_bytes;
} tilesweep_moe_args;

/* One layer of any family: a bundled one, your own, or one such as "aiter:GEMM-A16W16" or "vllm:fused_moe".
 */
typedef struct tilesweep_config_query {
  size_t size; /* sizeof(tilesweep_config_query) */
  const char* family;
  int64_t n, k;
  const char* fields;      /* The rest of the problem's key, as in "dtype=bf16 E=128". */
  const char* configs;     /* The folder of tables. The default is TILESWEEP_CONFIG_DIR. */
  const char* arch;        /* Such as "sm90". The default is the first GPU's, or else "cpu". */
  const char* device_name; /* In place of `arch`, for vLLM's and SGLang's files. */
} tilesweep_config_query;

/* `stream` is a CUstream, cudaStream_t or hipStream_t. The CPU ignores it, and has finished on return. The
 * first call that needs a kernel compiles it, or loads it from the cache on disk. */
TILESWEEP_API tilesweep_status tilesweep_gemm(const tilesweep_gemm_args* args, void* stream);
TILESWEEP_API tilesweep_status tilesweep_quantize(const tilesweep_quantize_args* args, void* stream);

/* Runs a fused step in one launch. */
TILESWEEP_API tilesweep_status tilesweep_step(const tilesweep_step_args* args, void* stream);
/* As tilesweep_warm_up and tilesweep_explain_gemm. A residual counts only if its pointer is not null. */
TILESWEEP_API tilesweep_status tilesweep_warm_up_steps(const tilesweep_step_args* const* steps, size_t count,
                                                       void* stream);
TILESWEEP_API tilesweep_status tilesweep_explain_step(const tilesweep_step_args* args, void* stream,
                                                      const char** json);

/* Sets *bytes to the size of `packed`. It reads no pointer and needs no device. */
TILESWEEP_API tilesweep_status tilesweep_packed_size(const tilesweep_pack_args* args, size_t* bytes);
/* Reads the standard form, and writes every byte of `packed` and `row_scales`. */
TILESWEEP_API tilesweep_status tilesweep_pack_4bit(const tilesweep_pack_args* args, void* stream);
/* Reads the packed form, and writes `codes`, `scales` and `zeros`. It ignores `global_scale`.
 *
 * Every bit comes back, but for two kinds of MXFP4 scale, which come back as the nearest that a row can hold:
 * one more than 2^127 below its row's largest, and that of a block of zeros if it is more than 2^12 above
 * those of all the row's other weights. A caller that needs those too compares once, and keeps its own. */
TILESWEEP_API tilesweep_status tilesweep_unpack_4bit(const tilesweep_pack_args* args, void* stream);

/* Sets *bytes to the workspace that the call can use: often 0, and never more than
 * TILESWEEP_MAX_WORKSPACE_BYTES. Pointers are not followed, but their alignment counts. */
TILESWEEP_API tilesweep_status tilesweep_gemm_workspace_size(const tilesweep_gemm_args* args, void* stream,
                                                             size_t* bytes);

/* Compiles and loads, on all cores, the kernels that these calls need at every M from 1 to their own. It
 * launches nothing on `stream`. Pointers are not followed and may be null, but a bias counts only if its
 * pointer is not.
 */
TILESWEEP_API tilesweep_status tilesweep_warm_up(const tilesweep_gemm_args* const* gemms, size_t gemm_count,
                                                 const tilesweep_quantize_args* const* quantizations,
                                                 size_t quantization_count, void* stream);

/* Sets *json to {"family", "file", "key", "tuned", "note", "config"} for the config that the call launches.
 * "file" is empty if the cost model chose it. The text lasts until this thread explains another call. */
TILESWEEP_API tilesweep_status tilesweep_explain_gemm(const tilesweep_gemm_args* args, void* stream,
                                                      const char** json);
TILESWEEP_API tilesweep_status tilesweep_explain_quantize(const tilesweep_quantize_args* args, void* stream,
                                                          const char** json);

/* Runs an MoE layer. It does not wait for the device. */
TILESWEEP_API tilesweep_status tilesweep_moe(const tilesweep_moe_args* args, void* stream);
/* Sets *bytes to the workspace that the call needs, which is also enough for fewer tokens. It depends only
 * on the back end, the scaling and the sizes. It reads no pointer and needs no device. */
TILESWEEP_API tilesweep_status tilesweep_moe_workspace_size(const tilesweep_moe_args* args, size_t* bytes);
/* As tilesweep_warm_up, for every number of tokens from 1 to each layer's own. */
TILESWEEP_API tilesweep_status tilesweep_warm_up_moe(const tilesweep_moe_args* const* layers, size_t count,
                                                     void* stream);
/* Sets *json to {"gate_up", "down"}, each as tilesweep_explain_gemm gives it. */
TILESWEEP_API tilesweep_status tilesweep_explain_moe(const tilesweep_moe_args* args, void* stream,
                                                     const char** json);

/* For a caller that launches a kernel itself. Reads the layer's table, and sets *json to {"file", "ranges"}.
 * The ranges ascend and cover every M. Each is {"to", "key", "tuned", "config"}, where "to" is its last M.
 * The text lasts until this thread calls the function again. It creates no context on a GPU. */
TILESWEEP_API tilesweep_status tilesweep_get_configs(const tilesweep_config_query* query, const char** json);

/* Has later calls, in every thread, search the tables in `folder` before all others, and read every table
 * again. Graphs that are already captured keep their kernels. */
TILESWEEP_API tilesweep_status tilesweep_use_tables(const char* folder);

/* Why this thread's last failed call failed. The text lasts until its next failure. */
TILESWEEP_API const char* tilesweep_last_error(void);
TILESWEEP_API const char* tilesweep_version(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
