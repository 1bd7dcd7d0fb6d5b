// The last steps for a problem: its best configs are checked in full and timed in turn.
#pragma once

#include <functional>

#include "sweep/ledger.h"

namespace tilesweep {

using Notify = std::function<void(const std::string& message)>;

// Puts the problem's shape before each message.
Notify about(const Ledger& ledger, const Notify& notify);

// Whether the gap is more than the noise of the two medians.
bool beats_beyond_noise(const Timing& challenger, const Timing& incumbent);

class Finals {
 public:
  // The incumbent stays the winner unless it is beaten beyond noise. A `brief` round is half as long.
  Finals(Ledger& ledger, Measurer& measurer, std::optional<Config> incumbent, const Notify& notify,
         bool brief);

  // Checks a config that the ledger has a time for, and enters it if it is right. Returns whether it is
  // entered. Called again, it checks further, and drops a config that fails.
  bool enter(const Config& config, Checked level = Checked::all_data);
  // Enters the incumbent, and up to `count` of the ledger's quickest configs.
  void enter_leaders(std::size_t count, Checked level);
  bool empty() const { return field_.empty(); }

  // Times those entered in turn, and drops any that fails.
  void race(bool with_vendor);
  // Enters up to `count` configs whose screened time is less than the winner's. Returns whether it found any.
  bool enter_undercutters(std::size_t count);
  // Checks the winner on all the data, and the next best if it fails.
  void check_winner();
  // Records the verdict, which has no winner if nothing is entered.
  void conclude(Effort effort);

 private:
  const Config& winner() const;
  void run_round(std::span<const Config> configs, bool with_vendor);

  Ledger& ledger_;
  Measurer& measurer_;
  std::optional<Config> incumbent_;
  const Notify& notify_;
  double round_seconds_;
  std::vector<Config> field_;
  RaceResult last_round_;
};

}  // namespace tilesweep
