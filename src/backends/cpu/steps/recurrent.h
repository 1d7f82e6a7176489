// ferrule.cpu::Recurrent: the time loop of an LSTM or a GRU with the default activations.
//
// Time is the first axis. Its outputs, its inputs from the fifth on, and the attributes
// "hidden_size", "direction" and "linear_before_reset" are those of ONNX's operator. "gates" is 4
// or 3. Its first four inputs are:
//   0  each step's input times W, plus the biases: time x batch x (directions * gates * size)
//   1  R, packed, for each direction: one matrix, or a GRU's two (see recurrence_widths())
//   2  unused
//   3  with "linear_before_reset", the bias that a GRU's reset gate applies to: directions x size
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ferrule::cpu {

constexpr size_t kRecurrenceBiasInput = 3;
constexpr size_t kLengthsInput = 4;
constexpr size_t kFirstStateInput = 5;

/// The columns of each of one direction's packed matrices. A GRU's are for its update and reset
/// gates, and then for its candidate.
inline std::vector<int64_t> recurrence_widths(int64_t gates, int64_t size) {
  if (gates == 4) return {4 * size};
  return {2 * size, size};
}

}  // namespace ferrule::cpu
