// ferrule.cpu::Recurrent: the walk of an LSTM or a GRU with the usual activations along a sequence.
//
// It has the outputs, the attributes "hidden_size", "direction" and "linear_before_reset", and the
// inputs from the fifth on of ONNX's operator, with time first. "gates" is 4 or 3. Its own inputs:
//   0  each step's input times W, plus the biases: time x batch x (directions * gates * size)
//   1  R, packed: for each direction, one matrix, or a GRU's update and reset and then its
//   candidate 3  a GRU's bias that the reset gate applies to, with "linear_before_reset":
//   directions x size
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ferrule::cpu {

constexpr size_t kLateBiasInput = 3;
constexpr size_t kLengthsInput = 4;
constexpr size_t kFirstStateInput = 5;

/// The columns of each of one direction's packed matrices.
inline std::vector<int64_t> recurrence_widths(int64_t gates, int64_t size) {
  if (gates == 4) return {4 * size};
  return {2 * size, size};
}

}  // namespace ferrule::cpu
