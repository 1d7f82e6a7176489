#include "vision/decode/detector_head.h"

#include <algorithm>
#include <vector>

#include "engine/access.h"
#include "engine/build/compile.h"
#include "ops/inference.h"

namespace ferrule::vision {
namespace {

/// A range of an output's axis, and the tensor in which those values were computed.
struct HeadPart {
  const ir::Variable* origin;
  int64_t size;
};

/// Looks through the nodes that change only how values are stored.
const ir::Variable* before_conversions(const ir::Variable* value) {
  for (const ir::Node* node = value->producer(); node != nullptr; node = value->producer()) {
    const bool converts = node->is("Identity") || node->is("Cast") ||
                          node->op_type == "QuantizeLinear" || node->op_type == "DequantizeLinear";
    if (!converts || node->input(0) == nullptr) break;
    value = node->input(0);
  }
  return value;
}

/// -1 unless it is a constant.
int64_t size_along(const ir::Variable* value, size_t axis) {
  if (value == nullptr || !value->fact.shape || axis >= value->fact.shape->size()) return -1;
  const ir::Dim& size = (*value->fact.shape)[axis];
  return size.is_constant() ? size.value() : -1;
}

/// Undoes the concatenations along one axis. Empty if a size is not known.
std::vector<HeadPart> parts_along(const ir::Variable* output, size_t output_axis) {
  // Limit the search, because a graph may concatenate a tensor with itself repeatedly.
  constexpr size_t kMostParts = 64;
  std::vector<HeadPart> parts;
  std::vector<std::pair<const ir::Variable*, size_t>> waiting{{output, output_axis}};
  while (!waiting.empty()) {
    const auto [given, axis] = waiting.back();
    waiting.pop_back();
    const int64_t size = size_along(given, axis);
    if (size < 0 || parts.size() == kMostParts) return {};
    const ir::Variable* value = before_conversions(given);
    const ir::Node* node = value->producer();
    const size_t rank = given->fact.shape->size();
    if (node != nullptr && node->is("Concat") &&
        (node->attributes.integer("axis", 1) + rank) % rank == axis) {
      for (size_t i = node->inputs().size(); i-- > 0;) waiting.emplace_back(node->input(i), axis);
    } else if (node != nullptr && node->is("Transpose")) {
      const std::vector<int64_t>& order = node->attributes.integers("perm");
      waiting.emplace_back(node->input(0), order.size() == rank ? order[axis] : rank - 1 - axis);
    } else if (node != nullptr && (node->is("Concat") || node->is("Reshape")) &&
               size_along(node->input(0), axis) == size) {
      // These nodes flatten and concatenate the feature maps. The first map is representative of
      // all.
      waiting.emplace_back(node->input(0), axis);
    } else {
      parts.push_back({value, size});
    }
  }
  return parts;
}

bool is_angle(const HeadPart& part, const ir::Graph& graph, size_t axis) {
  return part.size == 1 && std::ranges::any_of(graph.nodes(), [&](const ir::Node& node) {
           if (!node.is("Cos") && !node.is("Sin")) return false;
           const std::vector<HeadPart> read = parts_along(node.input(0), axis);
           return !read.empty() && read[0].origin == part.origin;
         });
}

DetectorHead head_along(const ir::Graph& graph, size_t axis) {
  const std::vector<HeadPart> parts = parts_along(graph.outputs()[0], axis);
  auto part = parts.begin();
  int64_t box_size = 0;
  while (part != parts.end() && box_size < 4) box_size += part++->size;
  if (box_size != 4 || parts.end() - part < 2) return {};
  if (is_angle(parts.back(), graph, 1) || is_angle(parts.back(), graph, 2)) return {1, true};
  const auto is_scores = [](const HeadPart& each) {
    return each.origin->producer() != nullptr && each.origin->producer()->is("Sigmoid");
  };
  DetectorHead head;
  if (!is_scores(*part)) return head;
  for (part = std::find_if_not(part, parts.end(), is_scores); part != parts.end(); ++part) {
    head.extras += part->size;
  }
  return head;
}

}  // namespace

DetectorHead find_head(const Engine& engine) {
  const engine::Core& core = EngineAccess::core(engine);
  // Use the model as it was read, because the graph that runs has these nodes fused, differently
  // for each device.
  const ir::Model model = core.source().outline();
  const ir::GraphPtr graph = engine::working_graph(model);
  if (graph->outputs().empty()) return {};
  engine::set_input_facts(*graph, core.signature());
  ops::infer_graph(*graph, /*lenient=*/true);
  const DetectorHead in_columns = head_along(*graph, 1);
  return in_columns.extras > 0 ? in_columns : head_along(*graph, 2);
}

}  // namespace ferrule::vision
