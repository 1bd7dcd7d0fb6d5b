#include "device/rtc.h"

namespace tilesweep {
namespace {

std::string read_output(const Rtc::Output& output, void* program) {
  std::size_t count = 0;
  output.size(program, &count);
  std::string bytes(count, '\0');
  if (count == 0 || output.read(program, bytes.data()) != 0)
    throw CompileError("the compiler gave no output");
  return bytes;
}

}  // namespace

Rtc::Rtc(const SharedLibrary& library, const std::string& prefix, const std::string& binary_name) {
  const auto bind = [&](auto*& function, const std::string& name) {
    library.bind(function, (prefix + name).c_str());
  };
  bind(create, "CreateProgram");
  bind(destroy, "DestroyProgram");
  bind(run, "CompileProgram");
  bind(log.size, "GetProgramLogSize");
  bind(log.read, "GetProgramLog");
  bind(binary.size, "Get" + binary_name + "Size");
  bind(binary.read, "Get" + binary_name);
}

std::string Rtc::compile(const Program& program, const std::vector<std::string>& options) const {
  std::vector<const char*> names;
  std::vector<const char*> headers;
  for (const auto& [name, header] : program.headers) {
    names.push_back(name.c_str());
    headers.push_back(header.c_str());
  }
  void* handle = nullptr;
  if (create(&handle, program.text.c_str(), "kernel.cu", static_cast<int>(names.size()), headers.data(),
             names.data()) != 0) {
    throw CompileError("the compiler could not start");
  }
  const std::shared_ptr<void> owner(handle, [this](void* done) { destroy(&done); });
  std::vector<const char*> texts;
  texts.reserve(options.size());
  for (const std::string& option : options) texts.push_back(option.c_str());
  if (run(handle, static_cast<int>(texts.size()), texts.data()) != 0) {
    throw CompileError("{}", read_output(log, handle).c_str());
  }
  return read_output(binary, handle);
}

}  // namespace tilesweep
