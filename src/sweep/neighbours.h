#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/records.h"

namespace tilesweep {

// What one problem's search tells the searches of similar problems.
struct Findings {
  struct Entry {
    std::string config;
    std::optional<double> us;  // Absent if it failed.
  };

  std::vector<std::string> leaders;  // Its best few configs.
  std::vector<Entry> sample;  // For a kernel with no cost model, quick and slow configs, quickest first.
};

// The best measurements, and an even spread of the rest.
std::vector<Findings::Entry> sample_of(std::span<const Measurement> measurements);

struct Neighbour {
  std::vector<double> offset;  // As in RelatedProblem.
  std::shared_ptr<const Findings> findings;
};

// The findings of this run and of earlier ones, by problem.
class Neighbours {
 public:
  void set(const Problem& problem, Findings findings);
  // The few other problems of its family that are most like it, the nearest first.
  std::vector<Neighbour> of(const Problem& problem) const;

 private:
  std::map<Problem, std::shared_ptr<const Findings>> findings_;
};

}  // namespace tilesweep
