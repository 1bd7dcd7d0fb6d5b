// 4-bit weights through the C interface, against the formats' definitions written out again.
#include <cmath>
#include <random>

#include "helpers/gpu.h"
#include "tilesweep.h"

namespace tilesweep {
namespace {

using Bytes = std::vector<u8>;

// Random weights in the standard form, with room for the packed one.
struct StandardWeights {
  StandardWeights(int scaling, int groups, std::int64_t n, std::int64_t k, int group,
                  bool zero_points = false, int dtype = TILESWEEP_BF16)
      : rows(std::max(groups, 1) * n),
        group_columns(group),
        codes(rows * k),
        zeros(zero_points ? rows * k / group : 0) {
    const bool int4 = scaling == TILESWEEP_INT4;
    std::mt19937 random(k);
    for (u8& code : codes) code = random() % 16;
    for (u8& zero : zeros) zero = random() % 16;
    for (std::int64_t i = 0; i < rows * k / group; ++i) {
      scales.push_back(int4 ? random() : scaling == TILESWEEP_MXFP4 ? 110 + random() % 20 : random() % 127);
      if (int4) scales.push_back(0x3c + random() % 4 + random() % 2 * 0x80);
    }
    row_scales.resize(int4 ? 0 : rows);
    args = {.size = sizeof args,
            .backend = TILESWEEP_CPU,
            .dtype = dtype,
            .scaling = scaling,
            .groups = groups,
            .group_size = int4 ? group : 0,
            .zero_points = zero_points ? 1 : 0,
            .n = n,
            .k = k,
            .codes = codes.data(),
            .scales = scales.data(),
            .zeros = zeros.data(),
            .row_scales = row_scales.data()};
    std::size_t bytes = 0;
    REQUIRE(tilesweep_packed_size(&args, &bytes) == TILESWEEP_OK);
    packed.assign(bytes, 0xff);
    args.packed = packed.data();
  }

  float narrow_to_float(u16 bits) const {
    return args.dtype == TILESWEEP_BF16 ? to_float(Bf16{bits}) : to_float(Fp16{bits});
  }
  u16 narrow(float value) const {
    return args.dtype == TILESWEEP_BF16 ? from_float<Bf16>(value).bits : from_float<Fp16>(value).bits;
  }

  float weight(std::int64_t row, std::int64_t column) const {
    constexpr std::array kE2m1{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
    const int code = codes[row * args.k + column];
    const std::int64_t group = (row * args.k + column) / group_columns;
    if (args.scaling == TILESWEEP_INT4) {
      return static_cast<float>(code - (zeros.empty() ? 8 : zeros[group])) *
             narrow_to_float(scales[2 * group] + 256 * scales[2 * group + 1]);
    }
    const float value = code < 8 ? kE2m1.at(code) : -kE2m1.at(code - 8);
    if (args.scaling == TILESWEEP_MXFP4) return std::ldexp(value, scales[group] - 127);
    const float global =
        args.global_scale == nullptr ? 1 : args.global_scale[row * args.global_scale_count / rows];
    return value * to_float(Fp8Ocp{scales[group]}) * global;
  }

  tilesweep_gemm_args product() const {
    return {.size = sizeof(tilesweep_gemm_args),
            .backend = TILESWEEP_CPU,
            .dtype = args.dtype,
            .scaling = args.scaling,
            .n = args.n,
            .k = args.k,
            .w = packed.data(),
            .w_scale = row_scales.data(),
            .group_size = args.group_size,
            .zero_points = args.zero_points};
  }

  // Packs, and multiplies each matrix by `gain` times the identity. Counts the outputs that are wrong.
  int wrong_outputs(float gain = 1) {
    REQUIRE(tilesweep_pack_4bit(&args, nullptr) == TILESWEEP_OK);
    tilesweep_gemm_args call = product();
    call.groups = args.groups;
    call.m = rows / args.n * args.k;
    std::vector<u16> a(call.m * args.k);
    std::vector<u16> d(call.m * args.n);
    std::vector<std::int32_t> ends;
    for (std::int64_t m = 0; m < call.m; ++m) a[m * args.k + m % args.k] = narrow(gain);
    for (int group = 1; group <= args.groups; ++group) ends.push_back(static_cast<int>(group * args.k));
    call.a = a.data();
    call.d = d.data();
    call.offsets = ends.data();
    REQUIRE(tilesweep_gemm(&call, nullptr) == TILESWEEP_OK);
    int wrong = 0;
    for (std::int64_t i = 0; i < std::ssize(d); ++i) {
      const std::int64_t m = i / args.n;
      const float expected = gain * weight(m / args.k * args.n + i % args.n, m % args.k);
      wrong += narrow_to_float(d[i]) != narrow_to_float(narrow(expected)) ? 1 : 0;
    }
    return wrong;
  }

  bool comes_back() {
    REQUIRE(tilesweep_pack_4bit(&args, nullptr) == TILESWEEP_OK);
    const std::array before{codes, scales, zeros};
    for (Bytes* bytes : {&codes, &scales, &zeros}) std::ranges::fill(*bytes, 0xee);
    REQUIRE(tilesweep_unpack_4bit(&args, nullptr) == TILESWEEP_OK);
    return before == std::array{codes, scales, zeros};
  }

  std::int64_t rows;
  int group_columns;
  Bytes codes, zeros, scales, packed;
  std::vector<float> row_scales;
  tilesweep_pack_args args{};
};

std::vector<StandardWeights> weights_of_each_kind() {
  std::vector<StandardWeights> all;
  all.emplace_back(TILESWEEP_INT4, 0, 19, 160, 32, true);
  all.emplace_back(TILESWEEP_INT4, 0, 16, 192, 64);
  all.emplace_back(TILESWEEP_INT4, 2, 5, 256, 128, true, TILESWEEP_FP16);
  all.emplace_back(TILESWEEP_INT4, 0, 33, 141, 141, true);
  all.emplace_back(TILESWEEP_MXFP4, 3, 21, 96, 32);
  all.emplace_back(TILESWEEP_NVFP4, 2, 18, 144, 16);
  return all;
}

TEST_CASE("packed weights multiply as their formats define, and unpack to the same bits", "[four_bit]") {
  for (StandardWeights& w : weights_of_each_kind()) {
    CAPTURE(w.args.scaling, w.args.k);
    CHECK(w.wrong_outputs() == 0);
    CHECK(w.comes_back());
  }
}

TEST_CASE("weights that take several threads to pack come back too", "[four_bit]") {
  CHECK(StandardWeights(TILESWEEP_MXFP4, 3, 250, 2880, 32).comes_back());
}

TEST_CASE("NVFP4's global scale may be one, one for each matrix or one for each row", "[four_bit]") {
  StandardWeights w(TILESWEEP_NVFP4, 2, 3, 48, 16);
  const std::array scales{0.3F, 7.0F, 1e-4F, 2.5F, 11.0F, 0.01F};
  w.args.global_scale = scales.data();
  w.args.global_scale_count = GENERATE(1, 2, 6);
  CHECK(w.wrong_outputs() == 0);
  CHECK(w.row_scales.back() == scales.at(w.args.global_scale_count - 1));
}

TEST_CASE("MXFP4 keeps scales of any size, and a block of zeros does not hide the others", "[four_bit]") {
  StandardWeights w(TILESWEEP_MXFP4, 0, 4, 64, 32);
  std::ranges::copy(Bytes{250, 130, 3, 0, 100, 112, 60, 200}, w.scales.begin());
  for (const int row : {2, 3}) std::fill_n(w.codes.begin() + std::ptrdiff_t{64} * row + 32, 32, 8);
  CHECK(w.wrong_outputs() == 0);
  CHECK(w.row_scales == std::vector{0x1p123F, 0x1p-124F, 0x1p-15F, 0x1p-55F});
  CHECK_FALSE(w.comes_back());
  CHECK(w.scales == Bytes{250, 130, 3, 0, 100, 112, 60, 72});

  w.scales[1] = 255;
  CHECK(w.comes_back());
  CHECK(std::isnan(w.row_scales[0]));
}

TEST_CASE("bad 4-bit arguments are refused by name", "[four_bit]") {
  StandardWeights w(TILESWEEP_INT4, 0, 4, 256, 128);
  const auto packing = [&](auto change) {
    tilesweep_pack_args args = w.args;
    change(args);
    return std::string(
        tilesweep_pack_4bit(&args, nullptr) == TILESWEEP_INVALID_ARGUMENT ? tilesweep_last_error() : "");
  };
  const float one = 1;
  CHECK_THAT(packing([](auto& args) { args.scaling = TILESWEEP_UNSCALED; }), mentions("scaling is 0"));
  CHECK_THAT(packing([](auto& args) { args.group_size = 16; }), mentions("group_size is 16"));
  CHECK_THAT(packing([](auto& args) { args.k = 192; }), mentions("multiple of the group size, 128"));
  CHECK_THAT(packing([](auto& args) { args.zero_points = 1; }), mentions("zeros is null"));
  CHECK_THAT(packing([](auto& args) { args.zeros = args.codes; }), mentions("zero_points is 0"));
  CHECK_THAT(packing([&](auto& args) { args.packed = &w.packed[8]; }), mentions("multiple of 16"));
  CHECK_THAT(packing([&](auto& args) { args.global_scale = &one; }), mentions("needs TILESWEEP_NVFP4"));
  CHECK_THAT(packing([](auto& args) { args.scaling = TILESWEEP_MXFP4; }), mentions("need TILESWEEP_INT4"));

  std::vector<u16> a(256);
  std::vector<u16> d(4);
  const auto multiplying = [&](auto change) {
    tilesweep_gemm_args args = w.product();
    args.m = 1, args.a = a.data(), args.d = d.data();
    change(args);
    return std::string(tilesweep_gemm(&args, nullptr) == TILESWEEP_INVALID_ARGUMENT ? tilesweep_last_error()
                                                                                    : "");
  };
  CHECK_THAT(multiplying([](auto& args) { args.ldw = 256; }), mentions("ldw must be 0"));
  CHECK_THAT(multiplying([&](auto& args) { args.w = &w.packed[2]; }), mentions("multiple of 16"));
  CHECK_THAT(multiplying([&](auto& args) { args.a_scale = &one; }), mentions("a_scale is given"));
  CHECK_THAT(multiplying([](auto& args) { args.scaling = TILESWEEP_NVFP4, args.group_size = 0; }),
             mentions("w_scale is null"));
}

TEST_CASE("a caller from before the 4-bit fields passes a shorter struct", "[four_bit]") {
  tilesweep_gemm_args args{
      .size = offsetof(tilesweep_gemm_args, group_size), .backend = TILESWEEP_CPU, .k = 8, .group_size = -1};
  CHECK(tilesweep_gemm(&args, nullptr) == TILESWEEP_OK);
  args.size = sizeof args;
  CHECK(tilesweep_gemm(&args, nullptr) == TILESWEEP_INVALID_ARGUMENT);
}

TEST_CASE("a GPU packs and unpacks as the CPU does", "[four_bit][gpu]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  Device& device = gpu_harness()->device();
  const Stream stream = gpu_harness()->stream();
  std::vector<StandardWeights> all = weights_of_each_kind();
  all.emplace_back(TILESWEEP_MXFP4, 3, 1000, 2880, 32);
  for (StandardWeights& w : all) {
    CAPTURE(w.args.scaling, w.args.k);
    REQUIRE(tilesweep_pack_4bit(&w.args, nullptr) == TILESWEEP_OK);
    std::vector<Buffer> buffers;
    const auto upload = [&]<typename T>(const std::vector<T>& host) -> T* {
      if (host.empty()) return nullptr;
      void* data = buffers.emplace_back(device.allocate(host.size() * sizeof(T))).get();
      device.copy(data, host.data(), host.size() * sizeof(T), stream);
      return static_cast<T*>(data);
    };
    const auto holds = [&]<typename T>(const void* data, const std::vector<T>& host) {
      std::vector<T> found(host.size());
      if (!host.empty()) device.copy(found.data(), data, host.size() * sizeof(T), stream);
      return found == host;
    };
    tilesweep_pack_args args = w.args;
    args.backend = static_cast<int>(device.info().backend);
    args.codes = upload(w.codes), args.scales = upload(w.scales), args.zeros = upload(w.zeros);
    args.packed = upload(Bytes(w.packed.size()));
    args.row_scales = upload(std::vector<float>(w.row_scales.size()));
    REQUIRE(tilesweep_pack_4bit(&args, stream) == TILESWEEP_OK);
    CHECK(holds(args.packed, w.packed));
    CHECK(holds(args.row_scales, w.row_scales));

    args.codes = upload(Bytes(w.codes.size()));
    args.scales = upload(Bytes(w.scales.size()));
    args.zeros = upload(Bytes(w.zeros.size()));
    REQUIRE(tilesweep_unpack_4bit(&args, stream) == TILESWEEP_OK);
    CHECK((holds(args.codes, w.codes) && holds(args.scales, w.scales) && holds(args.zeros, w.zeros)));
  }
}

}  // namespace
}  // namespace tilesweep
