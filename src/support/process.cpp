#include "support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>

#include "support/error.h"

namespace tilesweep {
namespace {

constexpr std::size_t kMaxCapturedBytes = std::size_t{16} << 20;
constexpr int kEndCheckMs = 100;

// The child's end of a stream, then ours. Its input is a socket, which can be written without risk of
// SIGPIPE.
std::pair<Descriptor, Descriptor> open_stream(int stream) {
  std::array<int, 2> ends{};
  const int result = stream == STDIN_FILENO ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data())
                                            : pipe2(ends.data(), O_CLOEXEC);
  if (result != 0) throw Error("cannot create a pipe: {}", std::strerror(errno));
  return {Descriptor(ends[1]), Descriptor(ends[0])};
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(),
                         [](const auto& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

std::vector<std::string> environment_with(const std::vector<std::string>& changes) {
  std::vector<std::string> entries = changes;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    if (std::ranges::none_of(changes, [&](const auto& change) { return change.starts_with(name); })) {
      entries.emplace_back(*entry);
    }
  }
  return entries;
}

bool send_with_descriptors(int socket, char byte, std::span<const int> descriptors) {
  std::vector<char> control(CMSG_SPACE(descriptors.size_bytes()));
  iovec data{&byte, 1};
  const msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  cmsghdr* const header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(descriptors.size_bytes());
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), descriptors.data(), descriptors.size_bytes());
  return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == 1;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string ExitStatus::text() const {
  if (signal == 0) return fmt::format("exited with status {}", code);
  return fmt::format("was killed by signal {} ({})", signal, strsignal(signal));
}

std::array<Descriptor, 3> Process::open_streams() {
  std::array<Descriptor, 3> theirs;
  std::tie(theirs[0], input_) = open_stream(STDIN_FILENO);
  std::tie(theirs[1], output_) = open_stream(STDOUT_FILENO);
  std::tie(theirs[2], errors_) = open_stream(STDERR_FILENO);
  return theirs;
}

Process::Process(Spawner& spawner, const std::vector<std::string>& environment)
    : spawner_(&spawner), own_group_(true) {
  const std::array<Descriptor, 3> theirs = open_streams();
  id_ = spawner.spawn(std::array{theirs[0].get(), theirs[1].get(), theirs[2].get()}, environment);
}

Process::Process(const std::vector<std::string>& command, const ProcessOptions& options)
    : own_group_(options.own_group) {
  const std::array<Descriptor, 3> theirs = open_streams();
  const std::vector<std::string> variables = environment_with(options.environment);
  const std::vector<char*> envp = c_strings(variables);
  const std::vector<char*> argv = c_strings(command);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < 3; ++stream)
    posix_spawn_file_actions_adddup2(&actions, theirs[stream].get(), stream);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t unblocked;
  sigemptyset(&unblocked);
  posix_spawnattr_setsigmask(&attributes, &unblocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | (own_group_ ? POSIX_SPAWN_SETPGROUP : 0));
  const int failure = posix_spawnp(&id_, argv[0], &actions, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw Error("cannot run {}: {}", command[0], std::strerror(failure));
}

Process::~Process() {
  kill();
  wait();
}

bool Process::write(std::string_view bytes, std::span<const int> descriptors) {
  if (!descriptors.empty()) {
    if (!send_with_descriptors(input_.get(), bytes.front(), descriptors)) return false;
    bytes.remove_prefix(1);
  }
  while (!bytes.empty()) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(input_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) return false;
    bytes.remove_prefix(sent);
  }
  return true;
}

// Closing alone would not do, since a process that was forked meanwhile holds the descriptor too.
void Process::close_input() {
  shutdown(input_.get(), SHUT_WR);
  input_ = Descriptor();
}

bool Process::has_ended() const {
  siginfo_t end{};
  return reaped_ || waitid(P_PID, id_, &end, WEXITED | WNOWAIT | WNOHANG) != 0 || end.si_pid != 0;
}

void Process::kill() const {
  if (!reaped_ && spawner_ == nullptr) ::kill(own_group_ ? -id_ : id_, SIGKILL);
}

void Process::signal(int number) const {
  if (!reaped_) ::kill(id_, number);
}

ExitStatus Process::wait() {
  if (reaped_) return status_;
  if (spawner_ != nullptr) {
    reaped_ = true;
    return status_ = spawner_->reap(id_);
  }
  // Until the child is reaped its ID cannot be reused, so the group is still safe to signal.
  siginfo_t end{};
  if (TEMP_FAILURE_RETRY(waitid(P_PID, id_, &end, WEXITED | WNOWAIT)) == 0) {
    kill();
    waitpid(id_, nullptr, 0);
  }
  reaped_ = true;
  (end.si_code == CLD_EXITED ? status_.code : status_.signal) = end.si_status;
  return status_;
}

bool read_available(int descriptor, std::string& bytes) {
  std::array<char, 65536> block;
  const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, block.data(), block.size()));
  if (count > 0) bytes.append(block.data(), count);
  return count > 0;
}

ProcessResult run_process(const std::vector<std::string>& command, std::string_view input,
                          const ProcessOptions& options) {
  Process child(command, options);
  // A child may fill its output before it has read all its input.
  std::jthread feeder([&] {
    child.write(input);
    child.close_input();
  });
  ProcessResult result;
  std::array streams{pollfd{child.output(), POLLIN, 0}, pollfd{child.errors(), POLLIN, 0}};
  const auto drain = [](pollfd& stream, std::string& text) {
    if (stream.revents != 0 && !read_available(stream.fd, text)) stream.fd = -1;
    text.resize(std::min(text.size(), kMaxCapturedBytes));
  };
  while (streams[0].fd >= 0 || streams[1].fd >= 0) {
    // A stream has no end while a process that was forked meanwhile holds the child's side of it.
    const bool ended = child.has_ended();
    const int ready = poll(streams.data(), streams.size(), kEndCheckMs);
    if (ready == 0 && ended) break;
    if (ready <= 0) continue;
    drain(streams[0], result.output);
    drain(streams[1], result.errors);
  }
  feeder.join();
  result.status = child.wait();
  return result;
}

void die_with_parent() {
  std::signal(SIGHUP, [](int) { ::kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL); });
  prctl(PR_SET_PDEATHSIG, SIGHUP);
}

}  // namespace tilesweep
