#define CATCH_CONFIG_RUNNER
#include <iostream>
#include <set>

#include "helpers/testing.h"

namespace {

std::set<std::string>& skips() {
  static std::set<std::string> all;
  return all;
}

}  // namespace

void record_skip(const std::string& reason) {
  skips().insert(Catch::getResultCapture().getCurrentTestName() + " (" + reason + ")");
}

int main(int argc, char** argv) {
  const int status = Catch::Session().run(argc, argv);
  for (const std::string& skip : skips()) std::cout << "SKIPPED: " << skip << '\n';
  // ctest reports a test as skipped if it prints this line. It would do so even after a failure.
  if (status == 0 && !skips().empty()) std::cout << "Tests that did not run: " << skips().size() << '\n';
  return status;
}
