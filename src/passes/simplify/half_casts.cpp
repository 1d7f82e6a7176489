#include "passes/simplify/half_casts.h"

#include <cstring>

#include "base/convert.h"
#include "graph/constant.h"
#include "ops/operator.h"

namespace ferrule::passes {
namespace {

constexpr const char* kRestoreMark = "restores_type";
constexpr const char* kRunTimeMark = "at_run_time";

bool is_marked_cast(const Node& node, std::string_view mark) {
  return (node.is("Cast") || node.is("CastItems", ops::kFusedDomain)) && node.attributes.has(mark);
}

/// Patterns and shape rules need small constants, which lose nothing if the type holds them.
bool is_small_and_exact(const ir::ConstantPtr& constant, DataType type) {
  return constant && constant->size() <= ir::Fact::kMostElements &&
         holds_exactly(type, constant->tensor());
}

}  // namespace

bool holds_exactly(DataType type, const Tensor& tensor) {
  const Tensor rounded = converted(converted(tensor, type), tensor.type());
  return tensor.size() == 0 ||
         std::memcmp(rounded.raw_data(), tensor.raw_data(), tensor.byte_size()) == 0;
}

DataType element_type(const ir::Fact& fact) {
  return fact.kind == ir::Fact::Kind::Sequence && fact.item ? element_type(*fact.item) : fact.type;
}

ir::Fact with_element_type(const ir::Fact& fact, DataType type) {
  ir::Fact result = fact.without_content();
  if (fact.kind != ir::Fact::Kind::Sequence) {
    result.type = type;
  } else if (fact.item) {
    result.item = std::make_shared<const ir::Fact>(with_element_type(*fact.item, type));
  }
  return result;
}

bool is_half(const Variable* x) {
  const DataType type = x == nullptr ? DataType::Undefined : element_type(x->fact);
  return type == DataType::Float16 || type == DataType::BFloat16;
}

Variable* fp32_source(const Variable* x) {
  const Node* cast = x == nullptr ? nullptr : x->producer();
  return cast != nullptr && is_marked_cast(*cast, kRestoreMark) ? cast->input(0) : nullptr;
}

ir::NodeInfo cast_node(const ir::Fact& from, DataType to) {
  ir::NodeInfo info{.op_type = "Cast", .opset = ops::kNewestOpset};
  if (from.kind == ir::Fact::Kind::Sequence || from.optional) {
    info = {"CastItems", std::string(ops::kFusedDomain), 1};
  }
  info.attributes.set("to", static_cast<int64_t>(to));
  return info;
}

ir::NodeInfo restoring_cast_node(const ir::Fact& from, DataType to) {
  ir::NodeInfo info = cast_node(from, to);
  info.attributes.set(kRestoreMark, int64_t{1});
  return info;
}

ir::NodeInfo run_time_cast_node(const ir::Fact& from) {
  ir::NodeInfo info = cast_node(from, DataType::Float32);
  info.attributes.set(kRunTimeMark, int64_t{1});
  return info;
}

bool must_stay_a_cast(const Node& node) {
  return is_marked_cast(node, kRunTimeMark) ||
         (is_marked_cast(node, kRestoreMark) &&
          !is_small_and_exact(node.input(0)->fact.constant, node.output()->fact.type));
}

}  // namespace ferrule::passes
