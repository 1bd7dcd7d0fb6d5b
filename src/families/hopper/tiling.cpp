#include "families/hopper/tiling.h"

#include <algorithm>
#include <numeric>

#include "families/fields.h"
#include "families/hopper/stream_k.h"
#include "support/arithmetic.h"

namespace tilesweep::hopper {
namespace {

std::vector<int> steps_between(int first, int last, int step) {
  std::vector<int> values;
  for (int value = first; value <= last; value += step) values.push_back(value);
  return values;
}

const Fields<Tiling>& fields() {
  static const Fields<Tiling> all = [] {
    std::vector<nlohmann::json> clusters;
    clusters.reserve(kClusterShapes.size());
    for (const auto [m, n] : kClusterShapes) clusters.push_back({m, n, 1});
    return Fields<Tiling>{
        {&Tiling::block_m, {"BLOCK_SIZE_M", steps_between(8, 256, 8)}},
        {&Tiling::block_n, {"BLOCK_SIZE_N", steps_between(8, 256, 8)}},
        {&Tiling::block_k, {"BLOCK_SIZE_K", {64, 128, 256, 512}}},
        {&Tiling::stages, {"num_stages", steps_between(2, kMaxStages, 1)}},
        {&Tiling::warps, {"num_warps", {4, 8, 12}}},
        {&Tiling::swap, Parameter::flag("SWAP_AB")},
        {&Tiling::ping_pong, Parameter::flag("PING_PONG")},
        {&Tiling::group_size_m, {"GROUP_SIZE_M", {1, 2, 4, 8, 16, 32}}},
        {&Tiling::store_columns, {"STORE_COLUMNS", {0, 64, 128, 256}}},
        {&Tiling::stream_weights, Parameter::flag("STREAM_WEIGHTS")},
        {&Tiling::host_tail, Parameter::choice("TAIL_DISPATCH", {"device", "host"})},
        {&Tiling::peel_remainder, Parameter::choice("K_REMAINDER", {"masked", "peeled"})},
        {&Tiling::splits, {"NUM_KSPLIT", steps_between(1, kMaxClusterCtas, 1)}},
        {&Tiling::dynamic, Parameter::choice("SCHEDULER", {"static", "dynamic"})},
        {&Tiling::cluster, Parameter::choice("ctas_per_cga", clusters)},
        {&Tiling::pair, Parameter::flag("PAIR_CTA")},
        {&Tiling::stream_k, Parameter::flag("STREAM_K").with_default(0)},
    };
  }();
  return all;
}

std::optional<ConfigError> check_packed_tile(const Tiling& tiling) {
  if (tiling.swap == 0) return {{"SWAP_AB", "must be true for 4-bit weights"}};
  if (tiling.block_k % four_bit::kRecordK != 0)
    return {{"BLOCK_SIZE_K", "must be 128 or more for 4-bit weights"}};
  if (tiling.peel_remainder != 0) return {{"K_REMAINDER", "must be \"masked\" for 4-bit weights"}};
  if (tiling.block_n % (four_bit::kPanelRows * tiling.cluster_shape().m) != 0)
    return {{"BLOCK_SIZE_N", "must be a multiple of 16 for each CTA that shares 4-bit weights"}};
  return std::nullopt;
}

// A config serves any group size, so it has room for the longest records.
int weight_tile_bytes(const Tiling& tiling, const GemmFormat& format) {
  if (!format.is_four_bit()) return tiling.block_n * tiling.block_k * format.input_bytes();
  const int record_bytes = format.packed_layout({.zero_points = true, .group_size = 32}).record_bytes();
  const int records =
      ceil_div(tiling.block_n, four_bit::kPanelRows) * ceil_div(tiling.block_k, four_bit::kRecordK);
  return round_up(records * record_bytes, 1024);
}

std::optional<ConfigError> check_tile(const Tiling& tiling, const GemmFormat& format) {
  const char* row_size = tiling.swap != 0 ? "BLOCK_SIZE_N" : "BLOCK_SIZE_M";
  const char* column_size = tiling.swap != 0 ? "BLOCK_SIZE_M" : "BLOCK_SIZE_N";
  if (tiling.ping_pong != 0 && tiling.warps != 8) return {{"PING_PONG", "needs num_warps = 8"}};
  const Resources resources(tiling, format);
  if (format.is_four_bit()) {
    if (auto error = check_packed_tile(tiling)) return error;
  } else if (resources.slices < 1 || resources.slices > 4) {
    return {{"BLOCK_SIZE_K", "must span 128 to 512 bytes"}};
  }
  if (resources.row_blocks > 2 || resources.max_rows - tiling.rows() >= kMmaRows) {
    return {{row_size,
             "must give each 4 warps of a tile one or two blocks of up to 64 rows; change it or num_warps"}};
  }
  if (!resources.registers_fit) return {{column_size, "gives more accumulators than the registers hold"}};
  if (tiling.rows() % kWarpRows != 0 && tiling.swap != 0 && format.block_scaled()) {
    return {{row_size, "must be a multiple of 16 with block scales"}};
  }
  if (tiling.store_columns != 0 && !tiling.can_stage()) {
    return {{"STORE_COLUMNS",
             "must be 0 unless BLOCK_SIZE_N, and BLOCK_SIZE_M without SWAP_AB, are multiples of 16"}};
  }
  if (tiling.peel_remainder != 0 && format.is_fp8()) {
    return {{"K_REMAINDER", "must be \"masked\" for FP8"}};
  }
  return std::nullopt;
}

std::optional<ConfigError> check_cluster(const Tiling& tiling, const GemmFormat& format) {
  const auto [along_m, along_n] = tiling.cluster_shape();
  if ((tiling.pair != 0) != (tiling.cluster == kPairAlongM)) {
    return {{"PAIR_CTA", "must be true exactly when ctas_per_cga is [2,1,1]"}};
  }
  if (tiling.block_n % (8 * along_m) != 0 || tiling.block_m % (8 * along_n) != 0) {
    return {{"ctas_per_cga", "must split each shared tile into runs of a multiple of 8 rows"}};
  }
  if (tiling.stream_k != 0 && (format.grouped || tiling.splits > 1 || tiling.dynamic != 0)) {
    return {{"STREAM_K", "must be false in a grouped family, with NUM_KSPLIT or with a dynamic SCHEDULER"}};
  }
  if (tiling.splits == 1) return std::nullopt;
  if (tiling.splits * along_m * along_n > kMaxClusterCtas) {
    return {{"NUM_KSPLIT", "times ctas_per_cga must not exceed 8 CTAs"}};
  }
  if (format.grouped) return {{"NUM_KSPLIT", "must be 1 in a grouped family"}};
  if (tiling.ping_pong != 0 || tiling.dynamic != 0 || tiling.store_columns != 0) {
    return {{"NUM_KSPLIT", "must be 1 with PING_PONG, a dynamic SCHEDULER or STORE_COLUMNS"}};
  }
  return std::nullopt;
}

}  // namespace

const std::vector<Parameter>& Tiling::parameters() { return fields().parameters(); }
Tiling Tiling::from(const Values& values) { return fields().read(values); }
Values Tiling::values() const { return fields().write(*this); }

Resources::Resources(const Tiling& tiling, const GemmFormat& format)
    : slices(tiling.block_k * format.input_bytes() / kRowBytes),
      row_blocks(ceil_div(tiling.rows(), tiling.team_warps() * kWarpRows)),
      max_rows(row_blocks * tiling.team_warps() * kWarpRows) {
  struct Budget {
    int at_launch;  // Registers for each thread, with a whole producer warpgroup.
    int consumer;
    int producer;
  };
  constexpr std::array<Budget, 3> kBudgets{{{255, 255, 255}, {168, 232, 40}, {128, 160, 32}}};
  constexpr int kMaxPartials = 4;
  const Budget budget = kBudgets.at(tiling.warps / 4 - 1);
  const bool fp8 = format.is_fp8();
  const int addressing = format.block_scaled() || format.grouped || row_blocks > 1 ? 32 : 24;
  const int accumulators = tiling.columns() / 2;
  if (fp8) {
    const int spare = (budget.consumer - addressing - 8) / accumulators - row_blocks;
    partials = std::max(1, std::min({spare, slices * row_blocks, kMaxPartials}));
  }
  // MMAs left in flight keep the tensor cores busy, but hold a stage back from the producers. In FP8 that
  // pays for wide tiles, unless three warpgroups cover each other's stalls. In 16 bits it pays unless several
  // warpgroups with large tiles do so.
  carries = fp8 ? tiling.columns() >= 112 && tiling.warps < 12
                : tiling.team_warps() == 4 || row_blocks * tiling.columns() < 128;
  // Two sets of unpacked weights, and the codes that are next.
  const int unpacking = format.is_four_bit() ? 44 : 0;
  carries = carries || format.is_four_bit();
  const int registers = (row_blocks + partials) * accumulators + addressing + unpacking;
  // ptxas requires each instruction's operands to fit in the registers that a thread has at launch, whatever
  // setmaxnreg grants later.
  registers_fit = registers <= budget.consumer && accumulators + 26 <= budget.at_launch;

  constexpr int kHeadroom = 16;  // With this many more, the compiler need not spill.
  const int producer_warps =
      1 + (tiling.gathered ? kGatherWarps : 1) + (format.block_scaled() ? 1 : 0) + tiling.dynamic;
  threads = 32 * (tiling.warps + producer_warps);
  if (registers + kHeadroom > budget.at_launch && tiling.warps > 4) {
    threads = 32 * (tiling.warps + 4);
    consumer_registers = budget.consumer;
    producer_registers = budget.producer;
  } else if (2 * (registers + (format.is_four_bit() ? 0 : kHeadroom)) <= 512 / (tiling.warps / 4 + 1)) {
    ctas_per_sm = 2;
  }
}

namespace {

// Of the bias and the row scales, as kernels/hopper/epilogue.cuh stages them.
int vector_bytes(const Tiling& tiling, const GemmFormat& format) {
  const Resources resources(tiling, format);
  const int copies = tiling.splits > 1 ? 1 : tiling.warps / 4;
  const int rows = tiling.splits > 1 ? resources.max_rows : resources.row_blocks * kMmaRows;
  const int along_m = format.row_scaled() ? 1 : 0;
  const int along_n = along_m + (tiling.bias ? 1 : 0) + (four_bit::has_row_scales(format.packed) ? 1 : 0);
  return 4 * copies *
         (tiling.swap != 0 ? along_n * rows + along_m * tiling.columns()
                           : along_m * rows + along_n * tiling.columns());
}

SharedLayout lay_out(const Tiling& tiling, const GemmFormat& format, int vector_bytes) {
  const Resources resources(tiling, format);
  const int max_m = tiling.swap != 0 ? tiling.columns() : resources.max_rows;
  const int max_n = tiling.swap != 0 ? resources.max_rows : tiling.columns();
  constexpr int kBoxAlignment = 128;
  SharedLayout layout{};
  layout.exchange = kControlBytes + vector_bytes;
  layout.scales = layout.exchange + (tiling.gated && tiling.swap != 0 ? tiling.warps * kExchangeBytes : 0);
  if (format.block_scaled()) {
    const int w_bytes = run_scale_bytes(max_n, scale_run(tiling.swap != 0, tiling.columns(), tiling.gated));
    layout.scales = round_up(layout.scales + (tiling.gathered ? 4 * max_m : 0), kBoxAlignment);
    layout.scale_chunk_bytes = round_up(kScaleChunk * (4 * max_m + w_bytes), kBoxAlignment);
    // A stage's scale entries are still read one stage after its release, and a gather fills the chunk after
    // the current one.
    layout.scale_entries = round_up(tiling.stages * resources.slices, kScaleChunk) + 2 * kScaleChunk;
  }
  layout.stages =
      round_up(layout.scales + layout.scale_entries / kScaleChunk * layout.scale_chunk_bytes, 1024);
  layout.stage_bytes = resources.slices * tiling.block_m * kRowBytes + weight_tile_bytes(tiling, format);
  layout.output = layout.stages + tiling.stages * layout.stage_bytes;

  // wgmma reads whole blocks of 64 rows, even past the end of the last stage.
  const int rows_past_end = format.is_four_bit() ? 0 : resources.max_rows - tiling.rows() - tiling.columns();
  const int read_end = layout.output + std::max(0, rows_past_end) * kRowBytes;
  int output_bytes = tiling.warps * tiling.store_columns * kWarpRows * 2;
  if (tiling.splits > 1) {
    output_bytes = (tiling.fragments() + kMaxClusterCtas - 1) * kFragmentBytes;
    const int limit = read_end <= kHalfSharedLimit ? kHalfSharedLimit : kSharedLimit;
    if (layout.output + output_bytes > limit) layout.output = layout.stages;
  }
  layout.total = std::max(read_end, layout.output + output_bytes);
  return layout;
}

}  // namespace

SharedLayout shared_layout(const Tiling& tiling, const GemmFormat& format) {
  return lay_out(tiling, format, vector_bytes(tiling, format));
}

int most_stages(Tiling tiling, const GemmFormat& format, int shared_bytes) {
  tiling.stages = std::min(kMaxStages, shared_bytes / shared_layout(tiling, format).stage_bytes);
  while (tiling.stages > 0 && shared_layout(tiling, format).total > shared_bytes) --tiling.stages;
  return tiling.stages;
}

std::optional<ConfigError> check_tiling(const Tiling& tiling, const GemmFormat& format) {
  if (auto error = check_tile(tiling, format)) return error;
  if (auto error = check_cluster(tiling, format)) return error;
  // What the epilogue needs depends on the call, and for_call makes room for it.
  if (const int bytes = lay_out(tiling, format, 0).total; bytes > kSharedLimit) {
    return {{"num_stages", fmt::format("needs {} bytes of shared memory with this tile; a CTA has {}", bytes,
                                       kSharedLimit)}};
  }
  return std::nullopt;
}

Partition::Partition(const Tiling& tiling, const Call& call)
    : tiles_m(
          std::min(call.m, ceil_div(call.m, tiling.block_m * tiling.cluster_shape().m) + call.groups - 1)),
      tiles_n(ceil_div(call.n, tiling.block_n * tiling.cluster_shape().n)),
      k_tiles(static_cast<int>(ceil_div(call.k, tiling.block_k))),
      splits(std::min(tiling.splits, k_tiles)) {}

bool can_stream_k(const Tiling& tiling, const GemmFormat& format) {
  const bool allowed = !format.grouped && tiling.splits == 1 && tiling.dynamic == 0 && tiling.host_tail == 0;
  const bool spares_registers = !format.block_scaled();
  return tiling.stream_k != 0 ||
         (allowed && spares_registers && tiling.block_m * tiling.block_n >= 128 * 160);
}

StreamK schedule_tiles(const Tiling& tiling, const GemmFormat& format, const Call& call, int clusters) {
  const Partition partition(tiling, call);
  const auto tiles = static_cast<int>(partition.tiles_m * partition.tiles_n);
  if (tiling.stream_k == 0) return whole_tiles(tiles, partition.k_tiles, clusters);
  const int slices = Resources(tiling, format).slices;
  // TMA fetches block scales in whole, aligned chunks.
  const int granule = format.block_scaled() ? kScaleChunk / slices : 1;
  return share_last_wave(tiles, partition.k_tiles, clusters, slices, granule);
}

Tiling for_call(Tiling tiling, const GemmFormat& format, const Call& call) {
  tiling.bias = call.bias;
  tiling.gated = call.gated();
  tiling.gathered = call.gathered();
  if (tiling.gated) {
    const int step = tiling.gate_pair_rows();
    tiling.block_n = std::max(step, tiling.block_n / step * step);
    if (tiling.block_n % (step * tiling.cluster_shape().m) != 0) tiling.set_cluster(0);
    if (tiling.swap != 0) tiling.store_columns = 0;
    if (tiling.swap == 0) tiling.splits = 1;
  }
  if (tiling.gathered) {
    if (tiling.cluster_shape().n > 1) tiling.set_cluster(0);
    tiling.dynamic = 0;  // The second gathering warp takes the scheduler's place.
  }
  const auto fits = [&] { return shared_layout(tiling, format).total <= kSharedLimit; };
  while (!fits() && tiling.stages > 2) --tiling.stages;
  if (!fits()) tiling.store_columns = 0;
  if (!fits()) tiling.block_k /= 2;
  return tiling;
}

Tiling specialize(const Tiling& config, const GemmFormat& format, const Call& call) {
  Tiling tiling = config;
  tiling.splits = Partition(tiling, call).splits;
  if (!call.output_aligned || call.ldd % 8 != 0 || call.n % 8 != 0) tiling.store_columns = 0;
  tiling = for_call(tiling, format, call);
  const Partition partition(tiling, call);
  // Parts of K that differ in length have different tails.
  if (partition.k_tiles % partition.splits != 0 || tiling.stream_k != 0) tiling.host_tail = 0;
  if (call.k % tiling.block_k == 0) tiling.peel_remainder = 0;
  return tiling;
}

bool copies_a_scales(const Tiling& tiling, const GemmFormat& format, const Call& call) {
  // TMA makes one L2 request for each row. With few scales, all SMs would queue for the same few lines.
  constexpr std::int64_t kFewestScales = 4096;
  const std::int64_t blocks = ceil_div(call.k, kScaleBlock);
  return format.block_scaled() && tiling.swap == 0 && !call.gathered() && tiling.block_m <= call.m &&
         blocks % kScaleChunk == 0 && call.m * blocks >= kFewestScales;
}

int store_chunk(const Tiling& tiling) {
  constexpr int kWidestSwizzle = 64;
  if (tiling.store_columns == 0) return 0;
  if (tiling.swap == 0) return std::gcd(tiling.output_columns(), kWidestSwizzle);
  if (tiling.columns() <= std::min(tiling.store_columns, 2 * kWidestSwizzle)) return tiling.columns();
  int chunk = kWidestSwizzle;
  while (tiling.columns() % chunk != 0) chunk -= 8;
  return chunk;
}

}  // namespace tilesweep::hopper
