#include "support/process.h"

#include <csignal>

#include "helpers/testing.h"

namespace tilesweep {
namespace {

TEST_CASE("a child's streams carry more than a pipe holds") {
  const std::string input(3 << 20, 'x');
  const ProcessResult result =
      run_process({"sh", "-c", "cat; echo $NOTE >&2; exit 3"}, input, {.environment = {"NOTE=done"}});
  CHECK(result.output.size() == input.size());
  CHECK(result.errors == "done\n");
  CHECK(result.status.text() == "exited with status 3");
  CHECK(run_process({"true"}, input).status.ok());
}

TEST_CASE("arguments reach a child as they are") {
  CHECK(run_process({"printf", "%s", "$HOME; 'a b'"}).output == "$HOME; 'a b'");
  CHECK_THROWS_WITH(run_process({"no-such-program"}), mentions("cannot run no-such-program"));
}

TEST_CASE("killing a child ends its own group") {
  Process child({"sh", "-c", "sleep 600 & echo started; wait"}, {.own_group = true});
  std::string output;
  REQUIRE(read_available(child.output(), output));
  child.kill();
  CHECK(child.wait().signal == SIGKILL);
  // The stream ends only when the grandchild has gone too.
  CHECK_FALSE(read_available(child.output(), output));
  CHECK_FALSE(child.write("late"));
}

}  // namespace
}  // namespace tilesweep
