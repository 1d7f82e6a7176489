#include "ops/forms.h"

#include <algorithm>

#include "ops/forms_table.h"
#include "ops/ml/parts.h"

namespace ferrule::ops {
namespace {

std::span<const Form> forms_of(std::string_view op_type) {
  const auto [first, last] =
      std::equal_range(std::begin(kForms), std::end(kForms), Form{op_type},
                       [](const Form& a, const Form& b) { return a.op_type < b.op_type; });
  return {first, last};
}

bool takes(const Form& form, std::string_view attribute) {
  for (std::string_view rest = form.attributes; !rest.empty();) {
    const size_t end = std::min(rest.find(' '), rest.size());
    if (rest.substr(0, end) == attribute) return true;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return false;
}

/// Fails with `fault`. If another opset would allow the node, the model's number is the likely
/// cause.
template <class Allows>
[[noreturn]] void refuse_form(const Node& node, const std::string& fault, const Allows& allows) {
  const std::span<const Form> forms = forms_of(node.op_type);
  fail(ErrorKind::InvalidModel, "{}: in opset {}, {}. {}", node.describe(), node.opset, fault,
       std::any_of(forms.begin(), forms.end(), allows)
           ? "The node is written for another opset. Export the model again, or convert it with "
             "onnx.version_converter, rather than change the number."
           : "Correct the node.");
}

void check_form(const Node& node) {
  const Form* form = nullptr;
  for (const Form& each : forms_of(node.op_type)) {
    if (each.opset <= node.opset) form = &each;
  }
  if (form == nullptr) return;
  for (const ir::Attribute& attribute : node.attributes.all()) {
    // ONNX leaves names that start so to tools.
    if (attribute.name.starts_with("__") || takes(*form, attribute.name)) continue;
    refuse_form(node,
                fmt::format("it has no attribute \"{}\" (it has: {})", attribute.name,
                            form->attributes.empty() ? "none" : form->attributes),
                [&](const Form& other) { return takes(other, attribute.name); });
  }
  const auto check_count = [&](auto variables, size_t Form::* most, const char* verb,
                               const char* noun) {
    size_t count = variables.size();
    while (count > 0 && variables[count - 1] == nullptr) --count;
    if (count <= form->*most) return;
    refuse_form(node,
                fmt::format("it {} at most {} {}{}, but has {}", verb, form->*most, noun,
                            form->*most == 1 ? "" : "s", count),
                [&](const Form& other) { return count <= other.*most; });
  };
  check_count(node.inputs(), &Form::most_inputs, "takes", "input");
  check_count(node.outputs(), &Form::most_outputs, "gives", "output");
}

}  // namespace

int first_opset_of(std::string_view op_type) {
  const std::span<const Form> forms = forms_of(op_type);
  return forms.empty() ? 0 : forms.front().opset;
}

void check_forms(const ir::Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if ((node.domain.empty() && node.opset <= kNewestOpset) ||
        (node.domain == kMlDomain && node.opset <= kNewestMlOpset)) {
      check_form(node);
    }
    for (const ir::Graph* body : node.subgraphs()) check_forms(*body);
  }
}

}  // namespace ferrule::ops
