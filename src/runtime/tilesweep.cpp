#include "tilesweep.h"

#include <array>
#include <atomic>
#include <cstdio>

#include "runtime/config_ranges.h"
#include "runtime/context.h"
#include "runtime/fork_guard.h"
#include "runtime/moe.h"

namespace tilesweep {
namespace {

// A fixed buffer, so that reporting a failure cannot fail.
thread_local std::array<char, 2048> last_error;

tilesweep_status fail(tilesweep_status status, const char* message) noexcept {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

std::atomic<bool> families_made = false;

void begin_call() {
  require_sound_fork();
  if (families_made) return;
  const ColdSection cold;
  bundled_families();
  families_made = true;
}

template <typename Work>
tilesweep_status guarded(const Work& work) noexcept {
  try {
    begin_call();
    work();
    return TILESWEEP_OK;
  } catch (const UsageError& error) {
    return fail(TILESWEEP_INVALID_ARGUMENT, error.what());
  } catch (const TableError& error) {
    return fail(TILESWEEP_BAD_TABLE, error.what());
  } catch (const CompileError& error) {
    return fail(TILESWEEP_COMPILE_ERROR, error.what());
  } catch (const DeviceError& error) {
    return fail(TILESWEEP_DEVICE_ERROR, error.what());
  } catch (const std::exception& error) {
    return fail(TILESWEEP_FAILED, error.what());
  }
}

template <typename Args>
tilesweep_status launch_call(const Args* args, Stream stream) {
  return guarded([&] {
    const Request request = read_request(args, Pointers::required);
    if (request.empty()) return;
    const StreamScope scope(request.backend, stream);
    prepared_call(request, scope).launch(request, stream);
  });
}

// The text lasts until this thread's next call.
const char* explanation_text(const nlohmann::json& json) {
  thread_local std::string text;
  text = json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return text.c_str();
}

template <typename Args>
tilesweep_status explain_call(const Args* args, Stream stream, const char** json) {
  return guarded([&] {
    const Request request = read_request(args, Pointers::ignored);
    if (json == nullptr) throw UsageError("json is null");
    if (request.empty()) throw UsageError("an empty call launches nothing");
    const ConfigChoice& selection = prepared_call(request, StreamScope(request.backend, stream)).selection;
    *json = explanation_text(explanation(*request.family, selection));
  });
}

tilesweep_status convert_weights(const tilesweep_pack_args* args, Packing direction, Stream stream) {
  return guarded([&] {
    const PackRequest request = read_request(args, Pointers::required);
    if (request.weights.n == 0) return;
    const StreamScope scope(request.backend, stream);
    const ColdSection cold;
    Context::of(scope).convert(request.weights, direction, stream);
  });
}

using RequestsByBackend = std::map<Backend, std::vector<Request>>;

template <typename Args>
void collect_requests(const Args* const* list, std::size_t count, RequestsByBackend& requests) {
  if (list == nullptr && count > 0) throw UsageError("a list of {} calls is null", count);
  for (const Args* args : std::span(list, count)) {
    const Request request = read_request(args, Pointers::ignored);
    if (!request.empty()) requests[request.backend].push_back(request);
  }
}

void warm_up(const RequestsByBackend& requests, Stream stream) {
  const ColdSection cold;
  for (const auto& [backend, list] : requests) {
    const StreamScope scope(backend, stream);
    Context::of(scope).warm_up(list, stream);
  }
}

}  // namespace
}  // namespace tilesweep

tilesweep_status tilesweep_gemm(const tilesweep_gemm_args* args, void* stream) {
  return tilesweep::launch_call(args, stream);
}

tilesweep_status tilesweep_quantize(const tilesweep_quantize_args* args, void* stream) {
  return tilesweep::launch_call(args, stream);
}

tilesweep_status tilesweep_step(const tilesweep_step_args* args, void* stream) {
  return tilesweep::launch_call(args, stream);
}

tilesweep_status tilesweep_warm_up_steps(const tilesweep_step_args* const* steps, size_t count,
                                         void* stream) {
  return tilesweep::guarded([&] {
    tilesweep::RequestsByBackend requests;
    tilesweep::collect_requests(steps, count, requests);
    tilesweep::warm_up(requests, stream);
  });
}

tilesweep_status tilesweep_explain_step(const tilesweep_step_args* args, void* stream, const char** json) {
  return tilesweep::explain_call(args, stream, json);
}

tilesweep_status tilesweep_packed_size(const tilesweep_pack_args* args, size_t* bytes) {
  using namespace tilesweep;
  return guarded([&] {
    const four_bit::Weights weights = read_request(args, Pointers::ignored).weights;
    if (bytes == nullptr) throw UsageError("bytes is null");
    *bytes = weights.matrices * weights.layout.matrix_bytes(weights.n, weights.k);
  });
}

tilesweep_status tilesweep_pack_4bit(const tilesweep_pack_args* args, void* stream) {
  return tilesweep::convert_weights(args, tilesweep::Packing::pack, stream);
}

tilesweep_status tilesweep_unpack_4bit(const tilesweep_pack_args* args, void* stream) {
  return tilesweep::convert_weights(args, tilesweep::Packing::unpack, stream);
}

tilesweep_status tilesweep_gemm_workspace_size(const tilesweep_gemm_args* args, void* stream, size_t* bytes) {
  using namespace tilesweep;
  return guarded([&] {
    const Request request = read_request(args, Pointers::ignored);
    if (bytes == nullptr) throw UsageError("bytes is null");
    *bytes =
        request.empty() ? 0 : prepared_call(request, StreamScope(request.backend, stream)).workspace_bytes;
  });
}

tilesweep_status tilesweep_warm_up(const tilesweep_gemm_args* const* gemms, size_t gemm_count,
                                   const tilesweep_quantize_args* const* quantizations,
                                   size_t quantization_count, void* stream) {
  return tilesweep::guarded([&] {
    tilesweep::RequestsByBackend requests;
    tilesweep::collect_requests(gemms, gemm_count, requests);
    tilesweep::collect_requests(quantizations, quantization_count, requests);
    tilesweep::warm_up(requests, stream);
  });
}

tilesweep_status tilesweep_explain_gemm(const tilesweep_gemm_args* args, void* stream, const char** json) {
  return tilesweep::explain_call(args, stream, json);
}

tilesweep_status tilesweep_explain_quantize(const tilesweep_quantize_args* args, void* stream,
                                            const char** json) {
  return tilesweep::explain_call(args, stream, json);
}

tilesweep_status tilesweep_moe(const tilesweep_moe_args* args, void* stream) {
  using namespace tilesweep;
  return guarded([&] {
    const moe::LayerRequest request = moe::read_request(args, Pointers::required);
    if (request.layer.tokens > 0) launch_moe(request, StreamScope(request.layer.backend, stream));
  });
}

tilesweep_status tilesweep_moe_workspace_size(const tilesweep_moe_args* args, size_t* bytes) {
  return tilesweep::guarded([&] {
    if (bytes == nullptr) throw tilesweep::UsageError("bytes is null");
    *bytes = tilesweep::moe::workspace_size(args);
  });
}

tilesweep_status tilesweep_warm_up_moe(const tilesweep_moe_args* const* layers, size_t count, void* stream) {
  using namespace tilesweep;
  return guarded([&] {
    if (layers == nullptr && count > 0) throw UsageError("a list of {} layers is null", count);
    const ColdSection cold;
    std::map<Backend, std::vector<moe::LayerRequest>> requests;
    for (const tilesweep_moe_args* args : std::span(layers, count)) {
      const moe::LayerRequest request = moe::read_request(args, Pointers::ignored);
      if (request.layer.tokens > 0) requests[request.layer.backend].push_back(request);
    }
    for (const auto& [backend, list] : requests) warm_up_moe(list, StreamScope(backend, stream));
  });
}

tilesweep_status tilesweep_explain_moe(const tilesweep_moe_args* args, void* stream, const char** json) {
  using namespace tilesweep;
  return guarded([&] {
    const moe::LayerRequest request = moe::read_request(args, Pointers::ignored);
    if (json == nullptr) throw UsageError("json is null");
    if (request.layer.tokens == 0) throw UsageError("an empty call launches nothing");
    *json = explanation_text(explain_moe(request, StreamScope(request.layer.backend, stream)));
  });
}

tilesweep_status tilesweep_get_configs(const tilesweep_config_query* query, const char** json) {
  return tilesweep::guarded([&] {
    if (json == nullptr) throw tilesweep::UsageError("json is null");
    const tilesweep::ColdSection cold;
    thread_local std::string text;
    text = tilesweep::config_ranges(query);
    *json = text.c_str();
  });
}

tilesweep_status tilesweep_use_tables(const char* folder) {
  return tilesweep::guarded([&] {
    if (folder == nullptr) throw tilesweep::UsageError("folder is null");
    const tilesweep::ColdSection cold;
    tilesweep::use_tables(folder);
  });
}

const char* tilesweep_last_error(void) { return tilesweep::last_error.data(); }

const char* tilesweep_version(void) { return TILESWEEP_VERSION; }
