#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tilesweep {

// A file descriptor that is closed with this object.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

struct ExitStatus {
  int code = 0;
  int signal = 0;  // The one that ended the process, or 0 if it exited.

  bool ok() const { return code == 0 && signal == 0; }
  // "exited with status 1" or "was killed by signal 11 (Segmentation fault)".
  std::string text() const;
};

struct ProcessOptions {
  // The child leads a process group: the terminal's Ctrl-C misses it, and `kill` ends its children too.
  bool own_group = false;
  // "NAME=value" entries that add to or replace those of this process.
  std::vector<std::string> environment = {};
};

// Starts processes in some other way than by a command, as a fork server does.
class Spawner {
 public:
  virtual ~Spawner() = default;

  // Returns the ID of a process that leads a group and has these three standard streams. Throws Error.
  virtual int spawn(std::span<const int> streams, const std::vector<std::string>& environment) = 0;
  // Kills the group if the process has not been reaped, and reaps it.
  virtual ExitStatus reap(int id) noexcept = 0;
};

// A child with all three standard streams connected to this process. It is killed and reaped with this
// object.
class Process {
 public:
  // `command[0]` is looked up on PATH, and no shell is involved. Throws Error if it cannot be started.
  explicit Process(const std::vector<std::string>& command, const ProcessOptions& options = {});
  // The spawner must outlive it.
  Process(Spawner& spawner, const std::vector<std::string>& environment);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  int id() const { return id_; }
  // Descriptors to poll and to pass to read_available.
  int output() const { return output_.get(); }
  int errors() const { return errors_.get(); }

  // Writes all of `bytes` to the child's input. False, with no SIGPIPE, if the child has closed it.
  // The child receives `descriptors` with the first byte.
  bool write(std::string_view bytes, std::span<const int> descriptors = {});
  void close_input();
  // Sends SIGKILL, unless the child has been reaped. A spawner's child gets it from `wait`.
  void kill() const;
  // Signals the child alone.
  void signal(int number) const;
  bool has_ended() const;
  // Waits for the child to end, and kills what is left of its own group. It may be called again.
  ExitStatus wait();

 private:
  // Returns the child's ends.
  std::array<Descriptor, 3> open_streams();

  Spawner* spawner_ = nullptr;
  int id_ = 0;
  bool own_group_;
  bool reaped_ = false;
  ExitStatus status_;
  Descriptor input_;
  Descriptor output_;
  Descriptor errors_;
};

// Appends one read's worth to `bytes`, and waits if there is nothing yet. False at the end of the stream.
bool read_available(int descriptor, std::string& bytes);

struct ProcessResult {
  ExitStatus status;
  std::string output;  // Each is cut off after 16 MiB.
  std::string errors;
};

// Runs a command to its end with `input` as its standard input. Throws Error if it cannot be started.
ProcessResult run_process(const std::vector<std::string>& command, std::string_view input = {},
                          const ProcessOptions& options = {});

// For a child started with `own_group`: it and its children are killed when the thread that started it ends,
// however that happens. If the parent has gone already, the child learns that from the end of its input.
void die_with_parent();

}  // namespace tilesweep
