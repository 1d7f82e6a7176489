#include "tools/inspect/page_graphs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "base/data_type.h"
#include "engine/text.h"
#include "graph/constant.h"
#include "ops/operator.h"
#include "tools/tabular/predictions.h"

namespace ferrule::tools {
namespace {

constexpr size_t kMostListed = 64;

std::string clipped(const std::string& text) {
  constexpr size_t kLongest = 2000;
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

/// Sizes that depend on data are symbols such as "?12", whose numbers tell a reader nothing.
std::string without_serials(std::string_view text) {
  std::string plain;
  for (const char c : text) {
    if (!plain.ends_with('?') || std::isdigit(static_cast<unsigned char>(c)) == 0) plain += c;
  }
  return plain;
}

template <class T>
std::string list_text(const std::vector<T>& items) {
  const std::span shown(items.data(), std::min(items.size(), kMostListed));
  const std::string rest =
      shown.size() < items.size() ? fmt::format(", ... ({} in all)", items.size()) : "";
  return fmt::format("[{}{}]", clipped(fmt::to_string(fmt::join(shown, ", "))), rest);
}

std::string literal_text(const Tensor& tensor, int64_t i) {
  if (tensor.type() == DataType::Bool) return fmt::to_string(tensor.data<bool>()[i]);
  const std::string text = tools::element_text(tensor, i);
  return tensor.type() == DataType::String ? fmt::format("\"{}\"", clipped(text)) : text;
}

/// Empty for a large constant, whose elements stay unread.
std::string content_text(const ir::Constant& constant) {
  if (std::cmp_greater(constant.size(), kMostListed) || constant.type() == DataType::Complex64 ||
      constant.type() == DataType::Complex128) {
    return "";
  }
  std::vector<std::string> elements(constant.size());
  for (int64_t i = 0; i < constant.size(); ++i) elements[i] = literal_text(constant.tensor(), i);
  return constant.shape().empty() ? elements[0] : list_text(elements);
}

std::string attribute_text(const ir::Attribute& attribute) {
  if (!attribute.reference.empty()) return "the caller's " + attribute.reference;
  const auto text = []<class T>(const T& content) -> std::string {
    if constexpr (std::is_same_v<T, std::monostate> || std::is_same_v<T, ir::GraphPtr>) {
      return "(not shown)";
    } else if constexpr (std::is_same_v<T, ir::ConstantPtr>) {
      return fmt::format("{} {}", ir::Fact::of(content), content_text(*content));
    } else if constexpr (std::is_same_v<T, std::string>) {
      return clipped(content);
    } else if constexpr (std::ranges::range<T>) {
      return list_text(content);
    } else {
      return fmt::format("{}", content);
    }
  };
  return std::visit(text, attribute.content);
}

const char* fate_name(Fate fate) {
  constexpr const char* kNames[] = {"runs", "constant", "sizes", "free", "repeats", "unused"};
  return kNames[static_cast<size_t>(fate)];
}

/// The copies of a graph whose shapes are inferred. Either may be null.
struct Copies {
  const ir::Graph* general = nullptr;
  const ir::Graph* sized = nullptr;
};

ir::Fact fact_in(const ir::Graph* copy, const ir::Variable& variable) {
  const ir::Variable* twin = copy == nullptr ? nullptr : copy->find(variable.name());
  if (twin != nullptr) return twin->fact;
  return variable.initializer ? ir::Fact::of(variable.initializer) : ir::Fact();
}

const ir::Graph* body_in(const ir::Graph* copy, const ir::Node& node, const std::string& name) {
  for (const ir::Variable* output : node.outputs()) {
    const ir::Variable* twin = copy && output ? copy->find(output->name()) : nullptr;
    const ir::Node* maker = twin == nullptr ? nullptr : twin->producer();
    if (maker == nullptr || !maker->is(node.op_type, node.domain)) continue;
    const ir::Attribute* attribute = maker->attributes.find(name);
    const auto* body = attribute ? std::get_if<ir::GraphPtr>(&attribute->content) : nullptr;
    if (body != nullptr) return body->get();
  }
  return nullptr;
}

Json tensor_json(const ir::Variable& variable, Copies copies) {
  const ir::Fact general = fact_in(copies.general, variable);
  ir::Fact fact = fact_in(copies.sized, variable);
  Json json;
  json["name"] = variable.name();
  if (fact.kind == ir::Fact::Kind::Unknown && variable.declared &&
      variable.declared->kind != ir::Fact::Kind::Unknown) {
    fact = *variable.declared;
    json["declared"] = true;
  }
  if (fact.kind != ir::Fact::Kind::Unknown) json["type"] = without_serials(to_string(fact));
  if (fact.shape) {
    json["shape"] = fact.shape->empty() ? "scalar" : without_serials(to_string(*fact.shape));
  }
  if (general.shape && fact.is_concrete() && !general.is_concrete()) {
    json["general"] = clipped(without_serials(to_string(*general.shape)));
  }
  if (fact.constant) json["content"] = content_text(*fact.constant);
  const ir::Node* producer = variable.producer();
  if (producer == nullptr ? general.constant != nullptr : producer->is("Constant")) {
    json["weight"] = fact.constant && fact.type != DataType::String
                         ? format_bytes(fact.constant->size() * element_size(fact.type))
                         : "";
  }
  return json;
}

class GraphLister {
 public:
  GraphLister(const ir::Model& model, const Fusions& fusions) : model_(model), fusions_(fusions) {}

  Json list(Copies copies) {
    // Functions come right after the main graph, so their indices are known when a call is listed.
    graphs_.resize(1 + model_.functions.size());
    fill(0, model_.graph->name, *model_.graph, copies);
    for (size_t i = 0; i < model_.functions.size(); ++i) {
      fill(1 + i, model_.functions[i].name, *model_.functions[i].body, {});
    }
    return std::move(graphs_);
  }

 private:
  void fill(size_t place, const std::string& name, const ir::Graph& graph, Copies copies) {
    Json json;
    json["name"] = name;
    const auto numbers = tensor_numbers(graph);
    Json tensors = Json::array();
    for (const ir::Variable* variable : graph.variables()) {
      tensors.push_back(tensor_json(*variable, copies));
    }
    const auto numbered = [&](std::span<ir::Variable* const> variables) {
      Json list = Json::array();
      for (const ir::Variable* v : variables) list.push_back(v ? Json(numbers.at(v)) : Json());
      return list;
    };
    Json nodes = Json::array();
    for (const ir::Node& node : graph.nodes()) {
      if (node.is("Constant")) continue;
      Json& entry = nodes.emplace_back(node_json(node, copies));
      entry["inputs"] = numbered(node.inputs());
      entry["captures"] = numbered(node.captures());
      entry["outputs"] = numbered(node.outputs());
    }
    json["inputs"] = numbered(graph.inputs);
    json["captures"] = numbered(graph.captures);
    json["outputs"] = numbered(graph.outputs());
    json["tensors"] = std::move(tensors);
    json["nodes"] = std::move(nodes);
    graphs_[place] = std::move(json);
  }

  Json node_json(const ir::Node& node, Copies copies) {
    Json json;
    json["name"] = node.name;
    json["operator"] = node.op_type;
    json["domain"] = node.domain;
    json["opset"] = node.opset;
    Json attributes = Json::array();
    Json bodies = Json::array();
    for (const ir::Attribute& attribute : node.attributes.all()) {
      const std::string& name = attribute.name;
      if (const auto* body = std::get_if<ir::GraphPtr>(&attribute.content)) {
        const size_t place = graphs_.size();
        graphs_.emplace_back();
        fill(place, name, **body,
             {body_in(copies.general, node, name), body_in(copies.sized, node, name)});
        bodies.push_back(place);
      } else {
        attributes.push_back(Json::array({name, attribute_text(attribute)}));
      }
    }
    const auto function = std::ranges::find_if(model_.functions, [&](const ir::Function& each) {
      return node.is(each.name, each.domain) && node.overload == each.overload;
    });
    if (function != model_.functions.end()) {
      bodies.push_back(1 + (function - model_.functions.begin()));
    } else if (ops::find_definition(node.domain, node.op_type) == nullptr) {
      json["unsupported"] = true;
    }
    json["attributes"] = std::move(attributes);
    json["bodies"] = std::move(bodies);
    if (const auto found = fusions_.outcomes.find(&node); found != fusions_.outcomes.end()) {
      json["fate"] = fate_name(found->second.fate);
      if (found->second.fate == Fate::Runs) json["group"] = found->second.group;
    }
    return json;
  }

  const ir::Model& model_;
  const Fusions& fusions_;
  std::vector<Json> graphs_;
};

}  // namespace

Json graphs_json(const ir::Model& model, const ir::Graph& general, const ir::Graph& sized,
                 const Fusions& fusions) {
  return GraphLister(model, fusions).list({&general, &sized});
}

std::unordered_map<const ir::Variable*, size_t> tensor_numbers(const ir::Graph& graph) {
  std::unordered_map<const ir::Variable*, size_t> numbers;
  for (const ir::Variable* variable : graph.variables()) numbers.emplace(variable, numbers.size());
  return numbers;
}

}  // namespace ferrule::tools
