#pragma once

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "families/search_space.h"

namespace tilesweep {

// Ties each of a kernel's parameters to a member of the struct that holds a config by name.
template <typename Settings>
class Fields {
 public:
  struct Field {
    int Settings::*member;
    Parameter parameter;
  };

  Fields(std::initializer_list<Field> fields) {
    for (const Field& field : fields) {
      members_.push_back(field.member);
      parameters_.push_back(field.parameter);
    }
  }

  const std::vector<Parameter>& parameters() const { return parameters_; }

  const std::vector<int>& values_of(int Settings::*member) const {
    return parameters_.at(std::ranges::find(members_, member) - members_.begin()).values;
  }

  Settings read(const Values& values) const {
    Settings settings;
    for (std::size_t i = 0; i < members_.size(); ++i) settings.*members_[i] = values.at(i);
    return settings;
  }

  Values write(const Settings& settings) const {
    Values values;
    values.reserve(members_.size());
    for (const auto member : members_) values.push_back(settings.*member);
    return values;
  }

 private:
  std::vector<int Settings::*> members_;
  std::vector<Parameter> parameters_;
};

}  // namespace tilesweep
