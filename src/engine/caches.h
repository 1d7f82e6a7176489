// Recognises the KV caches among a model's inputs, by the names and shapes that exporters give
// them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "engine/signature.h"

namespace ferrule::engine {

/// Whether `name` contains the lower-case `word`, in any case.
bool mentions(std::string_view name, std::string_view word);

/// The output that continues a past, if there is one.
const ValueInfo* present_of(const ValueInfo& past, const std::vector<ValueInfo>& outputs);

/// Whether an input holds the keys or values of an encoder's output, which do not grow.
bool is_cross_cache(const ValueInfo& input);

/// As the public find_caches().
std::map<std::string, std::string> cache_pairs(const Signature& signature);

/// The axis along which a state grows. Empty for one of a fixed size, such as a recurrent layer's.
std::optional<size_t> length_axis(const ValueInfo& state);

/// The window of a lowered graph's output that is a cache of only the latest positions; else 0.
int64_t sliding_window_of(const ir::Graph& graph, size_t output);

/// The shape of a state that has seen `length` tokens. A size that the input leaves free is the
/// output's if that is fixed, and otherwise `batch`. `output` may be null.
Shape state_shape(const ValueInfo& input, const ValueInfo* output, int64_t batch, int64_t length);

}  // namespace ferrule::engine
