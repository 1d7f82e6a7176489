// The names that the rewrites of this folder take from the passes.
#pragma once

#include "passes/rewriter.h"

namespace ferrule::quantization {

using passes::always_sees_input;
using passes::Builder;
using passes::copy_with;
using passes::is_float_constant;
using passes::Match;
using passes::Node;
using passes::Pattern;
using passes::rank_of;
using passes::reduced_axes;
using passes::Rewriter;
using passes::same_shape;
using passes::shape_of;
using passes::Variable;
using passes::Variables;

}  // namespace ferrule::quantization
