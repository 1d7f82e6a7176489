#include "passes/queries.h"

#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "base/data_type.h"
#include "graph/constant.h"
#include "ops/nn/window.h"
#include "ops/tensor/transpose.h"

namespace ferrule::passes {

Variables inputs_of(const Node& node) { return {node.inputs().begin(), node.inputs().end()}; }

bool is_float_constant(const Variable* x) {
  return x != nullptr && x->fact.constant && x->fact.type == DataType::Float32 &&
         x->fact.constant->size() > 0;
}

int64_t rank_of(const Variable* variable) {
  return variable != nullptr && variable->fact.shape ? std::ssize(*variable->fact.shape) : -1;
}

const Dims& shape_of(const Variable* variable) {
  static const Dims none;
  return variable != nullptr && variable->fact.shape ? *variable->fact.shape : none;
}

bool same_shape(const Variable* a, const Variable* b) {
  return rank_of(a) >= 0 && rank_of(b) >= 0 && same(shape_of(a), shape_of(b));
}

bool is_plain_gemm(const Node& node) {
  const ir::Attributes& attributes = node.attributes;
  return attributes.real("alpha", 1) == 1 && !attributes.is_nonzero("transA") &&
         (node.input(2) == nullptr || attributes.real("beta", 1) == 1);
}

std::optional<std::vector<int64_t>> integers_of(const Variable* variable) {
  if (variable == nullptr || !variable->fact.constant || !is_integer(variable->fact.type)) {
    return std::nullopt;
  }
  const Tensor int64s = converted(variable->fact.constant->tensor(), DataType::Int64);
  return std::vector(int64s.data<int64_t>(), int64s.data<int64_t>() + int64s.size());
}

Node* sole_reader(const Variable* variable) {
  return variable->uses().size() == 1 && !variable->is_output() ? variable->uses()[0].node
                                                                : nullptr;
}

std::vector<int64_t> permutation_of(const Node& transpose) {
  const Ints permutation = rank_of(transpose.input(0)) < 0
                               ? Ints()
                               : ops::transpose_permutation(transpose, rank_of(transpose.input(0)));
  return {permutation.begin(), permutation.end()};
}

std::vector<int64_t> composed(const std::vector<int64_t>& first, std::vector<int64_t> second) {
  if (second.empty()) return first;
  for (int64_t& axis : second) axis = first.empty() ? axis : first[axis];
  return second;
}

std::optional<std::vector<int64_t>> reduced_axes(const Node& node) {
  const int64_t rank = rank_of(node.input(0));
  auto axes =
      node.input(1) != nullptr ? integers_of(node.input(1)) : node.attributes.integers("axes");
  if (rank < 0 || !axes) return std::nullopt;
  if (axes->empty() && !node.attributes.flag("noop_with_empty_axes")) {
    axes->resize(rank);
    std::iota(axes->begin(), axes->end(), 0);
  }
  for (int64_t& axis : *axes) axis = static_cast<int64_t>(normalize_axis(axis, rank));
  std::sort(axes->begin(), axes->end());
  axes->erase(std::unique(axes->begin(), axes->end()), axes->end());
  return axes;
}

std::optional<std::vector<float>> along_axis(const Variable* constant, size_t rank, size_t axis,
                                             int64_t size) {
  if (constant == nullptr || !constant->fact.constant || constant->fact.type != DataType::Float32) {
    return std::nullopt;
  }
  const Shape& shape = constant->fact.constant->shape();
  if (shape.size() > rank) return std::nullopt;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && (i + rank - shape.size() != axis || shape[i] != size)) return std::nullopt;
  }
  const Tensor& tensor = constant->fact.constant->tensor();
  if (tensor.size() == 1) return std::vector<float>(size, tensor.data<float>()[0]);
  return std::vector(tensor.data<float>(), tensor.data<float>() + size);
}

std::optional<std::vector<int64_t>> constant_target(const Dims& from, const Dims& to) {
  std::vector<int64_t> target;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is_constant() && !to[axis].is(0)) {
      target.push_back(to[axis].value());
    } else {
      target.push_back(axis < from.size() && same(to[axis], from[axis]) ? 0 : -1);
    }
  }
  // A copied size may be zero, and -1 could then not be worked out.
  const auto free = std::count(target.begin(), target.end(), -1);
  if (free > 1 || (free == 1 && std::count(target.begin(), target.end(), 0) > 0)) return {};
  // The new target must not accept an input that the old one refuses.
  if (!same(ir::product(from), ir::product(to))) return {};
  return target;
}

bool always_sees_input(const Node& pool) {
  const ops::WindowAttributes window(pool.attributes);
  window.check_rank(window.kernel_shape.size());
  for (size_t axis = 0; axis < window.kernel_shape.size(); ++axis) {
    const int64_t padding = std::max(window.pad_begin(axis), window.pad_end(axis));
    if (window.dilation(axis) > 1 || padding >= window.kernel_shape[axis]) return false;
  }
  return true;
}

}  // namespace ferrule::passes
