#pragma once

#include <list>
#include <map>
#include <memory>

#include "harness/test_data.h"

namespace tilesweep {

// One call's data sets, each made when it is first needed. The operation must outlive it.
class TestSets {
 public:
  // `group_ends` routes a grouped call, which is otherwise routed by routing_for.
  TestSets(Harness& harness, const Operation& operation, const Call& call,
           std::vector<std::int32_t> group_ends = {});

  const Operation& operation() const { return operation_; }
  const Call& call() const { return call_; }
  const std::vector<std::int32_t>& group_ends() const { return group_ends_; }
  const TestData& get(DataSet set);

 private:
  Harness& harness_;
  const Operation& operation_;
  Call call_;
  std::vector<std::int32_t> group_ends_;
  std::map<DataSet, TestData> data_;
};

// A reference takes as long as dozens of launches. Where the first rows of a call's data are the data at a
// smaller M, this keeps the data of recent layers, in up to half of the device's memory.
class TestDataCache {
 public:
  explicit TestDataCache(Harness& harness);
  TestDataCache(const TestDataCache&) = delete;
  TestDataCache& operator=(const TestDataCache&) = delete;
  ~TestDataCache();

  // Data for the call, or for one that differs only in having more rows.
  std::shared_ptr<TestSets> find(const Operation& operation, const Call& call);
  void clear() { recent_.clear(); }

 private:
  Harness& harness_;
  std::list<std::shared_ptr<TestSets>> recent_;  // The latest first.
};

}  // namespace tilesweep
