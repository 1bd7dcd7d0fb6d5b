#include "families/hopper/cost_model.h"

#include <algorithm>
#include <bitset>
#include <cmath>
#include <numeric>

#include "kernels/scheduler/tile_order.h"
#include "support/arithmetic.h"

namespace tilesweep::hopper {
namespace {

// Limits that are close do not overlap perfectly, so this is a little above the largest.
double soft_max(std::initializer_list<double> limits, double sharpness) {
  const double largest = std::max(limits);
  double sum = 0;
  for (const double limit : limits) {
    if (limit > 0.3 * largest)
      sum += std::pow(static_cast<float>(limit / largest), static_cast<float>(sharpness));
  }
  return largest * std::pow(static_cast<float>(sum), static_cast<float>(1 / sharpness));
}

// A cluster must fit in one GPC, and GPCs differ in size. An H100 holds this many CTAs in
// clusters of 1 to 8, at one and at two CTAs an SM.
double resident_ctas(int cluster, int ctas_per_sm, const DeviceInfo& device) {
  constexpr std::array<std::array<int, kMaxClusterCtas>, 2> kOf132Sms{
      {{132, 132, 117, 120, 110, 102, 105, 120}, {264, 264, 237, 248, 235, 234, 224, 240}}};
  const int clusters = kOf132Sms.at(ctas_per_sm - 1).at(cluster - 1) * device.sm_count / (132 * cluster);
  return std::max(1, clusters) * cluster;
}

// The experts that get any rows, if each token picks its own evenly.
double active_groups(const Call& call) {
  const auto groups = static_cast<double>(call.groups);
  if (call.top_k == 0) return std::min(groups, static_cast<double>(call.m));
  const double tokens = static_cast<double>(call.m) / call.top_k;
  return std::max(1.0, groups * (1 - std::pow(std::max(0.0, 1 - call.top_k / groups), tokens)));
}

class CostModel {
 public:
  CostModel(const Tiling& tiling, const GemmFormat& format, const Call& call, const DeviceInfo& device,
            const CostCoefficients& coefficients)
      : t_(tiling),
        format_(format),
        call_(call),
        device_(device),
        c_(coefficients),
        partition_(tiling, call),
        resources_(tiling, format),
        layout_(shared_layout(tiling, format)),
        cluster_(tiling.multicast_ctas() * partition_.splits),
        groups_(active_groups(call)),
        tiles_m_(expected_tiles_m()),
        ctas_(tiles_m_ * static_cast<double>(partition_.tiles_n) * cluster_),
        slices_(ceil_div(partition_.k_tiles, partition_.splits) * resources_.slices) {
    const int per_sm = layout_.total <= kHalfSharedLimit ? resources_.ctas_per_sm : 1;
    waves_ = std::ceil(ctas_ / resident_ctas(cluster_, per_sm, device));
    tiles_per_sm_ = std::max(waves_, std::ceil(ctas_ / resident_ctas(cluster_, 1, device)));
    if (tiling.stream_k == 0) return;
    const auto clusters = static_cast<int>(resident_ctas(cluster_, per_sm, device)) / cluster_;
    const StreamK schedule = schedule_tiles(tiling, format, call, clusters);
    if (schedule.chains == 0) return;
    chain_length_ = schedule.length;
    busy_share_ = 1 - (1 - 1.0 * schedule.extra / schedule.length) / waves_;
  }

  double total_us() const {
    const double l2_us = l2_bytes() / c_.l2_bytes_per_ns / 1e3;
    const double body = soft_max({busiest_sm_us(), dram_us(), l2_us, power_us()}, c_.chip_blend);
    // Over many waves, CTAs that share a tile drift apart until L2 no longer holds it for the later one.
    const double drift =
        c_.drift_cost * (1 - 1 / waves_) * std::min(1.0, waves_ * slices_ / 4000) / t_.multicast_ctas();
    const double overheads =
        (tiles_m_ > 2 * groups_ ? drift : 0) + (t_.dynamic != 0 ? c_.dynamic_cost : 0) + stream_k_cost();
    const double start = c_.launch_us + (t_.multicast_ctas() > 1 ? c_.multicast_us : 0) +
                         (t_.host_tail != 0 ? 0 : c_.device_tail_us);
    const double queue =
        streams_narrow_weights(t_, format_, call_) ? c_.queue_us * bytes_in_flight() / 1e6 : 0;
    return start + body * (1 + overheads) + queue + last_epilogue_us();
  }

 private:
  double stream_k_cost() const {
    return chain_length_ == 0 ? 0 : (c_.chain_cost + c_.chain_link_cost * chain_length_) / waves_;
  }

  double microseconds(double cycles) const { return cycles / c_.clock_ghz / 1e3; }
  // The bytes of a row of W over those of a row of A.
  double weight_share() const {
    constexpr double kUnpackedBytes = 2 * four_bit::kPanelRows * four_bit::kRecordK;
    return format_.is_four_bit() ? format_.packed_layout(call_).record_bytes() / kUnpackedBytes : 1;
  }
  // The instructions for one MMA on 4-bit weights, over those of INT4 in bf16 with no zero points.
  double unpacking_work() const {
    if (!format_.is_four_bit()) return 0;
    const bool fp16 = call_.dtype == DType::fp16;
    if (format_.packed == four_bit::Format::int4) return fp16 || call_.zero_points ? 1.3 : 1;
    return (format_.packed == four_bit::Format::mxfp4 ? 1.4 : 1.9) + (fp16 ? 0.6 : 0);
  }
  double if_packed(double cycles) const { return format_.is_four_bit() ? cycles : 0; }
  double slice_bytes() const { return kRowBytes * (real_rows() + weight_share() * t_.block_n); }
  double real_rows() const {
    return std::min<double>(t_.block_m, static_cast<double>(call_.m) / (t_.gathered ? groups_ : 1));
  }
  double free_slices() const {
    return (t_.stages - (resources_.carries ? c_.carried_stages : 0)) * resources_.slices;
  }
  double outputs() const { return t_.block_m * t_.block_n; }
  // The neighbouring outputs of one row that are written together.
  double store_width() const { return t_.swap != 0 || t_.store_columns == 0 ? kWarpRows : store_chunk(t_); }
  double row_blocks() const { return resources_.max_rows / static_cast<double>(kMmaRows); }
  double tensor_cycles() const { return 2 * row_blocks() * t_.columns(); }
  double operand_bytes() const {
    return row_blocks() * kRowBytes * (weight_share() * kMmaRows + t_.columns()) + slice_bytes();
  }

  // A group's last tile is half full on average, and every group has one.
  double expected_tiles_m() const {
    if (!format_.grouped) return static_cast<double>(partition_.tiles_m);
    const double full = static_cast<double>(call_.m) / (t_.block_m * t_.cluster_shape().m);
    return std::max(groups_, std::hypot(full + 0.4 * groups_, 0.8 * groups_ / (1 + full / groups_)));
  }

  // One warpgroup's products follow each other, and FP8 accumulators are promoted between them.
  double warpgroup_cycles() const {
    const double columns = t_.columns();
    double block = 4 * std::max(columns / 2, c_.product_floor_cycles + columns / 4);
    if (resources_.partials > 0) {
      double promote = c_.promote_cycles;
      if (format_.block_scaled()) promote += t_.swap != 0 ? c_.swapped_scale_cycles : c_.scale_cycles;
      if (format_.block_scaled() && t_.swap == 0)
        promote += c_.scale_run_cycles / std::gcd(t_.columns(), kScaleBlock);
      block += ((resources_.carries ? c_.carried_drain_cycles : c_.drain_cycles) + promote * columns) /
               resources_.partials;
    }
    if (format_.is_four_bit()) block = std::hypot(block, c_.lone_unpack_cycles * unpacking_work());
    return resources_.row_blocks * block + if_packed(c_.unpack_stage_cycles) / resources_.slices;
  }

  double busiest_sm_us() const {
    const double scale_cycles =
        copies_a_scales(t_, format_, call_) ? c_.copied_row_cycles : c_.scale_row_cycles;
    const double gathers = real_rows() * ((format_.block_scaled() ? scale_cycles : 0) +
                                          (t_.gathered ? c_.gathered_row_cycles : 0));
    const double ring = (c_.load_latency_cycles + if_packed(c_.unpack_latency_cycles) +
                         c_.busy_stages * resources_.slices * tensor_cycles()) /
                        free_slices();
    const double issue = c_.issue_cycles + if_packed(c_.panel_cycles) * t_.block_n / four_bit::kPanelRows;
    const double slice = std::max(
        {tiles_per_sm_ * std::hypot(tensor_cycles(), row_blocks() * c_.unpack_cycles * unpacking_work()),
         tiles_per_sm_ * (operand_bytes() / c_.shared_bytes_per_cycle + gathers),
         tiles_per_sm_ * (slice_bytes() / c_.sm_bytes_per_cycle + c_.box_cycles), waves_ * ring,
         waves_ * (issue / resources_.slices), waves_ * warpgroup_cycles()});
    const double between_tiles = (waves_ - 1) * (c_.tile_cycles + epilogue_cycles(false)) +
                                 (chain_length_ > 0 ? c_.handover_cycles * outputs() : 0);
    return microseconds(slices_ * slice * busy_share_ +
                        between_tiles * (t_.ping_pong != 0 ? c_.ping_pong_exposure : 1));
  }

  double epilogue_cycles(bool last_tile) const {
    if (partition_.splits > 1) {
      return outputs() * (c_.reduce_cycles * (partition_.splits - 1) + c_.split_store_cycles) /
             partition_.splits;
    }
    if (t_.store_columns == 0) return outputs() * c_.direct_cycles;
    const double unstaged =
        last_tile ? 0 : std::max(0.0, 1 - 1.0 * t_.store_columns / (t_.columns() * resources_.row_blocks));
    return outputs() * (c_.staged_cycles + c_.stalled_cycles * unstaged + c_.box_row_cycles / store_width());
  }

  // The last K tile's products and the last stores overlap with nothing.
  double last_epilogue_us() const {
    const double reduction = c_.reduce_us + (layout_.output == layout_.stages ? c_.overlay_us : 0);
    return microseconds(epilogue_cycles(true) * tiles_per_sm_ / waves_ +
                        resources_.slices * tensor_cycles()) +
           (partition_.splits > 1 ? reduction : 0);
  }

  // Clusters go to the GPCs round-robin, and a GPC's requests for one tile are partly merged.
  // This gives the share of one GPC's first requests for A, and for W, that are for different tiles.
  std::pair<double, double> distinct_shares(int sm_groups) const {
    const int tiles_m = static_cast<int>(std::ceil(tiles_m_ / groups_));
    const int tiles_n = static_cast<int>(partition_.tiles_n);
    const int clusters = static_cast<int>(ctas_ / waves_ / cluster_);
    const int per_group = static_cast<int>(std::min<std::int64_t>(std::int64_t{tiles_m} * tiles_n, clusters));
    std::bitset<256> rows;
    std::bitset<256> columns;
    double requests = 0;
    for (int index = 0; index < per_group; index += sm_groups, ++requests) {
      const auto [m, n] = tile_at(index, tiles_m, tiles_n, t_.group_size_m);
      rows.set(m % rows.size());
      columns.set(n % columns.size());
    }
    if (requests == 0) return {1, 1};
    return {static_cast<double>(rows.count()) / requests, static_cast<double>(columns.count()) / requests};
  }

  // GPCs differ in size from card to card, so the round-robin may cover 8 of them or 7.
  double merged_share(double of_8, double of_7, double merging) const {
    const double unsteadiness =
        (t_.ping_pong != 0 ? c_.ping_pong_unmerging : c_.unmerging) * (1 - 1 / waves_);
    return std::pow(std::lerp(std::min(of_8, of_7), std::max(of_8, of_7), c_.worse_round),
                    merging / (1 + unsteadiness));
  }

  double l2_bytes() const {
    const auto [a_of_8, w_of_8] = distinct_shares(8);
    const auto [a_of_7, w_of_7] = distinct_shares(7);
    const double a_share = merged_share(a_of_8, a_of_7, c_.a_merging);
    const double w_share = merged_share(w_of_8, w_of_7, c_.w_merging);
    const auto [along_m, along_n] = t_.cluster_shape();
    const double rows = a_share * real_rows() / along_n + w_share * weight_share() * t_.block_n / along_m;
    // A store of under 128 bytes costs L2 as much as a whole line.
    const double stores =
        static_cast<double>(call_.m * call_.output_columns()) * c_.store_request_bytes / store_width();
    return ctas_ * slices_ * kRowBytes * rows * (cluster_ == 1 ? c_.lone_cta_traffic : 1) + stores;
  }

  // Each band of tile rows reads W again, and each wave its band of A, unless L2 still holds them.
  double dram_bytes() const {
    const double row_bytes = static_cast<double>(call_.k) * format_.input_bytes();
    const double w = static_cast<double>(call_.n) * row_bytes * weight_share();
    const double a = static_cast<double>(call_.m) / (t_.gathered ? call_.top_k : 1) * row_bytes;
    const double d = 2 * static_cast<double>(call_.m) * static_cast<double>(call_.output_columns());
    const double bands = std::max(1.0, tiles_m_ / groups_ / t_.group_size_m);
    const auto missed = [this](double bytes) {
      return std::clamp(bytes / (c_.l2_useful_share * static_cast<double>(device_.cache_bytes)) - 0.5, 0.0,
                        1.0);
    };
    const double w_reads = 1 + (std::min(bands, waves_) - 1) * missed(w);
    const double a_reads = 1 + std::max(0.0, waves_ / bands / groups_ - 1) * missed(a / bands / groups_);
    const double far_reads =
        c_.far_band_weight * std::min(bands - 1, 3.0) / waves_;  // By the other half of L2.
    const double far_a_reads = c_.far_a_weight * (1 - 1 / static_cast<double>(partition_.tiles_n));
    // Streamed weights leave A and D in L2 if they fit, and otherwise find little room there.
    const double crowding = missed(c_.crowding_weight * activation_bytes(format_, call_));
    const bool streamed = t_.stream_weights != 0;
    const double w_weight =
        streamed ? 1 - c_.streaming_gain + c_.crowded_cost * crowding / resources_.slices : 1;
    const double d_weight =
        c_.dram_write_weight * (streamed ? std::lerp(c_.streamed_writes, 1.0, crowding) : 1);
    return groups_ * w * w_weight * (w_reads + far_reads) + a * (a_reads + far_a_reads) * missed(a) +
           d_weight * d;
  }

  double bytes_in_flight() const {
    return free_slices() * kRowBytes * weight_share() * t_.block_n * ctas_ / waves_ /
           std::min(tiles_m_ / groups_, 4.0);
  }

  double dram_us() const {
    constexpr double kH100Gbps = 3352;
    // Too few bytes in flight leave the memory idle.
    const double filled = bytes_in_flight() / c_.bytes_to_saturate;
    const double starving = free_slices() < slices_ * waves_ ? c_.starving_cost / (filled * filled) : 0;
    const double losses = starving + c_.short_burst_cost / resources_.slices;
    return dram_bytes() * (1 + losses) /
           (c_.dram_efficiency * 1e3 * (device_.memory_gbps > 0 ? device_.memory_gbps : kH100Gbps));
  }

  // Warpgroups whose rows all lie past the end of M multiply nothing.
  double working_share() const {
    if (t_.swap != 0 || t_.team_warps() == 4 || partition_.splits > 1) return 1;
    if (format_.grouped || format_.block_scaled()) return 1;
    const int warpgroups = t_.team_warps() / 4;
    const auto working =
        call_.m / t_.block_m * warpgroups + ceil_div(call_.m % t_.block_m, resources_.row_blocks * kMmaRows);
    return static_cast<double>(working) / (tiles_m_ * t_.cluster_shape().m * warpgroups);
  }

  // Under full load the power limit sets the clock, so any saving of energy is also a saving of time.
  double power_us() const {
    const double tensor = (resources_.partials > 0 ? c_.fp8_energy : c_.tensor_energy) * tensor_cycles();
    const double on_sms = ctas_ * working_share() * slices_ * (tensor + c_.shared_energy * operand_bytes());
    return microseconds(on_sms / device_.sm_count);
  }

  const Tiling& t_;
  const GemmFormat& format_;
  const Call& call_;
  const DeviceInfo& device_;
  const CostCoefficients& c_;
  Partition partition_;
  Resources resources_;
  SharedLayout layout_;
  int cluster_;
  double groups_;
  double tiles_m_;
  double ctas_;
  double slices_;  // Of one tile.
  double waves_ = 1;
  double tiles_per_sm_ = 1;
  int chain_length_ = 0;   // 0 unless stream-K shares the last wave.
  double busy_share_ = 1;  // Of the whole waves' time.
};

}  // namespace

double estimate_us(const Tiling& tiling, const GemmFormat& format, const Call& call, const DeviceInfo& device,
                   const CostCoefficients& coefficients) {
  return CostModel(specialize(tiling, format, call), format, call, device, coefficients).total_us();
}

}  // namespace tilesweep::hopper
