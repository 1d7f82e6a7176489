// Keeps the values of masked keys out of attention's second MatMul, where a weight of 0 times an
// infinity would give NaN. The MatMul runs with such outliers zeroed, and the outliers that a query
// may see are added afterwards. It therefore stays an ordinary MatMul, with every back end's fast
// kernel.
#include <algorithm>
#include <cmath>

#include "ops/math/rows.h"
#include "ops/nn/checks.h"
#include "ops/operator.h"

namespace ferrule::ops {
namespace {

/// Also true of NaN. The bound is that of fp16, since a GPU may round the MatMul's operands to
/// fp16.
template <class T>
bool is_outlier(T value) {
  return !(std::abs(value) <= T{65504});
}

/// DropOutliers(values) has 0 in place of each outlier.
class DropOutliers final : public Operator {
 public:
  void infer(Inference& rule) const override { rule.set_like(0, 0); }

  void run(Call& call) const override {
    dispatch_real(call.input(0).type(), [&]<class T>() {
      const T* values = call.read<T>(0);
      std::transform(values, values + call.input(0).size(), call.write<T>(0),
                     [](T value) { return is_outlier(value) ? T{0} : value; });
    });
  }
};

/// AddOutliers(sums, weights, values, mask) completes sums = MatMul(weights, DropOutliers(values)),
/// for the keys where the mask is not minus infinity. A query with no such key gives zeros. The
/// values have one head for each group of the weights' heads.
class AddOutliers final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    const Dims& result = rule.shape(0, 4);
    const Dims& weights = rule.shape(1, 4);
    expect_shape(weights, "the weights", {result[0], result[1], result[2], {}});
    expect_shape(rule.shape(2), "the values", {result[0], {}, weights[3], result[3]});
    require_broadcasts_to(rule.shape(3), weights, "the mask");
  }

  void run(Call& call) const override {
    const int64_t heads = call.input(1).shape()[1];
    const int64_t value_heads = call.input(2).shape()[1];
    require(value_heads > 0 && heads % value_heads == 0,
            "{} query heads cannot share {} value heads", heads, value_heads);
    dispatch_real(call.input(0).type(), [&]<class T>() { complete<T>(call, heads / value_heads); });
  }

 private:
  template <class T>
  static void complete(Call& call, int64_t group) {
    const Shape& shape = call.input(1).shape();
    const int64_t queries = shape[2];
    const int64_t keys = shape[3];
    const int64_t size = call.input(0).shape()[3];
    const Ints steps = broadcast_strides(call.input(3).shape(), shape);
    const T* weights = call.read<T>(1);
    const T* all_values = call.read<T>(2);
    const T* masks = call.read<T>(3);
    T* result = call.write<T>(0);
    std::copy_n(call.read<T>(0), call.input(0).size(), result);

    auto* odd_keys = call.scratch<int64_t>(keys);
    int64_t odd_count = 0;
    for (int64_t head = 0; head < shape[0] * shape[1]; ++head) {
      const T* values = all_values + head / group * keys * size;
      if (head % group == 0) odd_count = find_odd_keys(values, keys, size, odd_keys);
      for (int64_t query = 0; query < queries; ++query, weights += keys, result += size) {
        const T* mask =
            masks + head / shape[1] * steps[0] + head % shape[1] * steps[1] + query * steps[2];
        const auto is_hidden = [&](int64_t key) { return mask[key * steps[3]] == -INFINITY; };
        int64_t first_seen = 0;
        while (first_seen < keys && is_hidden(first_seen)) ++first_seen;
        if (first_seen == keys) std::fill_n(result, size, T{0});
        for (const int64_t key : std::span(odd_keys, odd_count)) {
          if (is_hidden(key)) continue;
          for (int64_t i = 0; i < size; ++i) {
            const T value = values[key * size + i];
            if (is_outlier(value)) result[i] += weights[key] * value;
          }
        }
      }
    }
  }

  /// Lists the keys whose values have an outlier, and returns how many there are.
  template <class T>
  static int64_t find_odd_keys(const T* values, int64_t keys, int64_t size, int64_t* found) {
    int64_t count = 0;
    for (int64_t key = 0; key < keys; ++key, values += size) {
      if (std::count_if(values, values + size, is_outlier<T>) > 0) found[count++] = key;
    }
    return count;
  }
};

const Registration kOutlierOperators{
    {"DropOutliers", make<DropOutliers>, kNoTraits, kFusedDomain},
    {"AddOutliers", make<AddOutliers>, kNoTraits, kFusedDomain},
};

}  // namespace
}  // namespace ferrule::ops
