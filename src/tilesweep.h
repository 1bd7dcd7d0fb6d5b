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
  TILESWEEP_UNSCALED = 0,   /* A and W have the output's type. */
  TILESWEEP_ROW_SCALED = 1, /* FP8, with a_scale[M] and w_scale[N], or one scale for a whole operand. */
  TILESWEEP_BLOCK_SCALED =
      2 /* FP8, with a_scale[M][ceil(K/128)] and w_scale[groups][ceil(N/128)][ceil(K/128)]. */
};

/* D[M,N] = A[M,K] * W[N,K]^T (+ bias[N]). D must not overlap the inputs. */
typedef struct tilesweep_gemm_args {
  size_t size; /* sizeof(tilesweep_gemm_args) */
  int32_t backend;
  int32_t dtype; /* Of D and the bias: bf16 or fp16. */
  int32_t scaling;
  int32_t groups; /* Above 0 for a grouped product: W is then [groups][N][K], and there is no bias. */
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
} tilesweep_gemm_args;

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
