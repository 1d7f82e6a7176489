// What rewrites often ask of nodes and variables.
#pragma once

#include <optional>
#include <vector>

#include "ops/builder.h"

namespace ferrule::passes {

using ir::Dim;
using ir::Dims;
using ir::Node;
using ir::Variable;
using ops::Variables;

/// A node's inputs, as a list that may be changed.
Variables inputs_of(const Node& node);
/// Whether it is there, and a constant of float32.
bool is_float_constant(const Variable* x);
/// The rank, or -1 if it is not known.
int64_t rank_of(const Variable* variable);
/// The shape; empty if the rank is not known.
const Dims& shape_of(const Variable* variable);
/// Whether the two certainly have one shape.
bool same_shape(const Variable* a, const Variable* b);
/// Whether a Gemm has no scale that counts and no transA. A MatMul is plain.
bool is_plain_gemm(const Node& node);
/// The content of an integer constant.
std::optional<std::vector<int64_t>> integers_of(const Variable* variable);
/// The one node that reads `variable`, once; null if there are others or it is a graph output.
Node* sole_reader(const Variable* variable);
/// The permutation of a Transpose node; empty if it is not known.
std::vector<int64_t> permutation_of(const Node& transpose);
/// The permutation that does `first` and then `second`. An empty one changes nothing.
std::vector<int64_t> composed(const std::vector<int64_t>& first, std::vector<int64_t> second);
/// The sorted axes that a reduction node reduces, if they are known.
std::optional<std::vector<int64_t>> reduced_axes(const Node& node);
/// The elements of a float32 constant that, broadcast against a tensor of rank `rank`, varies only
/// along `axis`, where that tensor has size `size`; one element for each position on the axis.
std::optional<std::vector<float>> along_axis(const Variable* constant, size_t rank, size_t axis,
                                             int64_t size);
/// Whether no window of a pool lies wholly in the padding.
bool always_sees_input(const Node& pool);
/// A constant target for Reshape that gives `to` from `from` whatever the symbols are.
std::optional<std::vector<int64_t>> constant_target(const Dims& from, const Dims& to);

}  // namespace ferrule::passes
