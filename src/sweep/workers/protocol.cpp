#include "sweep/workers/protocol.h"

#include <cstring>

namespace tilesweep {

std::string encode_message(const nlohmann::json& message) {
  std::string bytes(sizeof(std::size_t), '\0');
  nlohmann::json::to_msgpack(message, bytes);
  const std::size_t length = bytes.size() - sizeof length;
  std::memcpy(bytes.data(), &length, sizeof length);
  return bytes;
}

std::optional<nlohmann::json> take_message(std::string& bytes) {
  std::size_t length = 0;
  if (bytes.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, bytes.data(), sizeof length);
  if (bytes.size() - sizeof length < length) return std::nullopt;
  const char* const begin = bytes.data() + sizeof length;
  nlohmann::json message = nlohmann::json::from_msgpack(begin, begin + length);
  bytes.erase(0, sizeof length + length);
  return message;
}

}  // namespace tilesweep
