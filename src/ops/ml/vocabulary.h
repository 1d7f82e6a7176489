#pragma once

#include <string>
#include <unordered_map>

#include "ops/call.h"

namespace ferrule::ops {

/// Finds strings or numbers in a list. Every NaN is equal, and of repeated keys the last counts.
class Vocabulary {
 public:
  static constexpr int64_t kAbsent = -1;

  explicit Vocabulary(const Tensor& keys);

  int64_t size() const { return size_; }
  /// Throws unless elements of this type can be looked up. Undefined passes.
  void check(DataType type) const;
  /// The position of each element of `x`, in the call's scratch memory. To look a float up in a
  /// list of integers it is converted as by Cast, unless no integer is near it.
  const int64_t* find(const Tensor& x, Call& call) const;

 private:
  DataType type_;
  int64_t size_;
  std::unordered_map<std::string, int64_t> strings_;
  /// By value, or by the bits of a double.
  std::unordered_map<int64_t, int64_t> numbers_;
};

}  // namespace ferrule::ops
