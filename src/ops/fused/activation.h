// Activations as data, and as nodes.
#pragma once

#include <optional>

#include "base/activation.h"
#include "base/function_ref.h"
#include "ops/builder.h"

namespace ferrule::ops {

/// The activation that a node applies to its first input, if it is one. `scalar` gives the value
/// of another input, if that is a constant with one element.
std::optional<Activation> activation_of(const ir::Node& node,
                                        FunctionRef<std::optional<float>(size_t)> scalar);

/// The types of the nodes that activation_of() may accept.
std::vector<std::string> activation_types();

std::string_view name_of(Activation::Kind kind);
/// Throws for a name that name_of() does not give.
Activation::Kind activation_named(std::string_view name);

/// The attributes "activation", "alpha" and "beta" of a fused operator, after `prefix`.
Activation read_activation(const ir::Attributes& attributes, const std::string& prefix = {});
ir::Attributes activation_attributes(const Activation& activation, const std::string& prefix = {});

/// Adds the standard operators that apply `activation` to `x`.
Variable* apply_activation(Builder& add, const Activation& activation, Variable* x);

}  // namespace ferrule::ops
