// Lets scripts/fit_cost_model.py run the Hopper cost model with coefficients of its choice.
#include "families/gemm/gemm.h"
#include "families/hopper/cost_model.h"

namespace tilesweep::hopper {
namespace {

struct Sample {
  Tiling tiling;
  GemmFormat format;
  Call call;
  DeviceInfo device;
};

Sample read_sample(const nlohmann::json& row) {
  const Family& family = family_named(row.at("family").get<std::string>());
  const auto config = nlohmann::json::parse(row.at("config").get<std::string>());
  const ProblemKey key = ProblemKey::parse(row.at("key").get<std::string>());
  return {Tiling::from(std::get<Config>(family.parse(config, row.at("arch").get<std::string>())).values),
          gemm_format(family).value(),
          family.call_for({family.name, row.at("m"), key}),
          {.sm_count = row.at("sm_count"),
           .cache_bytes = row.at("cache_bytes"),
           .memory_gbps = row.at("memory_gbps")}};
}

std::vector<Sample>& samples() {
  static std::vector<Sample> all;
  return all;
}

}  // namespace

// Takes a row of the database as a JSON object. False if its config is not legal for today's kernel.
extern "C" [[gnu::visibility("default")]] bool add_sample(const char* row) {
  try {
    samples().push_back(read_sample(nlohmann::json::parse(row)));
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

// `file` is the text of a coefficients file. Writes microseconds for each sample, and returns null or an
// error.
extern "C" [[gnu::visibility("default")]] const char* estimate_samples(const char* file, double* estimates) {
  try {
    const CostCoefficients coefficients{.file = nlohmann::json::parse(file)};
    for (const Sample& sample : samples())
      *estimates++ = estimate_us(sample.tiling, sample.format, sample.call, sample.device, coefficients);
    return nullptr;
  } catch (const std::exception& error) {
    static std::string message;
    message = error.what();
    return message.c_str();
  }
}

}  // namespace tilesweep::hopper
