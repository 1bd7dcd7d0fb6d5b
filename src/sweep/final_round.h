// The last steps for a problem: its best configs are checked in full and timed in turn.
#pragma once

#include <functional>

#include "sweep/search_history.h"

namespace tilesweep {

using Notify = std::function<void(const std::string& message)>;

// Puts the problem's shape before each message.
Notify about(const SearchHistory& history, const Notify& notify);

// Whether the gap is more than the noise of the two medians.
bool beats_beyond_noise(const Timing& challenger, const Timing& incumbent);

class FinalRound {
 public:
  enum class Length : std::uint8_t {
    brief,
    usual,
    sustained,  // Long enough for the power limit to set the clock, as it does in a prefill.
  };

  // The incumbent stays the winner unless it is beaten beyond noise.
  FinalRound(SearchHistory& history, Measurer& measurer, std::optional<Config> incumbent,
             const Notify& notify, Length length);

  // Checks a config that the history has a time for, and adds it if it is right. Returns whether it is
  // added. Called again, it checks further, and drops a config that fails.
  bool add(const Config& config, Checked level = Checked::all_data);
  // Adds another config that must be beaten beyond noise, such as a library's own choice.
  void add_incumbent(const Config& config, Checked level);
  // Adds the incumbent, and up to `count` of the history's quickest configs.
  void add_leaders(std::size_t count, Checked level);
  bool empty() const { return finalists_.empty(); }

  // Times those added in turn, and drops any that fails.
  void time_in_turn(bool with_vendor);
  // Adds up to `count` configs whose screened time is less than the winner's. Returns whether it found any.
  bool add_faster_screened(std::size_t count);
  // Checks the winner on all the data, and the next best if it fails.
  void check_winner();
  // Records the verdict, which has no winner if nothing is added.
  void conclude(Effort effort);

 private:
  const Config& winner() const;
  void run_round(std::span<const Config> configs, bool with_vendor);

  SearchHistory& history_;
  Measurer& measurer_;
  std::vector<Config> incumbents_;
  const Notify& notify_;
  double round_seconds_;
  std::vector<Config> finalists_;
  RoundResult last_round_;
};

}  // namespace tilesweep
