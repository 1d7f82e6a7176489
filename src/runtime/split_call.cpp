#include "runtime/split_call.h"

#include <algorithm>
#include <array>

namespace ferrule::runtime {
namespace {

constexpr size_t kMostSlicedInputs = 4;
constexpr int64_t kElementsPerSlice = 8192;

/// The slice [first, last) along the axis that is `from_end` axes from the end. All axes before
/// that one have size 1. A tensor that broadcasts along the axis is returned whole.
Tensor slice_of(const Tensor& tensor, size_t from_end, int64_t first, int64_t last) {
  Shape shape = tensor.shape();
  auto* data = static_cast<std::byte*>(const_cast<void*>(tensor.raw_data()));
  if (shape.size() >= from_end && shape[shape.size() - from_end] > 1) {
    int64_t& size = shape[shape.size() - from_end];
    data += tensor.byte_size() / size * first;
    size = last - first;
  }
  return Tensor::view(tensor.type(), shape, data);
}

}  // namespace

bool run_in_slices(const Program::Instruction& instruction, std::span<const Value* const> operands,
                   std::span<Value* const> outputs, std::vector<Scratch>& scratch, Team& team) {
  const auto is_numeric = [](const Value* value) {
    return value == nullptr || (value->is_tensor() && value->tensor().type() != DataType::String);
  };
  if ((instruction.traits & (ops::kElementwise | ops::kRandom)) != ops::kElementwise ||
      team.size() == 1 || (instruction.node->opset < 7 && operands.size() > 1) ||
      operands.size() > kMostSlicedInputs || outputs.size() != 1 || outputs[0] == nullptr ||
      !is_numeric(outputs[0]) || !std::all_of(operands.begin(), operands.end(), is_numeric)) {
    return false;
  }
  const Tensor& result = outputs[0]->tensor();
  if (result.size() < 2 * kElementsPerSlice) return false;
  const Shape& shape = result.shape();
  const int64_t* axis = std::find_if(shape.begin(), shape.end(), [](int64_t n) { return n > 1; });
  const size_t from_end = shape.end() - axis;
  const int64_t slices = std::min({*axis, result.size() / kElementsPerSlice, int64_t{team.size()}});
  if (std::ssize(scratch) < slices) scratch.resize(slices);

  team.for_each(slices, [&](int64_t slice, int) {
    const auto part = [&](const Value& whole) {
      return slice_of(whole.tensor(), from_end, *axis * slice / slices,
                      *axis * (slice + 1) / slices);
    };
    std::array<Value, kMostSlicedInputs> inputs;
    std::array<const Value*, kMostSlicedInputs> given{};
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] != nullptr) given[i] = &(inputs[i] = part(*operands[i]));
    }
    Value output = part(*outputs[0]);
    Value* const wanted = &output;
    ops::Call(*instruction.node, {given.data(), operands.size()}, {&wanted, 1}, scratch[slice],
              nullptr)
        .apply(*instruction.op);
  });
  return true;
}

}  // namespace ferrule::runtime
