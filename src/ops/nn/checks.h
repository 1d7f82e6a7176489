// Checks of attributes and shapes that many operators of networks share.
#pragma once

#include <string_view>

#include "ops/operator.h"

namespace ferrule::ops {

/// An attribute that counts something, such as groups or heads: at least 1, and small enough to
/// multiply by. Without a fallback it must be present.
int64_t count_attribute(const Node& node, std::string_view name, int64_t fallback = 0);

/// Throws if `channels` certainly cannot be split into equal groups.
void check_groups(const Dim& channels, int64_t groups);

/// Throws if `actual` is certainly not `expected`. Messages call it `what`.
void expect_shape(const Dims& actual, std::string_view what, const Dims& expected);

/// The one element of an integer input; unknown if it is not known yet.
Dim scalar_element(Inference& rule, size_t input, std::string_view what);

}  // namespace ferrule::ops
