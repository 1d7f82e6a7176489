// Scatter, ScatterElements, ScatterND and TensorScatter.
#include <algorithm>

#include "ops/math/types.h"
#include "ops/tensor/arguments.h"
#include "ops/tensor/indexing.h"
#include "ops/tensor/movement.h"

namespace ferrule::ops {
namespace {

/// Copies input 0 and combines slices of it with the updates, which are input 2.
class Scattering : public Operator {
 protected:
  explicit Scattering(const Node& node)
      : reduction_(static_cast<Reduction>(
            node.attributes.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}))) {}

  void infer_output(Inference& rule) const {
    rule.set_like(0, 0);
    const DataType type = rule.type(0);
    require(
        type == rule.type(2) || type == DataType::Undefined || rule.type(2) == DataType::Undefined,
        "the updates are {}, but the data is {}", rule.type(2), type);
    if (reduction_ != Reduction::None) {
      require_family(type, reduction_ == Reduction::Mean ? kNumbers : kNumbersAndBools);
    }
  }

  static void check_updates(const Inference& rule, const Dims& expected) {
    require(!differs(rule.shape(2), expected), "the updates are {}, but must be {}", rule.shape(2),
            expected);
  }

  void scatter(Call& call, std::span<const int64_t> offsets, int64_t length) const {
    if (reduction_ == Reduction::None) {
      call.set(0, call.value(0));
      const RunCopier copy(call.input(2), call.output(0), length);
      for (int64_t i = 0; i < std::ssize(offsets); ++i) copy(i * length, offsets[i]);
      return;
    }
    dispatch_number(call.input(0).type(), [&]<class T>() {
      T* y = call.write<T>(0);
      std::memmove(y, call.read<T>(0), call.input(0).size() * sizeof(T));
      if (reduction_ == Reduction::Mean) return average(call, offsets, length, y);
      const T* update = call.read<T>(2);
      for (const int64_t offset : offsets) {
        for (int64_t i = offset; i < offset + length; ++i) y[i] = combine(y[i], *update++);
      }
    });
  }

 private:
  enum class Reduction : uint8_t { None, Add, Multiply, Max, Min, Mean };

  template <class T>
  T combine(T old, T update) const {
    switch (reduction_) {
      case Reduction::Add:
        return wrapping_add(old, update);
      case Reduction::Multiply:
        return wrapping_multiply(old, update);
      case Reduction::Max:
        return nan_max(old, update);
      default:
        return nan_min(old, update);
    }
  }

  /// The sums use a larger type than T, because a mean can fit in T when its sum does not.
  template <class T>
  static void average(Call& call, std::span<const int64_t> offsets, int64_t length, T* y) {
    using Sum = std::conditional_t<std::is_integral_v<T>, __int128_t, long double>;
    const int64_t size = call.input(0).size();
    Sum* sums = call.scratch<Sum>(size);
    auto* counts = call.scratch<int64_t>(size / length);
    std::copy_n(y, size, sums);
    std::fill_n(counts, size / length, 1);
    const T* update = call.read<T>(2);
    for (const int64_t offset : offsets) {
      ++counts[offset / length];
      for (int64_t i = offset; i < offset + length; ++i) sums[i] += *update++;
    }
    for (int64_t i = 0; i < size; ++i) {
      const int64_t count = counts[i / length];
      Sum mean = sums[i] / count;
      if constexpr (std::is_integral_v<T>) mean -= sums[i] % count < 0 ? 1 : 0;
      y[i] = static_cast<T>(mean);
    }
  }

  Reduction reduction_;
};

class ScatterElements final : public Scattering {
 public:
  explicit ScatterElements(const Node& node)
      : Scattering(node), axis_(node.attributes.integer("axis", 0)) {}

  void infer(Inference& rule) const override {
    infer_output(rule);
    check_element_indices(rule, axis_);
    check_updates(rule, rule.shape(1));
  }

  void run(Call& call) const override { scatter(call, element_offsets(call, axis_), 1); }

 private:
  int64_t axis_;
};

class ScatterND final : public Scattering {
 public:
  explicit ScatterND(const Node& node) : Scattering(node) {}

  void infer(Inference& rule) const override {
    infer_output(rule);
    if (const auto shape = tuple_slices_shape(rule, 0)) check_updates(rule, *shape);
  }

  void run(Call& call) const override {
    const TupleSlices slices = tuple_slices(call, 0);
    scatter(call, slices.offsets, slices.length);
  }
};

class TensorScatter final : public Operator {
 public:
  explicit TensorScatter(const Node& node)
      : axis_(node.attributes.integer("axis", -2)),
        circular_(node.attributes.choice("mode", {"linear", "circular"}) == 1) {}

  void infer(Inference& rule) const override {
    rule.set_like(0, 0);
    rule.common_type(0, 2);
    const Dims& cache = rule.shape(0);
    const size_t axis = normalize_axis(axis_, cache.size());
    require(axis != 0, "its axis must not be 0, which is the batch");
    Dims update = rule.shape(1, cache.size());
    const Dim spare = cache[axis] - std::exchange(update[axis], {});
    require(!differs(update, cache) && (!spare.is_constant() || spare.value() >= 0),
            "the update, {}, must be like the cache, {}, and no longer along axis {}",
            rule.shape(1), cache, axis);
    if (!rule.has(2)) return;
    require_integer_type(rule, 2, "write_indices");
    unify(rule.shape(2, 1)[0], cache[0], "the batch sizes of write_indices and the cache");
  }

  void run(Call& call) const override {
    call.set(0, call.value(0));
    const Tensor& update = call.input(1);
    Tensor& cache = call.output(0);
    const Shape& shape = cache.shape();
    const size_t axis = normalize_axis(axis_, shape.size());
    const int64_t per_batch = product(shape, 1, axis);
    const int64_t inner = product(shape, axis + 1, shape.size());
    const int64_t capacity = shape[axis];
    const int64_t length = update.shape()[axis];
    const int64_t* starts = call.has(2) ? call.read<int64_t>(2) : nullptr;
    for (int64_t row = 0; row < shape[0] * per_batch; ++row) {
      const int64_t asked = starts == nullptr ? 0 : starts[row / per_batch];
      require(circular_ || (asked >= 0 && asked <= capacity - length),
              "an update of length {} at index {} does not fit a cache of length {}", length, asked,
              capacity);
      const int64_t start = (asked % capacity + capacity) % capacity;
      const int64_t head = std::min(length, capacity - start);
      copy_elements(update, row * length * inner, cache, (row * capacity + start) * inner,
                    head * inner);
      copy_elements(update, (row * length + head) * inner, cache, row * capacity * inner,
                    (length - head) * inner);
    }
  }

 private:
  int64_t axis_;
  bool circular_;
};

const Registration kScatterOperators{
    {"Scatter", make<ScatterElements>},
    {"ScatterElements", make<ScatterElements>},
    {"ScatterND", make<ScatterND>},
    {"TensorScatter", make<TensorScatter>},
};

}  // namespace
}  // namespace ferrule::ops
