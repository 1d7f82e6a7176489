// Operators written in Python, for ferrule/_operators.py.
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "descriptions.h"
#include "ferrule/operator.h"
#include "gil.h"
#include "values.h"

namespace ferrule::python {
namespace {

/// Not a std::exception, so that it passes through the engine untouched.
struct Interruption {
  std::exception_ptr python_error;
};

/// Runs `action` under the GIL, and turns what Python raises into an Error, except for the likes
/// of KeyboardInterrupt.
void run_python(FunctionRef<void()> action) {
  with_gil([&] {
    try {
      action();
    } catch (const nb::python_error& error) {
      // NOLINTNEXTLINE(bugprone-std-exception-baseclass): see Interruption
      if (!error.matches(PyExc_Exception)) throw Interruption{std::current_exception()};
      const nb::object describe =
          nb::module_::import_("ferrule._errors").attr("describe_exception");
      throw Error(Error::Kind::InvalidArgument,
                  from_text(call(describe, nb::make_tuple(error.value()))));
    }
  });
}

void translate_interruption(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    try {
      std::rethrow_exception(thrown);
    } catch (const Interruption& interruption) {
      std::rethrow_exception(interruption.python_error);
    }
  } catch (nb::python_error& error) {
    error.restore();
  }
}

std::vector<TensorType> run_shape_rule(nb::handle rule, std::span<const TensorType> inputs,
                                       const NodeAttributes& attributes) {
  nb::list types;
  for (const TensorType& input : inputs) {
    types.append(nb::make_tuple(to_dtype(input.type), to_tuple(input.shape)));
  }
  std::vector<TensorType> outputs;
  const nb::object results = call(rule, nb::make_tuple(types, attributes_to_python(attributes)));
  for (const nb::handle result : results) {
    outputs.push_back({from_dtype(result[0]), to_shape(result[1])});
  }
  return outputs;
}

void run_kernel(nb::handle kernel, std::span<const Tensor> inputs, std::span<Tensor> outputs,
                const NodeAttributes& attributes) {
  // Copies, because Python code may change an array or keep it for good.
  nb::list arrays;
  for (const Tensor& input : inputs) {
    arrays.append(input.type() == DataType::Undefined ? nb::none() : copy_to_array(input));
  }
  const nb::list results(call(kernel, nb::make_tuple(arrays, attributes_to_python(attributes))));
  if (results.size() < outputs.size()) {
    throw Error(Error::Kind::InvalidArgument, "the node has " + std::to_string(outputs.size()) +
                                                  " outputs, but it returned " +
                                                  std::to_string(results.size()));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].type() == DataType::Undefined) continue;
    Lenders lenders;
    outputs[i] = from_python(results[i], {}, lenders).tensor().clone();
  }
}

void register_python_operator(std::string domain, std::string name, nb::handle shape_rule,
                              nb::handle kernel) {
  CustomOperator definition{.domain = std::move(domain), .name = std::move(name)};
  definition.shape_rule = [rule = share(shape_rule)](auto inputs, const auto& attributes) {
    std::vector<TensorType> outputs;
    run_python([&] { outputs = run_shape_rule(rule.get(), inputs, attributes); });
    return outputs;
  };
  definition.kernel = [kernel = share(kernel)](auto inputs, auto outputs, const auto& attributes) {
    run_python([&] { run_kernel(kernel.get(), inputs, outputs, attributes); });
  };
  register_operator(std::move(definition));
}

}  // namespace

void bind_operators(nb::module_& module) {
  nb::register_exception_translator(translate_interruption);
  module.def("register_operator", register_python_operator);
}

}  // namespace ferrule::python
