#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tilesweep {

// The bytes of a file or pipe. Throws UsageError if it cannot be read or holds more than `max_bytes`.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes);

enum class Durability { synced, unsynced };

// Creates the folders above `path` and publishes the file by rename, so that readers see all of it or none.
// Throws Error and leaves the old file as it was if anything fails.
void write_file_atomically(const std::filesystem::path& path, std::string_view bytes,
                           Durability durability = Durability::synced);

// These remove the drafts that write_file_atomically left when it was killed: those of one file, and those of
// every file in a folder. Another process's write of such a file may fail meanwhile.
void remove_drafts_of(const std::filesystem::path& path);
void remove_drafts_in(const std::filesystem::path& folder);

// The value of an environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

}  // namespace tilesweep
