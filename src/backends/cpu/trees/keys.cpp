#include "backends/cpu/trees/keys.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <map>

namespace ferrule::cpu {
namespace {

/// Maps x to an unsigned number that sorts as x does. 0 and -0 map to the same number.
template <class T>
auto order_of(T x) {
  using Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Key>(x);
  const Key flip = 0 - (bits >> (8 * sizeof(T) - 1));  // All ones for a negative number.
  return kSign + (((bits & ~kSign) ^ flip) - flip);
}

/// The largest key of a float that fails the branch's test.
uint32_t float_threshold(const ops::Branch& branch) {
  const double exact = branch.threshold;
  const auto near =
      static_cast<float>(std::isinf(exact) ? exact : std::clamp<double>(exact, -FLT_MAX, FLT_MAX));
  const bool near_passes = branch.test == ops::Branch::Above ? near > exact : near >= exact;
  return order_of(near) - (near_passes ? 1 : 0);
}

uint64_t double_threshold(const ops::Branch& branch) {
  return order_of(branch.threshold) - (branch.test == ops::Branch::AtLeast ? 1 : 0);
}

/// The number of the sorted `thresholds` that are below `key`. There must be at least one
/// threshold.
uint32_t rank_among(const std::vector<uint64_t>& thresholds, uint64_t key) {
  size_t first = 0;
  for (size_t count = thresholds.size(); count > 1; count -= count / 2) {
    first += thresholds[first + count / 2 - 1] < key ? count / 2 : 0;
  }
  return first + (thresholds[first] < key ? 1 : 0);
}

}  // namespace

KeyColumns::KeyColumns(const ops::Forest& forest, DataType type) : type_(type) {
  std::map<std::tuple<int32_t, int16_t, double>, uint32_t> numbers;
  cuts_.reserve(forest.branches.size());
  for (const ops::Branch& branch : forest.branches) {
    const bool has_set = branch.test == ops::Branch::Among;
    const auto [entry, is_new] = numbers.try_emplace(
        {branch.feature, branch.passes_nan, has_set ? branch.threshold : -1}, count());
    if (is_new) {
      columns_.push_back({branch.feature, branch.passes_nan != 0 ? UINT32_MAX : 0});
      if (has_set) columns_.back().members = ops::members_of(forest, branch);
    }
    cuts_.push_back({entry->second, has_set ? 0 : float_threshold(branch)});
    if (!has_set && type == DataType::Float64) {
      columns_[entry->second - 1].thresholds.push_back(double_threshold(branch));
    }
  }
  if (type != DataType::Float64) return;
  for (Column& column : columns_) {
    std::ranges::sort(column.thresholds);
    column.thresholds.erase(std::ranges::unique(column.thresholds).begin(),
                            column.thresholds.end());
  }
  for (size_t i = 0; i < cuts_.size(); ++i) {
    const Column& column = columns_[cuts_[i].column - 1];
    if (column.members) continue;
    cuts_[i].threshold = rank_among(column.thresholds, double_threshold(forest.branches[i]));
  }
}

template <class T>
void KeyColumns::make_as(const T* x, int64_t rows, int64_t width, int64_t group,
                         uint32_t* keys) const {
  for (const Column& column : columns_) {
    keys += group;
    const auto each = [&, nan_key = column.nan_key, from = x + column.feature](const auto& key_of) {
      for (int64_t row = 0; row < rows; ++row) {
        const T value = from[row * width];
        const uint32_t key = key_of(value);
        keys[row] = std::isnan(value) ? nan_key : key;
      }
    };
    if (column.members) {
      each([&](double value) { return std::ranges::binary_search(*column.members, value); });
    } else if constexpr (std::is_same_v<T, float>) {
      each([](float value) { return order_of(value); });
    } else {
      each([&](double value) { return rank_among(column.thresholds, order_of(value)); });
    }
  }
}

void KeyColumns::make(const void* x, int64_t rows, int64_t width, int64_t group,
                      uint32_t* keys) const {
  std::fill_n(keys, rows < group ? count() * group : group, 0);
  // This many rows stay in the L1 cache while their columns are read one after another.
  constexpr int64_t kBand = 32;
  ops::dispatch_real(type_, [&]<class T>() {
    for (int64_t row = 0; row < rows; row += kBand) {
      make_as(static_cast<const T*>(x) + row * width, std::min(kBand, rows - row), width, group,
              keys + row);
    }
  });
}

}  // namespace ferrule::cpu
