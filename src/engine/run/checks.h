// Checking what callers pass to a run. Nothing here allocates unless it throws.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "engine/signature.h"

namespace ferrule::engine {

/// The position of an input, counting those with defaults after the others. Throws, suggesting the
/// nearest name, if there is none.
size_t find_input(const Signature& signature, std::string_view name);
/// The input at a position that find_input() returned.
const ValueInfo& input_at(const Signature& signature, size_t index);
/// The position of the first output of this name. Throws as find_input does.
size_t find_output(const Signature& signature, std::string_view name);

/// Whether `shape` has the axes' rank and sizes, and is within their limits.
bool fits(const Shape& shape, const std::vector<Axis>& axes);

/// Throws unless `value` may be fed as `input`. The options and the model's name are used only in
/// the error message.
void check_input(const ValueInfo& input, const Value& value, const BuildOptions& options,
                 const std::string& model_name);

class MissingInputs : public Error {
 public:
  explicit MissingInputs(const std::string& message) : Error(Kind::InvalidArgument, message) {}
};

/// Throws MissingInputs, naming them all, unless each input that must be fed has a value.
/// `is_needed` is asked only about an input that has none.
void check_all_fed(
    const Signature& signature, std::span<const Value> inputs,
    FunctionRef<bool(size_t)> is_needed = [](size_t) { return true; });

/// Throws unless the tensor has memory and it is aligned. `role` is "input" or "output".
void check_memory(const Tensor& tensor, std::string_view role, const std::string& name);

/// Whether the tensor shares memory with any part of the value.
bool overlaps(const Tensor& buffer, const Value& value, bool has_handles = false);

/// Whether the value is a tensor with exactly the buffer's memory, in the host.
bool is_same_memory(const Tensor& buffer, const Value& value);

/// Throws if an output's buffer shares memory with another buffer, or with only part of an input.
/// With `has_handles`, the data of a device tensor is not an address.
void check_no_overlap(const Signature& signature, std::span<const Value> inputs,
                      std::span<const Value> buffers, bool has_handles);

/// Returns a sentence about two input sizes that differ although the model gives them the same
/// name, or an empty string. This is a common cause of failed runs.
std::string like_named_sizes_that_differ(const Signature& signature, std::span<const Value> inputs);

}  // namespace ferrule::engine
