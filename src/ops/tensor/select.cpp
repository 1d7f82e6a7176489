// Operators that select elements by their values, and so have data-dependent output shapes.
#include <algorithm>
#include <numeric>

#include "base/function_ref.h"
#include "ops/math/types.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

/// The axis that Compress and Unique work along; without one they flatten their input.
class SelectionAxis {
 public:
  explicit SelectionAxis(const Node& node)
      : flattens_(!node.attributes.has("axis")), axis_(node.attributes.integer("axis", 0)) {}

  /// Sets output 0 to a selection of unknown length, and returns the length that it is taken from.
  Dim infer(Inference& rule) const {
    rule.set_type(0, rule.type(0));
    if (flattens_) {
      rule.set_shape(0, Dims(1));
      return ir::product(rule.shape(0));
    }
    Dims shape = rule.shape(0);
    Dim size = std::exchange(shape[normalize_axis(axis_, shape.size())], {});
    rule.set_shape(0, std::move(shape));
    return size;
  }

  /// Input 0 as [outer, axis, inner].
  Shape folded(const Call& call) const {
    const Tensor& x = call.input(0);
    if (flattens_) return {1, x.size(), 1};
    const size_t axis = normalize_axis(axis_, x.rank());
    return {product(x.shape(), 0, axis), x.shape()[axis], product(x.shape(), axis + 1, x.rank())};
  }

  /// Makes output 0 of the given positions of input 0.
  void select(Call& call, std::span<const int64_t> positions) const {
    if (!call.wants(0)) return;
    const Tensor& x = call.input(0);
    const int64_t count = std::ssize(positions);
    Shape shape = flattens_ ? Shape{0} : x.shape();
    shape[normalize_axis(axis_, shape.size())] = count;
    Tensor& y = call.allocate(0, x.type(), shape);
    if (y.size() == 0) return;
    const Shape from = folded(call);
    const RunCopier copy(x, y, from[2]);
    for (int64_t block = 0; block < from[0]; ++block) {
      for (int64_t i = 0; i < count; ++i) {
        copy((block * from[1] + positions[i]) * from[2], (block * count + i) * from[2]);
      }
    }
  }

 private:
  bool flattens_;
  int64_t axis_;
};

class Compress final : public Operator {
 public:
  explicit Compress(const Node& node) : axis_(node) {}

  void infer(Inference& rule) const override {
    axis_.infer(rule);
    require_family(rule.type(1), kBools);
    rule.shape(1, 1);
  }

  void run(Call& call) const override {
    const int64_t size = axis_.folded(call)[1];
    const bool* keep = call.read<bool>(1);
    std::vector<int64_t> positions;
    for (int64_t i = 0, count = call.input(1).size(); i < count; ++i) {
      if (keep[i]) positions.push_back(normalize_index(i, size));
    }
    axis_.select(call, positions);
  }

 private:
  SelectionAxis axis_;
};

class NonZero final : public Operator {
 public:
  void infer(Inference& rule) const override {
    rule.set_fact(0, Fact::tensor(DataType::Int64, Dims(2)));
    rule.set_shape(0, {std::ssize(rule.shape(0)), Dim()});
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const bool* is_set = truth(call);
    const int64_t count = std::count(is_set, is_set + x.size(), true);
    const int64_t rank = std::ssize(x.shape());
    auto* y = call.allocate(0, DataType::Int64, {rank, count}).data<int64_t>();
    for (int64_t i = 0, found = 0; found < count; ++i) {
      if (!is_set[i]) continue;
      int64_t rest = i;
      for (int64_t axis = rank; axis-- > 0; rest /= x.shape()[axis]) {
        y[axis * count + found] = rest % x.shape()[axis];
      }
      ++found;
    }
  }

 private:
  static const bool* truth(Call& call) {
    const Tensor& x = call.input(0);
    const bool* is_set = nullptr;
    if (x.type() == DataType::String) {
      bool* flags = call.scratch<bool>(x.size());
      for (int64_t i = 0; i < x.size(); ++i) flags[i] = !x.data<std::string>()[i].empty();
      is_set = flags;
    } else if (x.type() == DataType::Complex64 || x.type() == DataType::Complex128) {
      is_set =
          x.type() == DataType::Complex64 ? either_part<float>(call) : either_part<double>(call);
    } else {
      is_set = call.read<bool>(0);
    }
    return is_set;
  }

  template <class T>
  static const bool* either_part(Call& call) {
    const Tensor& x = call.input(0);
    const auto* parts = static_cast<const T*>(x.raw_data());
    bool* flags = call.scratch<bool>(x.size());
    for (int64_t i = 0; i < x.size(); ++i) flags[i] = parts[2 * i] != 0 || parts[2 * i + 1] != 0;
    return flags;
  }
};

class Unique final : public Operator {
 public:
  explicit Unique(const Node& node) : axis_(node), sorted_(node.attributes.flag("sorted", true)) {}

  void infer(Inference& rule) const override {
    require_family(rule.type(0), kComparables);
    for (size_t i = 1; i <= 3; ++i) rule.set_fact(i, Fact::tensor(DataType::Int64, Dims(1)));
    rule.set_shape(2, {axis_.infer(rule)});
  }

  void run(Call& call) const override {
    const Shape shape = axis_.folded(call);
    std::vector<int64_t> first;
    dispatch_family<kComparables>(call.input(0).type(), [&]<class T>() {
      const T* x = call.read<T>(0);
      first = first_equals(call, shape[1], [&](int64_t a, int64_t b) {
        for (int64_t i = 0; i < shape[0] * shape[2]; ++i) {
          const T* line = x + i / shape[2] * shape[1] * shape[2] + i % shape[2];
          if (precedes(line[a * shape[2]], line[b * shape[2]])) return true;
          if (precedes(line[b * shape[2]], line[a * shape[2]])) return false;
        }
        return false;
      });
    });
    axis_.select(call, first);
    if (call.wants(1)) call.set(1, int64_tensor(first));
  }

 private:
  /// NaNs are equal to each other, and come last.
  template <class T>
  static bool precedes(const T& a, const T& b) {
    if constexpr (std::is_floating_point_v<T>) {
      return a < b || (is_nan(b) && !is_nan(a));
    } else {
      return a < b;
    }
  }

  /// The first position of each group of equal slices, in the output's order. Sets outputs 2 and 3.
  std::vector<int64_t> first_equals(Call& call, int64_t size,
                                    FunctionRef<bool(int64_t, int64_t)> less) const {
    auto* order = call.scratch<int64_t>(size);
    auto* leader = call.scratch<int64_t>(size);
    std::iota(order, order + size, 0);
    std::stable_sort(order, order + size, less);
    std::vector<int64_t> first;
    for (int64_t i = 0; i < size; ++i) {
      if (i == 0 || less(order[i - 1], order[i])) first.push_back(order[i]);
      leader[order[i]] = first.back();
    }
    if (!sorted_) std::sort(first.begin(), first.end());

    int64_t* group_of_leader = order;
    for (int64_t group = 0; group < std::ssize(first); ++group) {
      group_of_leader[first[group]] = group;
    }
    int64_t* inverse = call.wants(2) ? call.write<int64_t>(2) : leader;
    std::vector<int64_t> counts(first.size());
    for (int64_t i = 0; i < size; ++i) ++counts[inverse[i] = group_of_leader[leader[i]]];
    if (call.wants(3)) call.set(3, int64_tensor(counts));
    return first;
  }

  SelectionAxis axis_;
  bool sorted_;
};

const Registration kSelectOperators{
    {"Compress", make<Compress>},
    {"NonZero", make<NonZero>},
    {"Unique", make<Unique>},
};

}  // namespace
}  // namespace ferrule::ops
