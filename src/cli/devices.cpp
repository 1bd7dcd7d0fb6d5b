#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "device/device.h"
#include "report/text_table.h"

namespace tilesweep::cli {
namespace {

void print_devices_json(const std::vector<Discovery>& discoveries) {
  auto devices = nlohmann::ordered_json::array();
  auto unavailable = nlohmann::ordered_json::array();
  for (const Discovery& found : discoveries) {
    const std::string_view backend = backend_name(found.backend);
    for (const DeviceInfo& device : found.devices) {
      devices.push_back({{"id", device.id},
                         {"backend", backend},
                         {"name", device.name},
                         {"arch", device.arch},
                         {"uuid", device.uuid},
                         {"sm_count", device.sm_count},
                         {"cache_bytes", device.cache_bytes},
                         {"memory_bytes", device.memory_bytes},
                         {"memory_gbps", device.memory_gbps},
                         {"driver", device.driver},
                         {"compiler", device.compiler}});
    }
    if (!found.problem.empty()) unavailable.push_back({{"backend", backend}, {"reason", found.problem}});
  }
  const nlohmann::ordered_json listing{{"devices", devices}, {"unavailable", unavailable}};
  fmt::print("{}\n", listing.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_devices_text(const std::vector<Discovery>& discoveries) {
  TextTable table({{"device"},
                   {"name"},
                   {"arch"},
                   {"SMs or cores", Align::right},
                   {"cache MiB", Align::right},
                   {"memory GiB", Align::right},
                   {"driver"},
                   {"compiler"}});
  std::string problems;
  for (const Discovery& found : discoveries) {
    for (const DeviceInfo& device : found.devices) {
      table.add_row({device.id, device.name, device.arch, std::to_string(device.sm_count),
                     std::to_string(device.cache_bytes >> 20), std::to_string(device.memory_bytes >> 30),
                     device.driver, device.compiler.substr(0, device.compiler.find(" -"))});
    }
    if (found.problem.empty()) continue;
    problems +=
        fmt::format("{} is not available: {}\n", backend_name(found.backend), printable(found.problem));
  }
  fmt::print("{}{}{}", table.text(), problems.empty() ? "" : "\n", problems);
}

const Command devices_command([](CLI::App& program) {
  CLI::App* command =
      program.add_subcommand("devices", "List the devices, and say why a back end found none");
  const CLI::Option* json = command->add_flag("--json")->description("Print JSON");
  command->callback([json] { (*json ? print_devices_json : print_devices_text)(discover_devices()); });
});

}  // namespace
}  // namespace tilesweep::cli
