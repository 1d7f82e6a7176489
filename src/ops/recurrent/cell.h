// One step of each kind of recurrent layer.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/recurrent/activation.h"
#include "ops/recurrent/projection.h"

namespace ferrule::ops {

/// One direction of a layer, and its state for a batch. A step takes `gates`, with a row for each
/// sequence that holds the input's projection and the biases, and overwrites it.
template <class T>
struct RecurrentCell {
  int64_t batch;
  int64_t size;
  Projection<T> recurrence;
  const GateActivation* activations;
  T limit;  ///< The input of each gate's activation is clipped to this magnitude.
  T* hidden;
  /// LSTM's cell state; GRU's work space.
  T* memory;

  T gate(size_t activation, T x) const {
    return activations[activation](std::clamp(x, -limit, limit));
  }

  void step_rnn(T* gates) const {
    recurrence.add_to(hidden, batch, gates, size);
    for (int64_t i = 0; i < batch * size; ++i) hidden[i] = gate(0, gates[i]);
  }

  /// The gates are update, reset and candidate. `recurrent_bias` is null unless linear_before_reset
  /// is set. It is then the bias of the candidate's recurrent term, to which the reset gate is
  /// applied.
  void step_gru(T* gates, const T* recurrent_bias) const {
    const int64_t stride = 3 * size;
    const Projection<T> candidate = recurrence.part(2 * size, size);
    recurrence.part(0, 2 * size).add_to(hidden, batch, gates, stride);
    if (recurrent_bias != nullptr) {
      for (int64_t b = 0; b < batch; ++b) std::copy_n(recurrent_bias, size, memory + b * size);
      candidate.add_to(hidden, batch, memory, size);
    }
    for_each_unit(gates, stride, [&](T* unit, int64_t at, int64_t /*index*/) {
      const T reset = gate(0, unit[size]);
      if (recurrent_bias != nullptr) {
        unit[2 * size] += reset * memory[at];
      } else {
        memory[at] = reset * hidden[at];
      }
    });
    if (recurrent_bias == nullptr) candidate.add_to(memory, batch, gates + 2 * size, stride);
    for_each_unit(gates, stride, [&](T* unit, int64_t at, int64_t /*index*/) {
      const T update = gate(0, unit[0]);
      hidden[at] = (1 - update) * gate(1, unit[2 * size]) + update * hidden[at];
    });
  }

  /// The gates are input, output, forget and candidate. `peepholes`, if any, are for the first
  /// three. With `is_coupled`, the forget gate is 1 minus the input gate.
  void step_lstm(T* gates, const T* peepholes, bool is_coupled) const {
    recurrence.add_to(hidden, batch, gates, 4 * size);
    for_each_unit(gates, 4 * size, [&](T* unit, int64_t at, int64_t index) {
      T& cell = memory[at];
      const auto peeping_gate = [&](int64_t which) {
        const T peep = peepholes == nullptr ? 0 : peepholes[which * size + index] * cell;
        return gate(0, unit[which * size] + peep);
      };
      const T input = peeping_gate(0);
      cell = (is_coupled ? 1 - input : peeping_gate(2)) * cell + input * gate(1, unit[3 * size]);
      hidden[at] = peeping_gate(1) * activations[2](cell);
    });
  }

 private:
  /// Calls `visit(the unit's first gate, its place in the state, its index in the layer)`.
  template <class Visitor>
  void for_each_unit(T* gates, int64_t stride, const Visitor& visit) const {
    for (int64_t b = 0; b < batch; ++b) {
      for (int64_t i = 0; i < size; ++i) visit(gates + b * stride + i, b * size + i, i);
    }
  }
};

}  // namespace ferrule::ops
