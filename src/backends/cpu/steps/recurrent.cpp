#include "backends/cpu/steps/recurrent.h"

#include <algorithm>

#include "backends/cpu/gemm.h"
#include "backends/cpu/steps/packed.h"

namespace ferrule::cpu {
namespace {

struct RecurrentLayer {
  explicit RecurrentLayer(const ir::Attributes& attributes)
      : gates(attributes.integer("gates")),
        size(attributes.integer("hidden_size")),
        is_reversed(attributes.text("direction", "") == "reverse"),
        directions(attributes.text("direction", "") == "bidirectional" ? 2 : 1),
        linear_before_reset(attributes.is_nonzero("linear_before_reset")) {
    require((gates == 3 || gates == 4) && size > 0, "it has no valid number of gates and units");
  }

  int64_t gates;
  int64_t size;
  bool is_reversed;
  int64_t directions;
  bool linear_before_reset;
};

/// With two directions and few threads, the directions run side by side. Otherwise the threads
/// share each time step's GEMM.
class RecurrentStep final : public runtime::Step {
 public:
  RecurrentStep(const RecurrentLayer& layer, const Binding& binding, const Kernels& kernels)
      : layer_(layer),
        kernels_(kernels),
        steps_(binding.input_shape(0)[0]),
        batch_(binding.input_shape(0)[1]),
        size_(layer.size),
        width_(layer.gates * size_),
        state_bytes_(float_bytes(batch_ * size_)),
        walk_bytes_((2 + layer.gates) * state_bytes_),
        splits_directions_(layer.directions == 2 && binding.threads < 4) {
    for (const int64_t columns : recurrence_widths(layer.gates, size_)) {
      gemms_.push_back({Gemm(*kernels.gemm, RowLayout::matrix(batch_, size_), {0}, size_, columns,
                             splits_directions_ ? 1 : binding.threads),
                        weights_per_direction_});
      weights_per_direction_ += packed_size(*kernels.gemm, size_, columns);
    }
    check_packed_size(binding, weights_per_direction_ * layer.directions);
    kernel = layer.gates == 4 ? "lstm" : "gru";
    scratch_bytes = walk_bytes_ * layer.directions;
  }

  void run(const Launch& launch) const override {
    int64_t longest = 0;
    for (int64_t b = 0; b < batch_; ++b) {
      const int64_t length = length_of(launch, b);
      require(length >= 0 && length <= steps_,
              "the sequence length {} is out of range for {} steps", length, steps_);
      longest = std::max(longest, length);
    }
    // A sequence's outputs are zero past its length. So is the last state of an empty sequence.
    for (size_t i = 0; i < launch.outputs.size(); ++i) {
      if (launch.output(i) == nullptr || (i == 0 && launch.input(kLengthsInput) == nullptr))
        continue;
      std::fill_n(launch.output(i), (i == 0 ? steps_ : 1) * layer_.directions * batch_ * size_,
                  0.0F);
    }
    if (splits_directions_) {
      launch.team.for_each(2, [&](int64_t direction, int) {
        Team alone;
        walk(launch, direction, longest, alone);
      });
    } else {
      for (int64_t d = 0; d < layer_.directions; ++d) walk(launch, d, longest, launch.team);
    }
  }

 private:
  struct StateGemm {
    Gemm gemm;
    int64_t weights_offset;
  };

  struct Cell {
    const float* weights;
    const float* recurrence_bias;
    float* hidden;
    float* memory;  ///< An LSTM's cell state; a GRU's work space.
    float* gates;
    Team& team;
  };

  int64_t length_of(const Launch& launch, int64_t b) const {
    const auto* lengths = launch.input<int32_t>(kLengthsInput);
    return lengths == nullptr ? steps_ : lengths[b];
  }

  void walk(const Launch& launch, int64_t direction, int64_t longest, Team& team) const {
    const uint64_t scratch = direction * walk_bytes_;
    const Cell cell{launch.input(1) + direction * weights_per_direction_,
                    shifted(launch.input(kRecurrenceBiasInput), direction * size_),
                    scratch_floats(launch, scratch),
                    scratch_floats(launch, scratch + state_bytes_),
                    scratch_floats(launch, scratch + 2 * state_bytes_),
                    team};
    const std::array<float*, 2> states{cell.hidden, cell.memory};
    const int64_t state_size = batch_ * size_;
    for (size_t i = 0; i < states.size(); ++i) {
      const float* first = shifted(launch.input(kFirstStateInput + i), direction * state_size);
      if (first == nullptr) std::fill_n(states[i], state_size, 0.0F);
      if (first != nullptr) std::copy_n(first, state_size, states[i]);
    }
    for (int64_t step = 0; step < longest; ++step) {
      // Sequences that have ended take part too, but nothing reads their states again.
      const auto time_of = [&](int64_t b) {
        const int64_t left = length_of(launch, b) - 1 - step;
        return layer_.is_reversed || direction == 1 ? std::max<int64_t>(left, 0) : step;
      };
      for (int64_t b = 0; b < batch_; ++b) {
        const int64_t row = (time_of(b) * batch_ + b) * layer_.directions + direction;
        std::copy_n(launch.input(0) + row * width_, width_, cell.gates + b * width_);
      }
      layer_.gates == 4 ? step_lstm(cell) : step_gru(cell);
      for (int64_t b = 0; b < batch_; ++b) {
        const int64_t left = length_of(launch, b) - 1 - step;
        for (size_t i = 0; i < launch.outputs.size() && (left == 0 || (left > 0 && i == 0)); ++i) {
          if (launch.output(i) == nullptr) continue;
          const int64_t plane = (i == 0 ? time_of(b) * layer_.directions : 0) + direction;
          std::copy_n(states[i / 2] + b * size_, size_,
                      launch.output(i) + plane * state_size + b * size_);
        }
      }
    }
  }

  void multiply(const Cell& cell, size_t which, GemmOperands operands) const {
    const StateGemm& each = gemms_[which];
    operands.packed_b = cell.weights + each.weights_offset;
    cell.team.for_each(each.gemm.task_count(),
                       [&](int64_t task, int) { each.gemm.run_task(operands, task); });
  }

  void apply(Activation::Kind kind, const float* x, float* y, int64_t count) const {
    kernels_.activate({kind}, x, y, count);
  }
  void combine(const float* a, BinaryOp op, const float* b, float* y) const {
    kernels_.binary(op, {a, 0, false}, {b, 0, false}, y, 1, size_);
  }

  void step_lstm(const Cell& cell) const {
    multiply(cell, 0,
             {.a = cell.hidden, .c = cell.gates, .c_stride = width_, .residual = cell.gates});
    for (int64_t b = 0; b < batch_; ++b) {
      float* input = cell.gates + b * width_;
      float* output = input + size_;
      float* forget = input + 2 * size_;
      float* candidate = input + 3 * size_;
      float* memory = cell.memory + b * size_;
      apply(Activation::Kind::Sigmoid, input, input, 3 * size_);
      apply(Activation::Kind::Tanh, candidate, candidate, size_);
      combine(input, BinaryOp::Mul, candidate, candidate);
      combine(forget, BinaryOp::Mul, memory, memory);
      combine(memory, BinaryOp::Add, candidate, memory);
      apply(Activation::Kind::Tanh, memory, candidate, size_);
      combine(output, BinaryOp::Mul, candidate, cell.hidden + b * size_);
    }
  }

  void step_gru(const Cell& cell) const {
    float* candidates = cell.gates + 2 * size_;
    multiply(cell, 0,
             {.a = cell.hidden,
              .c = cell.gates,
              .c_stride = width_,
              .residual = cell.gates,
              .activation = {Activation::Kind::Sigmoid}});
    if (layer_.linear_before_reset) {
      multiply(
          cell, 1,
          {.a = cell.hidden, .c = cell.memory, .c_stride = size_, .bias = cell.recurrence_bias});
    }
    for (int64_t b = 0; b < batch_; ++b) {
      float* work = cell.memory + b * size_;
      float* candidate = candidates + b * width_;
      combine(candidate - size_, BinaryOp::Mul,
              layer_.linear_before_reset ? work : cell.hidden + b * size_, work);
      if (layer_.linear_before_reset) combine(candidate, BinaryOp::Add, work, candidate);
    }
    if (!layer_.linear_before_reset) {
      multiply(cell, 1,
               {.a = cell.memory, .c = candidates, .c_stride = width_, .residual = candidates});
    }
    for (int64_t b = 0; b < batch_; ++b) {
      float* hidden = cell.hidden + b * size_;
      float* candidate = candidates + b * width_;
      apply(Activation::Kind::Tanh, candidate, candidate, size_);
      combine(hidden, BinaryOp::Sub, candidate, hidden);
      combine(hidden, BinaryOp::Mul, cell.gates + b * width_, hidden);
      combine(hidden, BinaryOp::Add, candidate, hidden);
    }
  }

  const RecurrentLayer& layer_;
  const Kernels& kernels_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  int64_t width_;  ///< Of all gates together.
  uint64_t state_bytes_;
  uint64_t walk_bytes_;
  bool splits_directions_;
  std::vector<StateGemm> gemms_;
  int64_t weights_per_direction_ = 0;
};

class PackedRecurrent final : public CpuOperator {
 public:
  explicit PackedRecurrent(const ir::Node& node) : layer_(node.attributes) {
    require(node.outputs().size() <= 3, "it has too many outputs");
  }

  void infer(ops::Inference& rule) const override {
    const ir::Dims& x = rule.shape(0, 3);
    const ir::Dims state{layer_.directions, x[1], layer_.size};
    const auto expect = [&](size_t input, std::string_view name, DataType type,
                            const ir::Dims& shape) {
      if (!rule.has(input)) return;
      require(rule.type(input) == type && !differs(rule.shape(input), shape),
              "{} must be {} {}, but is {}", name, type, shape, rule.fact(input));
    };
    constexpr DataType kFloat = DataType::Float32;
    expect(0, "X", kFloat, {x[0], x[1], layer_.directions * layer_.gates * layer_.size});
    expect(kRecurrenceBiasInput, "B", kFloat, {layer_.directions, layer_.size});
    expect(kLengthsInput, "sequence_lens", DataType::Int32, {x[1]});
    expect(kFirstStateInput, "initial_h", kFloat, state);
    expect(kFirstStateInput + 1, "initial_c", kFloat, state);
    rule.set_fact(0,
                  ir::Fact::tensor(kFloat, ir::Dims{x[0], layer_.directions, x[1], layer_.size}));
    for (const size_t output : {1, 2}) rule.set_fact(output, ir::Fact::tensor(kFloat, state));
  }

  double flops(ops::Inference& rule) const override {
    return 2 * static_cast<double>(element_count(rule.fact(0).sizes())) *
           static_cast<double>(layer_.size);
  }

  StepPtr bind(const Binding& binding, const Kernels& kernels) const override {
    return std::make_unique<RecurrentStep>(layer_, binding, kernels);
  }

 private:
  RecurrentLayer layer_;
};

const ops::Registration kRecurrentOperator{
    {"Recurrent", ops::make<PackedRecurrent>, ops::kNoTraits, kCpuDomain}};

}  // namespace
}  // namespace ferrule::cpu
