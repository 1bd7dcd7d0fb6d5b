#pragma once

#include <unordered_set>
#include <vector>

namespace tilesweep {

// Keeps the first of equal items, in order. There may be a million, so its index holds only positions.
// `Identity` has the static functions `hash(item)` and `equal(a, b)`.
template <typename Item, typename Identity>
class DistinctList {
 public:
  DistinctList() = default;
  DistinctList(const DistinctList&) = delete;
  DistinctList& operator=(const DistinctList&) = delete;

  // The new item, or the equal one that was there. It stays in place until the next call.
  Item& add(Item item) {
    items_.push_back(std::move(item));
    const auto [position, fresh] = positions_.insert(items_.size() - 1);
    if (!fresh) items_.pop_back();
    return items_[*position];
  }

  std::size_t size() const { return items_.size(); }
  std::vector<Item> take() && { return std::move(items_); }

 private:
  struct ByItem {
    const std::vector<Item>* items;
    std::size_t operator()(std::size_t i) const { return Identity::hash((*items)[i]); }
    bool operator()(std::size_t a, std::size_t b) const { return Identity::equal((*items)[a], (*items)[b]); }
  };

  std::vector<Item> items_;
  std::unordered_set<std::size_t, ByItem, ByItem> positions_{0, ByItem{&items_}, ByItem{&items_}};
};

}  // namespace tilesweep
