#include "families/hopper/program.h"

#include "device/kernel_source.h"
#include "families/gemm_traits.h"

namespace tilesweep::hopper {
namespace {

// The text and the operand list of one wgmma instruction; see kernels/hopper/wgmma.cuh.
std::string mma_macros(int columns, DType input) {
  const int accumulators = columns / 2;
  std::string placeholders = "%0";
  std::string operands = "\"+f\"(v[0])";
  for (int i = 1; i < accumulators; ++i) {
    placeholders += fmt::format(",%{}", i);
    operands += fmt::format(",\"+f\"(v[{}])", i);
  }
  const bool fp8 = input == DType::fp8;
  const char* types = input == DType::fp16 ? "k16.f32.f16.f16" : "k16.f32.bf16.bf16";
  const std::string from_registers = fmt::format(
      "#define TS_MMA_FROM_REGISTERS_TEXT \"wgmma.mma_async.sync.aligned.m64n{}{} {{{}}}, "
      "{{%{},%{},%{},%{}}}, %{}, "
      "1, 1, 1, 0;\"\n",
      columns, types, placeholders, accumulators, accumulators + 1, accumulators + 2, accumulators + 3,
      accumulators + 4);
  return from_registers +
         fmt::format(
             "#define TS_MMA_N {0}\n"
             "#define TS_MMA_ACCUMULATORS(v) {1}\n"
             "#define TS_MMA_TEXT \"{{ .reg .pred add; setp.ne.b32 add, %{6}, 0; "
             "wgmma.mma_async.sync.aligned.m64n{0}{2} {{{3}}}, %{4}, %{5}, add, 1, 1{7}; }}\"\n",
             columns, operands, fp8 ? "k32.f32.e4m3.e4m3" : types, placeholders, accumulators,
             accumulators + 1, accumulators + 2, fp8 ? "" : ", 0, 0");
}

std::string tail_macros(const Tiling& tiling, const Call& call) {
  static constexpr const char* kText = "#define TS_HOT_LOOP {}\n#define TS_TAIL_NUMBER {}\n";
  if (tiling.host_tail == 0) return fmt::format(kText, false, 0);
  const Partition partition(tiling, call);
  return KLoopTail::dispatch(KLoopTail::of(partition.k_tiles / partition.splits),
                             [](auto tail) { return fmt::format(kText, tail.kHasHotLoop, tail.kNumber); });
}

}  // namespace

Program write_program(const Tiling& tiling, const GemmFormat& format, const Call& call) {
  const Resources resources(tiling, format);
  const int chunk = store_chunk(tiling);
  std::string text = gemm_traits_macro(format, call) +
                     mma_macros(tiling.columns(), format.input_dtype(call)) + tail_macros(tiling, call);
  const auto define = [&text](const char* name, auto value) {
    text += fmt::format("#define TS_{} {:d}\n", name, value);
  };
  define("SWAP", tiling.swap);
  define("ROW_BLOCKS", resources.row_blocks);
  define("SLICES", resources.slices);
  define("PARTIALS", resources.partials);
  define("CARRY", resources.carries);
  define("PING_PONG", tiling.ping_pong);
  define("CONSUMER_WARPS", tiling.warps);
  define("THREADS", resources.threads);
  define("MIN_CTAS_PER_SM", resources.ctas_per_sm);
  define("CONSUMER_REGISTERS", resources.consumer_registers);
  define("PRODUCER_REGISTERS", resources.producer_registers);
  define("SPLIT_K", tiling.splits > 1);
  define("STREAM_K", can_stream_k(tiling, format));
  define("PEEL_REMAINDER", tiling.peel_remainder);
  // Multicast is compiled in so that one program serves every cluster shape, except in the smallest tiles,
  // where its few instructions cost measurable time.
  define("MULTICAST", tiling.multicast_ctas() > 1 || tiling.block_m > 32);
  define("DYNAMIC_SCHEDULER", tiling.dynamic);
  define("STORE_COLUMNS", chunk);
  define("STORE_BUFFERS", chunk == 0 ? 1 : tiling.store_columns / buffer_columns(chunk));
  define("STORE_PAIRS", call.output_aligned && call.ldd % 2 == 0 && call.output_columns() % 2 == 0);
  return {text + kernel_source(source_file(format)), "tilesweep_gemm_hopper"};
}

}  // namespace tilesweep::hopper
