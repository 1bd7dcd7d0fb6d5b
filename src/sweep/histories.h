#pragma once

#include <map>
#include <mutex>
#include <set>

#include "sweep/search_history.h"
#include "sweep/tuner.h"

namespace tilesweep {

// The history of each problem that a run has come to, on one kind of device. Threads may share it.
class Histories {
 public:
  Histories(const TuneRequest& request, Database& database, DeviceInfo device);

  Database& database() const { return database_; }
  const DeviceInfo& device() const { return device_; }
  Provenance provenance_of(const Problem& problem) const;
  // Reads it from the database the first time.
  SearchHistory& of(const Problem& problem);
  // Null if the run has not come to it. No other thread may be at work.
  const SearchHistory* find(const Problem& problem) const;
  // Visits what the database has for every problem that shares a table with this one.
  void for_each_of_layer(const Problem& layer, Detail detail,
                         const std::function<void(const ProblemResults&)>& visit) const;

 private:
  Subject subject_for(const Problem& problem) const;

  const TuneRequest& request_;
  Database& database_;
  DeviceInfo device_;
  const ShapeConstraints* shape_constraints_ = nullptr;  // Null unless any depends on the shape.
  std::set<Problem> constrained_layers_;
  std::mutex mutex_;
  std::map<Problem, SearchHistory> histories_;
};

// Empty unless the problem has failed.
std::string failure_of(const SearchHistory& history);

}  // namespace tilesweep
