#include "text/abilities.h"

#include <algorithm>

#include "backends/cpu/steps/nbits.h"
#include "base/convert.h"
#include "engine/access.h"
#include "engine/caches.h"
#include "engine/run/checks.h"
#include "graph/constant.h"

namespace ferrule::text {
namespace {

/// Whether a length is counted from a padding mask. The search stops at the first sum.
bool is_counted(const ir::Variable* length) {
  const ir::Node* node = length == nullptr ? nullptr : length->producer();
  if (node == nullptr || ops::has_trait(*node, ops::kShapeOnly)) return false;
  return node->is("ReduceSum") || is_counted(node->input(0));
}

const ir::Variable* lengths_written_by(const ir::Node& node) {
  if (ops::has_trait(node, ops::kAppends)) return node.input(ops::kLengthsInput);
  return node.is("WriteCache", ops::kFusedDomain) ? node.input(4) : nullptr;
}

/// `test` may be null. It compares a number that is `behind` less than the length.
void add_switch(const ir::Node* test, int64_t behind, Abilities& found) {
  found.is_tokenwise = false;
  if (test == nullptr || !(test->is("Greater") || test->is("GreaterOrEqual"))) return;
  const ir::ConstantPtr& limit = test->input(1)->initializer;
  if (!limit || limit->size() != 1) return;
  const int64_t last = std::clamp<int64_t>(element_as<int64_t>(limit->tensor()), 0, INT32_MAX);
  found.switch_lengths.push_back(last + behind - (test->is("Greater") ? 0 : 1));
}

void survey(const ir::Graph& graph, Abilities& found) {
  for (const ir::Node& node : graph.nodes()) {
    require(!node.is("SlideCache", ops::kFusedDomain),
            "the decoder keeps only a window of its cache. Build it with build_decoder()");
    if (is_counted(lengths_written_by(node))) found.padding = Padding::Right;
    if (node.op_type.starts_with("DynamicQuantize")) found.is_tokenwise = false;
    if (node.op_type == "NBitsLinear" && !node.attributes.flag("integer")) {
      found.exact_tokens = cpu::kMostNBitsSingleRows;
    }
    if (node.is("If") && node.input(0)->name() != "use_cache_branch") {
      add_switch(node.input(0)->producer(), 0, found);
    }
    // Some exports blend two tables by the last position, in place of a branch.
    if (node.is("ReduceMax") && node.input(0)->name() == "position_ids") {
      for (const ir::Use& use : node.output()->uses()) add_switch(use.node, 1, found);
    }
    for (const ir::Graph* body : node.subgraphs()) survey(*body, found);
  }
}

bool is_free(const ValueInfo* input, size_t axis) {
  return input != nullptr && input->type.shape && axis < input->type.shape->size() &&
         !(*input->type.shape)[axis].size && !(*input->type.shape)[axis].max;
}

}  // namespace

const ValueInfo* input_named(const Engine& engine, std::string_view name) {
  const auto found = std::ranges::find(engine.inputs(), name, &ValueInfo::name);
  return found == engine.inputs().end() ? nullptr : &*found;
}

Abilities::Abilities(const Model& model) {
  const Engine& decoder = model.decoder;
  const engine::Core& core = EngineAccess::core(decoder);
  const bool has_mask = input_named(decoder, "attention_mask") != nullptr;
  if (has_mask && input_named(decoder, "position_ids") != nullptr) padding = Padding::Left;
  survey(core.program()->graph(), *this);

  const ValueInfo* tokens = input_named(decoder, "input_ids");
  const std::map<std::string, std::string> caches = find_caches(decoder);
  has_cache = rewinds = !caches.empty();
  has_first_pass = model.first_decoder || input_named(decoder, "use_cache_branch") != nullptr;
  batches = has_cache && is_tokenwise && is_free(tokens, 0);
  bool grows_in_place = true;
  for (const auto& [name, present] : caches) {
    const ValueInfo* cache = input_named(decoder, name);
    rewinds &= engine::length_axis(*cache).has_value();
    batches &= is_free(cache, 0);
    grows_in_place &=
        core.program()->uses()[engine::find_input(core.signature(), name)].present.has_value();
  }
  if (!rewinds || !is_tokenwise || has_first_pass || !grows_in_place || !is_free(tokens, 1)) {
    exact_tokens = 1;
  }
}

}  // namespace ferrule::text
