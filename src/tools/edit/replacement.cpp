#include "tools/edit/replacement.h"

#include <algorithm>
#include <set>

#include "base/check.h"

namespace ferrule::tools {
namespace {

using Parts = std::vector<const Formula*>;

/// The formula and all its subformulas.
Parts parts_of(const Formula& formula) {
  Parts parts{&formula};
  for (size_t i = 0; i < parts.size(); ++i) {
    for (const Formula& input : parts[i]->inputs) parts.push_back(&input);
  }
  return parts;
}

Parts operators_of(const Formula& formula) {
  Parts parts = parts_of(formula);
  std::erase_if(parts, [](const Formula* part) { return part->op_type.empty(); });
  return parts;
}

/// Whether a part of the replacement is written the same way as a part of the pattern.
bool repeats(const Formula& next, const Formula& old) {
  if (next.op_type.empty()) return next.name == old.name;
  return next.op_type == old.op_type && std::ranges::equal(next.inputs, old.inputs, repeats);
}

/// The pattern's operators that a new operator may correspond to. In order of preference: the one
/// that it names, those written the same way, and those of the same type.
Parts candidates_for(const Formula& next, const Formula& pattern) {
  Parts typed = operators_of(pattern);
  std::erase_if(typed, [&](const Formula* old) {
    return next.name.empty() ? old->op_type != next.op_type : old->name != next.name;
  });
  Parts repeated = typed;
  std::erase_if(repeated, [&](const Formula* old) { return !repeats(next, *old); });
  return repeated.empty() ? typed : repeated;
}

bool have_equal_attributes(const ir::Node& a, const ir::Node& b) {
  const auto sorted = [](ir::Attributes attributes) {
    std::ranges::sort(attributes.all(), {}, &ir::Attribute::name);
    return attributes;
  };
  return same(sorted(a.attributes), sorted(b.attributes));
}

std::string attribute_names(const ir::Node& node) {
  std::string names;
  for (const ir::Attribute& each : node.attributes.all()) {
    names += (names.empty() ? "" : ", ") + each.name;
  }
  return names;
}

ir::Variable* add_part(Document& document, const Formula& part, const Graph::Bindings& match,
                       const std::map<const Formula*, const ir::Node*>& originals) {
  if (part.op_type.empty()) return document.tensor(match.at(part.name));
  Variables inputs;
  for (const Formula& input : part.inputs) {
    inputs.push_back(add_part(document, input, match, originals));
  }
  const std::string name = part.op_type.substr(part.op_type.rfind(':') + 1);
  ir::Node* node = document.add_node(name, part.op_type)->node;
  document.set_inputs(node, inputs);
  const auto found = originals.find(&part);
  if (found == originals.end()) return node->output();
  const ir::Node& original = *found->second;
  node->attributes = original.attributes;
  if (node->is(original.op_type, original.domain)) {
    node->overload = original.overload;
    // The number of outputs is a setting too: it tells a Split how many parts to make.
    Variables outputs{node->output()};
    for (const ir::Variable* more : original.outputs().subspan(1)) {
      outputs.push_back(more == nullptr ? nullptr : document.new_tensor(node->output()->name()));
    }
    document.set_outputs(node, outputs);
  }
  return node->output();
}

}  // namespace

Replacement::Replacement(const Formula& pattern, Formula formula)
    : pattern_(pattern), formula_(std::move(formula)) {
  for (const Formula* part : parts_of(formula_)) {
    require(!part->number && !part->has_more_inputs,
            "a replacement holds only operators and the pattern's names. For constants or new "
            "attributes, pass a function");
    const bool is_tensor = part->op_type.empty();
    const Parts known = is_tensor ? parts_of(pattern) : operators_of(pattern);
    require(part->name.empty() || std::ranges::count(known, part->name, &Formula::name) > 0,
            "the replacement uses \"{}\", which the pattern lacks{}", part->name,
            is_tensor ? "" : " as the name of an operator");
  }
}

Replacement::Originals Replacement::originals(const Document& document,
                                              const Graph::Bindings& match) const {
  const auto node_of = [&](const Formula* part) -> const ir::Node& {
    return *document.graph().find(match.at(part->name))->producer();
  };
  Originals found;
  std::set<const ir::Node*> preserved;
  for (const Formula* next : operators_of(formula_)) {
    for (const Formula* old : candidates_for(*next, pattern_)) {
      const ir::Node& node = node_of(old);
      const ir::Node& first = *found.emplace(next, &node).first->second;
      require(have_equal_attributes(first, node),
              "the replacement's {0} could take the attributes of {1} or of {2}, which differ. "
              "Write name={0}(...) in both the pattern and the replacement to say which",
              next->op_type, first.describe(), node.describe());
      require(node.subgraphs().empty(),
              "{} has subgraphs, which a replacement cannot take over. Edit its inputs instead",
              node.describe());
      preserved.insert(&node);
    }
  }
  // If the replacement reads a matched part's result, that part and everything feeding it stay
  // unchanged.
  for (const Formula* next : parts_of(formula_)) {
    for (const Formula* old : operators_of(pattern_)) {
      if (!next->op_type.empty() || next->name != old->name) continue;
      for (const Formula* inner : operators_of(*old)) preserved.insert(&node_of(inner));
    }
  }
  for (const Formula* old : operators_of(pattern_)) {
    const ir::Node& node = node_of(old);
    require(node.attributes.all().empty() || preserved.contains(&node),
            "the replacement would drop the attributes of {} ({}). To hand them to another "
            "operator, write name=Op(...) in both the pattern and the replacement; to drop them, "
            "pass a function",
            node.describe(), attribute_names(node));
  }
  return found;
}

void Replacement::check(const Document& document, const Graph::Bindings& match) const {
  originals(document, match);
}

ir::Variable* Replacement::add(Document& document, const Graph::Bindings& match) const {
  return add_part(document, formula_, match, originals(document, match));
}

}  // namespace ferrule::tools
