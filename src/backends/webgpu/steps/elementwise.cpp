// Elementwise operators. Each chain of them becomes a shader of its own.
#include "backends/webgpu/functions.h"
#include "backends/webgpu/steps/steps.h"

namespace ferrule::webgpu {
namespace {

StepPtr bind_formula(const Binding& binding) {
  const std::optional<gpu::ElementwiseChain> chain = gpu::elementwise_chain(binding);
  if (!chain) return nullptr;
  const auto& [axes, views] = chain->walk;
  const auto is_broadcast = [&axes = axes](const gpu::View& view) {
    return view.steps[axes.rank - 1] == 0;
  };
  bool wide = axes.sizes[axes.rank - 1] % 4 == 0;
  for (const gpu::View& view : views) wide = wide && (is_broadcast(view) || is_wide(axes, view));

  Kernel kernel;
  alias_value(kernel, wide);
  std::string loads = kernel.unravel(axes);
  std::string parameters;
  std::string arguments;
  for (size_t i = 0; i < views.size(); ++i) {
    const std::string number = std::to_string(i);
    // A constant scalar is a uniform, which spares one of the few bindings.
    const std::optional<float> scalar =
        binding.residences[i].is_constant ? binding.scalar(i) : std::nullopt;
    if (!scalar) read_input(kernel, "input" + number, binding, i, wide && !is_broadcast(views[i]));
    loads += fill("let x$0 = Value($1);\n",
                  {number, scalar ? kernel.real(*scalar)
                                  : fill("input$0($1)", {number, kernel.offset(axes, views[i])})});
    parameters += fill("x$0: f32, ", {number});
    arguments += fill("x$0?, ", {number});
  }
  write_output(kernel, "y", binding, 0, wide);

  const auto name_of = [](int64_t operand) {
    return operand < 0 ? "x" + std::to_string(~operand) : "t" + std::to_string(operand);
  };
  std::string terms;
  int64_t last = -1;
  for (const ops::Term& term : chain->terms) {
    const std::string first = name_of(term.first);
    terms += fill("let $0 = $1;\n",
                  {name_of(++last), term.second ? combined(term.op, first, name_of(*term.second))
                                                : activated(kernel, term.activation, first)});
  }
  kernel.add(
      fill("fn formula($0) -> f32 {\n$1return $2;\n}\n", {parameters, terms, name_of(last)}));
  kernel.for_each(
      axes.count, wide ? 4 : 1,
      fill("$0store_y(i, $1);", {loads, componentwise("formula(" + arguments + ")", wide)}));
  return step_of("elementwise", std::move(kernel));
}

/// An expression of x0, x1 and x2. Those of a comparison have been turned into int64.
std::string_view exact_formula(gpu::ExactOp op) {
  // Indexed by ExactOp.
  constexpr std::string_view kFormulas[] = {"x0",
                                            "select(x2, x1, x0.x != 0u)",
                                            "x0.x == 0u",
                                            "x0.x != 0u && x1.x != 0u",
                                            "x0.x != 0u || x1.x != 0u",
                                            "(x0.x != 0u) != (x1.x != 0u)",
                                            "all(x0 == x1)",
                                            "less_64(x0, x1)",
                                            "!less_64(x1, x0)",
                                            "less_64(x1, x0)",
                                            "!less_64(x0, x1)",
                                            "add_64(x0, x1)",
                                            "add_64(x0, negate_64(x1))",
                                            "multiply_64(x0, x1)",
                                            "select(x1, x0, less_64(x0, x1))",
                                            "select(x0, x1, less_64(x0, x1))",
                                            "is_nan(x0)",
                                            "keep_nan(x0, floor(x0))",
                                            "keep_nan(x0, ceil(x0))",
                                            "power(x0, x1)"};
  return kFormulas[static_cast<size_t>(op)];
}

std::string cast_formula(DataType from, DataType to) {
  if (is_device_float(from) == is_device_float(to)) return "x0";
  if (is_device_float(to)) return "to_float(x0)";
  return to == DataType::Bool ? "vec2u(magnitude(x0), 0u)" : "to_whole(x0)";
}

StepPtr bind_exact(const Binding& binding) {
  using enum gpu::ExactOp;
  const std::optional<gpu::ExactShape> shape = gpu::exact_shape(binding);
  if (!shape) return nullptr;
  const gpu::ExactOp op = shape->op;
  const auto& [axes, views] = shape->walk;
  const bool compares_floats = op >= Equal && op <= GreaterOrEqual && !shape->is_integer;
  Kernel kernel;
  std::string loads = kernel.unravel(axes);
  for (size_t i = 0; i < views.size(); ++i) {
    const std::string number = std::to_string(i);
    read_input(kernel, "input" + number, binding, i);
    const bool is_whole_exponent = op == Pow && !is_device_float(binding.rule.type(i));
    loads += fill("let given$0 = input$0($1);\nlet x$0 = $2(given$0);\n",
                  {number, kernel.offset(axes, views[i]),
                   compares_floats     ? "float_order"
                   : is_whole_exponent ? "to_float"
                                       : ""});
  }
  write_output(kernel, "y", binding, 0);
  std::string value(exact_formula(op));
  if (op == Cast) value = cast_formula(binding.rule.type(0), binding.rule.output(0).type);
  if (compares_floats) value += " && !is_nan(given0) && !is_nan(given1)";
  if ((op >= Not && op <= GreaterOrEqual) || op == IsNaN) value = "vec2u(u32(" + value + "), 0u)";
  kernel.for_each(axes.count, 1, fill("$0store_y(i, $1);", {loads, value}));
  return step_of("exact", std::move(kernel));
}

}  // namespace

StepPtr bind_elementwise(const Binding& binding) {
  StepPtr step = bind_formula(binding);
  return step ? std::move(step) : bind_exact(binding);
}

}  // namespace ferrule::webgpu
