// Elementwise operators, and fused formulas of them. A formula is evaluated term by term, over
// blocks that stay in the L1 cache.
#include "ops/fused/elementwise.h"

#include <algorithm>

#include "backends/cpu/machine.h"
#include "backends/cpu/steps/steps.h"

namespace ferrule::cpu {
namespace {

class FormulaStep final : public runtime::Step {
 public:
  FormulaStep(const Binding& binding, const Kernels& kernels, ops::Formula formula)
      : kernels_(kernels),
        formula_(std::move(formula)),
        is_output_pitched_(binding.output_pitch() > 0) {
    merge_axes(binding);
    assign_slots();
    kernel = formula_.size() > 1 ? "elementwise" : formula_[0].second ? "binary" : "activation";
    scratch_bytes = thread_bytes_ * binding.threads;
    in_place_inputs = ~0U;
    // Rows with a pitch do not merge, so short ones would leave most lanes idle.
    const Shape y = binding.output_shape();
    has_pitched_outputs = !y.empty() && y.back() >= 16;
    pitched_inputs = has_pitched_outputs ? ~0U : 0;
  }

  void run(const Launch& launch) const override {
    constexpr int64_t kLine = 16;
    const int64_t count = element_count(shape_);
    const int64_t grain = kElementsPerTask / kLine / std::min<int64_t>(std::ssize(formula_), 4);
    launch.team.for_ranges(
        ceil_div(count, kLine), grain, [&](int64_t first, int64_t last, int thread) {
          run_range(launch, first * kLine, std::min(last * kLine, count), thread);
        });
  }

 private:
  static constexpr int64_t kBlock = 1024;

  /// Merges neighbouring axes wherever every input allows, leaving at least two.
  void merge_axes(const Binding& binding) {
    const Shape y = binding.output_shape();
    const auto strides_in = [&](const Shape& shape, int64_t pitch) {
      Ints strides = broadcast_strides(shape, y);
      for (size_t axis = 0; pitch > 0 && axis + 1 < y.size(); ++axis) {
        strides[axis] = strides[axis] / shape.back() * pitch;
      }
      return strides;
    };
    std::vector<Ints> strides;
    for (const ops::Term& term : formula_) {
      for (const int64_t operand : {term.first, term.second.value_or(0)}) {
        if (operand >= 0) continue;
        strides.resize(std::max<size_t>(strides.size(), ~operand + 1), filled(y.size(), 0));
        strides[~operand] =
            strides_in(binding.input_shape(~operand), binding.input_pitch(~operand));
      }
    }
    strides.push_back(strides_in(y, binding.output_pitch()));
    steps_.resize(strides.size());
    const auto push = [&](int64_t step) {
      shape_.push_back(1);
      for (Ints& steps : steps_) steps.push_back(step);
    };
    push(0);
    for (size_t axis = 0; axis < y.size(); ++axis) {
      if (y[axis] == 1) continue;
      bool merges = shape_.size() > 1;
      for (size_t i = 0; i < steps_.size(); ++i)
        merges &= steps_[i].back() == strides[i][axis] * y[axis];
      if (!merges) push(0);
      shape_.back() *= y[axis];
      for (size_t i = 0; i < steps_.size(); ++i) steps_[i].back() = strides[i][axis];
    }
    if (shape_.size() == 1) push(1);
  }

  /// Gives each term a block of scratch memory, but the last if it can write to the output. A term
  /// may reuse the block of an operand that no later term reads.
  void assign_slots() {
    std::vector<size_t> last_reader(formula_.size());
    for (size_t i = 0; i < formula_.size(); ++i) {
      for (const int64_t operand : {formula_[i].first, formula_[i].second.value_or(-1)}) {
        if (operand >= 0) last_reader[operand] = i;
      }
    }
    std::vector<size_t> busy_until;
    for (size_t i = 0; i + (is_output_pitched_ ? 0 : 1) < formula_.size(); ++i) {
      const size_t slot =
          std::find_if(busy_until.begin(), busy_until.end(), [&](size_t end) { return end <= i; }) -
          busy_until.begin();
      busy_until.resize(std::max(busy_until.size(), slot + 1));
      busy_until[slot] = last_reader[i];
      slots_.push_back(static_cast<int64_t>(slot) * kBlock);
    }
    thread_bytes_ = float_bytes(std::ssize(busy_until) * kBlock);
  }

  void run_range(const Launch& launch, int64_t begin, int64_t end, int thread) const {
    const size_t last = shape_.size() - 1;
    const int64_t width = shape_[last];
    float* blocks = scratch_floats(launch, thread * thread_bytes_);
    Ints index = filled(shape_.size(), 0);
    for (int64_t axis = std::ssize(shape_) - 1, rest = begin; rest > 0; rest /= shape_[axis--]) {
      index[axis] = rest % shape_[axis];
    }
    while (begin < end) {
      const int64_t most = slots_.empty() ? end - begin : std::min(kBlock, end - begin);
      const int64_t columns = std::min(width - index[last], most);
      const int64_t rows =
          columns < width ? 1 : std::min(shape_[last - 1] - index[last - 1], most / width);
      const auto value = [&](int64_t operand) {
        if (operand >= 0) return BinaryOperand{blocks + slots_[operand], columns, false};
        const Ints& steps = steps_[~operand];
        return BinaryOperand{launch.input(~operand) + offset_of(index, steps), steps[last - 1],
                             steps[last] == 0};
      };
      for (size_t i = 0; i < formula_.size(); ++i) {
        const ops::Term& term = formula_[i];
        float* y = i < slots_.size() ? blocks + slots_[i] : launch.output() + begin;
        if (term.second) {
          kernels_.binary(term.op, value(term.first), value(*term.second), y, rows, columns);
        } else {
          BinaryOperand x = value(term.first);
          if (rows > 1 && x.row_step != columns) {
            kernels_.copy(std::exchange(x.data, y), x.row_step, y, columns, rows, columns);
          }
          kernels_.activate(term.activation, x.data, y, rows * columns);
        }
      }
      if (is_output_pitched_) {
        kernels_.copy(blocks + slots_.back(), columns,
                      launch.output() + offset_of(index, steps_.back()), steps_.back()[last - 1],
                      rows, columns);
      }
      begin += rows * columns;
      index[last] += columns;
      index[last - 1] += rows - 1;
      for (size_t axis = last; axis > 0 && index[axis] == shape_[axis]; --axis) {
        index[axis] = 0;
        ++index[axis - 1];
      }
    }
  }

  const Kernels& kernels_;
  ops::Formula formula_;
  bool is_output_pitched_;
  Shape shape_;
  std::vector<Ints> steps_;  ///< Of each input, and of the output.
  std::vector<int64_t> slots_;
  uint64_t thread_bytes_ = 0;
};

}  // namespace

StepPtr bind_elementwise(const Binding& binding, const Kernels& kernels) {
  auto formula = ops::formula_of(binding.node, [&](size_t input) { return binding.scalar(input); });
  if (!formula) return nullptr;
  // The kernels need every term to have the result's shape.
  const int64_t count = element_count(binding.output_shape());
  for (const ops::Term& term : *formula) {
    Shape shape;
    for (const int64_t operand : {term.first, term.second.value_or(term.first)}) {
      if (operand < 0 && binding.rule.type(~operand) != DataType::Float32) return nullptr;
      const Shape other = operand < 0 ? binding.input_shape(~operand) : binding.output_shape();
      shape = *ir::to_shape(broadcast(ir::to_dims(shape), ir::to_dims(other)));
    }
    if (element_count(shape) != count) return nullptr;
  }
  return std::make_unique<FormulaStep>(binding, kernels, std::move(*formula));
}

}  // namespace ferrule::cpu
