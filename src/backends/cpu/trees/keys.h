// Features as unsigned keys, on which every test of a tree is "key > threshold", and is exact.
#pragma once

#include <vector>

#include "ops/ml/forest.h"

namespace ferrule::cpu {

struct Cut {
  uint32_t column;
  uint32_t threshold;
};

/// A feature has a column of keys for each direction in which branches send NaN, and one for each
/// set of categories that it is tested against. Column 0 is always 0, so it passes no test.
class KeyColumns {
 public:
  /// For inputs of `type`, float32 or float64. The forest must outlive it.
  KeyColumns(const ops::Forest& forest, DataType type);

  int64_t count() const { return std::ssize(columns_) + 1; }
  /// One for each branch.
  const std::vector<Cut>& cuts() const { return cuts_; }

  /// Writes the keys of at most `group` rows of `width` features, column after column. Each column
  /// is padded to `group` with 0.
  void make(const void* x, int64_t rows, int64_t width, int64_t group, uint32_t* keys) const;

 private:
  struct Column {
    int32_t feature;
    uint32_t nan_key;
    std::optional<std::span<const double>> members;
    /// A double does not fit a key, so its key is the number of these thresholds below it.
    std::vector<uint64_t> thresholds;
  };

  template <class T>
  void make_as(const T* x, int64_t rows, int64_t width, int64_t group, uint32_t* keys) const;

  DataType type_;
  std::vector<Column> columns_;
  std::vector<Cut> cuts_;
};

}  // namespace ferrule::cpu
