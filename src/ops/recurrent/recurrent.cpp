// RNN, GRU and LSTM: their shapes, and the walk along sequences. The steps are in cell.h.
#include <array>
#include <cmath>

#include "ops/nn/checks.h"
#include "ops/recurrent/cell.h"

namespace ferrule::ops {
namespace {

/// Each value is the layer's number of gates.
enum class Layer : uint8_t { Rnn = 1, Gru = 3, Lstm = 4 };

std::span<const std::string_view> default_activations(Layer layer) {
  static constexpr std::array<std::string_view, 3> kNames{"Sigmoid", "Tanh", "Tanh"};
  const std::span<const std::string_view> all(kNames);
  return layer == Layer::Rnn ? all.last(1) : all.first(layer == Layer::Gru ? 2 : 3);
}

class Recurrent final : public Operator {
 public:
  Recurrent(const Node& node, Layer layer)
      : layer_(layer),
        gates_(static_cast<int64_t>(layer)),
        direction_(static_cast<Direction>(
            node.attributes.choice("direction", {"forward", "reverse", "bidirectional"}))),
        directions_(direction_ == Direction::Both ? 2 : 1),
        activations_(read_activations(node.attributes, default_activations(layer), directions_)),
        size_(node.attributes.has("hidden_size") ? count_attribute(node, "hidden_size") : Dim()),
        limit_(node.attributes.real("clip", INFINITY)),
        batch_first_(node.attributes.flag("layout")),
        linear_before_reset_(layer == Layer::Gru &&
                             node.attributes.is_nonzero("linear_before_reset")),
        is_coupled_(node.attributes.flag("input_forget")) {
    require(limit_ > 0, "the attribute \"clip\" must be positive, not {}", limit_);
  }

  void infer(Inference& rule) const override {
    const size_t outputs = layer_ == Layer::Lstm ? 3 : 2;
    require(rule.output_count() <= outputs && rule.input_count() <= (outputs == 3 ? 8 : 6),
            "it has too many inputs or outputs");
    for (size_t i = 0; i < outputs; ++i) rule.set_type(i, rule.common_type(0, kLengths));
    const Dims& x = rule.shape(0, 3);
    const Dim& steps = x[batch_first_ ? 1 : 0];
    const Dim& batch = x[batch_first_ ? 0 : 1];
    const Dim size = unify(rule.shape(2, 3)[2], size_, "the last size of R and hidden_size");
    const Dims state =
        batch_first_ ? Dims{batch, directions_, size} : Dims{directions_, batch, size};
    const auto expect = [&](size_t input, std::string_view name, const Dims& shape) {
      if (input <= 2 || rule.has(input)) expect_shape(rule.shape(input), name, shape);
    };
    expect(1, "W", {directions_, size * gates_, x[2]});
    expect(2, "R", {directions_, size * gates_, size});
    expect(kBias, "B", {directions_, size * gates_ * 2});
    expect(kLengths, "sequence_lens", {batch});
    expect(kFirstState, "initial_h", state);
    expect(kFirstState + 1, "initial_c", state);
    expect(kPeepholes, "P", {directions_, size * 3});
    rule.set_shape(0, batch_first_ ? Dims{batch, steps, directions_, size}
                                   : Dims{steps, directions_, batch, size});
    for (size_t i = 1; i < outputs; ++i) rule.set_shape(i, state);
  }

  double flops(Inference& rule) const override {
    const int64_t weights =
        element_count(rule.fact(1).sizes()) + element_count(rule.fact(2).sizes());
    return 2.0 * static_cast<double>(product(rule.fact(0).sizes(), 0, 2)) *
           static_cast<double>(weights);
  }

  void run(Call& call) const override {
    dispatch_real(call.input(0).type(), [&]<class T>() { Walk<T>(*this, call).run(); });
  }

 private:
  enum class Direction : uint8_t { Forward, Reverse, Both };
  static constexpr size_t kBias = 3;
  static constexpr size_t kLengths = 4;
  static constexpr size_t kFirstState = 5;
  static constexpr size_t kPeepholes = 7;

  /// One run. A sequence's outputs are zeros past its length, and the final state of an empty
  /// sequence is zero too.
  template <class T>
  class Walk {
   public:
    Walk(const Recurrent& op, Call& call)
        : op_(op),
          call_(call),
          steps_(call.input(0).shape()[op.batch_first_ ? 1 : 0]),
          batch_(call.input(0).shape()[op.batch_first_ ? 0 : 1]),
          size_(call.input(2).shape()[2]),
          width_(size_ * op.gates_),
          lengths_(call.has(kLengths) ? call.read<int64_t>(kLengths) : nullptr),
          projected_(call.scratch<T>(element_count(Shape{steps_, batch_, width_}))),
          gates_(call.scratch<T>(batch_ * width_)) {
      for (size_t i = 0; i < inputs_.size(); ++i) {
        if (i != kLengths && call.has(i)) inputs_[i] = call.read<T>(i);
      }
      for (size_t i = 0; i < outputs_.size(); ++i) {
        if (!call.wants(i)) continue;
        outputs_[i] = call.write<T>(i);
        std::fill_n(outputs_[i], call.output(i).size(), 0);
      }
      for (T*& state : states_) state = call.scratch<T>(batch_ * size_);
    }

    void run() {
      int64_t longest = 0;
      for (int64_t b = 0; b < batch_; ++b) {
        require(length(b) >= 0 && length(b) <= steps_,
                "the sequence length {} is out of range for {} steps", length(b), steps_);
        longest = std::max(longest, length(b));
      }
      for (direction_ = 0; direction_ < op_.directions_; ++direction_) {
        start();
        for (int64_t step = 0; step < longest; ++step) advance(step);
      }
    }

   private:
    int64_t length(int64_t b) const { return lengths_ == nullptr ? steps_ : lengths_[b]; }

    int64_t time_of(int64_t b, int64_t step) const {
      const bool backwards = op_.direction_ == Direction::Reverse || direction_ == 1;
      return backwards ? length(b) - 1 - step : step;
    }

    int64_t state_offset(int64_t b) const {
      return (op_.batch_first_ ? b * op_.directions_ + direction_ : direction_ * batch_ + b) *
             size_;
    }

    /// This direction's part of an input that has `count` elements for each; null if omitted.
    const T* part(size_t input, int64_t count) const {
      return inputs_[input] == nullptr ? nullptr : inputs_[input] + direction_ * count;
    }

    /// Sets the first states, and projects the inputs of all steps at once.
    void start() {
      for (size_t i = 0; i < states_.size(); ++i) {
        const T* first = inputs_[kFirstState + i];
        std::fill_n(states_[i], batch_ * size_, 0);
        for (int64_t b = 0; first != nullptr && b < batch_; ++b) {
          std::copy_n(first + state_offset(b), size_, states_[i] + b * size_);
        }
      }
      T* bias = call_.scratch<T>(width_ + size_);
      std::fill_n(bias, width_ + size_, 0);
      recurrent_bias_ = op_.linear_before_reset_ ? bias + width_ : nullptr;
      if (const T* given = part(kBias, 2 * width_)) {
        std::copy_n(given, width_, bias);
        for (int64_t i = 0; i < width_; ++i) {
          bias[op_.linear_before_reset_ && i >= 2 * size_ ? i + size_ : i] += given[width_ + i];
        }
      }
      const int64_t rows = steps_ * batch_;
      const int64_t depth = call_.input(0).shape()[2];
      for (int64_t row = 0; row < rows; ++row) std::copy_n(bias, width_, projected_ + row * width_);
      Projection<T>{part(1, width_ * depth), width_, depth}.add_to(inputs_[0], rows, projected_,
                                                                   width_);
    }

    /// Sequences that have ended take part too, but nothing reads their states again.
    void advance(int64_t step) {
      for (int64_t b = 0; b < batch_; ++b) {
        const int64_t time = step < length(b) ? time_of(b, step) : 0;
        const int64_t row = op_.batch_first_ ? b * steps_ + time : time * batch_ + b;
        std::copy_n(projected_ + row * width_, width_, gates_ + b * width_);
      }
      const RecurrentCell<T> cell{
          .batch = batch_,
          .size = size_,
          .recurrence = {part(2, width_ * size_), width_, size_},
          .activations = &op_.activations_[direction_ * op_.activations_.size() / op_.directions_],
          .limit = op_.limit_,
          .hidden = states_[0],
          .memory = states_[1]};
      if (op_.layer_ == Layer::Rnn) {
        cell.step_rnn(gates_);
      } else if (op_.layer_ == Layer::Gru) {
        cell.step_gru(gates_, recurrent_bias_);
      } else {
        cell.step_lstm(gates_, part(kPeepholes, 3 * size_), op_.is_coupled_);
      }
      for (int64_t b = 0; b < batch_; ++b) {
        if (step < length(b)) record(b, step);
      }
    }

    void record(int64_t b, int64_t step) {
      if (outputs_[0] != nullptr) {
        const int64_t time = time_of(b, step);
        const int64_t row = op_.batch_first_ ? (b * steps_ + time) * op_.directions_ + direction_
                                             : (time * op_.directions_ + direction_) * batch_ + b;
        std::copy_n(states_[0] + b * size_, size_, outputs_[0] + row * size_);
      }
      for (size_t i = 0; step + 1 == length(b) && i < states_.size(); ++i) {
        if (outputs_[1 + i] == nullptr) continue;
        std::copy_n(states_[i] + b * size_, size_, outputs_[1 + i] + state_offset(b));
      }
    }

    const Recurrent& op_;
    Call& call_;
    int64_t steps_;
    int64_t batch_;
    int64_t size_;
    int64_t width_;  ///< The width of all gates together.
    const int64_t* lengths_;
    T* projected_;
    T* gates_;
    std::array<const T*, kPeepholes + 1> inputs_{};
    std::array<T*, 3> outputs_{};
    std::array<T*, 2> states_{};
    const T* recurrent_bias_ = nullptr;
    int64_t direction_ = 0;
  };

  Layer layer_;
  int64_t gates_;
  Direction direction_;
  int64_t directions_;
  std::vector<GateActivation> activations_;
  Dim size_;  ///< Unknown if only the weights give it.
  float limit_;
  bool batch_first_;
  bool linear_before_reset_;
  bool is_coupled_;
};

const Registration kRecurrentOperators{
    {"RNN", make<Recurrent, Layer::Rnn>},
    {"GRU", make<Recurrent, Layer::Gru>},
    {"LSTM", make<Recurrent, Layer::Lstm>},
};

}  // namespace
}  // namespace ferrule::ops
