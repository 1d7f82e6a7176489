// The tools, for ferrule/tools.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings.h"
#include "ferrule/rewrite.h"
#include "gil.h"
#include "interrupts.h"
#include "options.h"
#include "tool_results.h"

namespace ferrule::python {
namespace {

/// Runs a tool while other Python threads run.
template <class Tool>
auto released(Tool tool) {
  decltype(tool()) result;
  without_gil([&] { result = tool(); });
  return result;
}

/// The options of one call of a tool, and the Python objects that they refer to.
class ToolCall {
 public:
  ToolCall(const nb::dict& inputs, const nb::dict& shapes, std::optional<double> tolerance,
           int threads, std::string device, nb::object notice, nb::object cancel)
      : inputs_(inputs),
        notice_(std::move(notice)),
        cancel_(std::move(cancel)),
        interrupts_(cancel_),
        options_{.shapes = to_shapes(shapes),
                 .tolerance = tolerance,
                 .threads = threads,
                 .device = std::move(device),
                 .callbacks = to_callbacks(notice_, nb::none(), interrupts_),
                 .cancel = interrupts_.options().cancel} {}

  nb::object inspect(nb::handle model) {
    const std::string path = from_text(model);
    return describe(released([&] { return ferrule::inspect(path, options_); }));
  }

  void write_page(nb::handle model, nb::handle output, bool with_profile) {
    const Paths paths = read_paths(model, output);
    without_gil([&] { ferrule::write_page(paths.model, paths.output, with_profile, options_); });
  }

  nb::tuple profile(nb::handle bound, size_t runs) {
    const Engine& engine = read_engine(bound);
    return describe(released([&] {
      Context context(engine);
      for (const auto& [name, value] : make_inputs(engine, options_))
        context.set_input(name, value);
      context.run({options_.cancel});  // The first run binds a plan, and is not typical.
      return ferrule::profile(context, runs, {options_.cancel});
    }));
  }

  nb::object benchmark(nb::handle bound, double seconds, size_t iterations, bool with_profile,
                       nb::handle trace) {
    const Engine& engine = read_engine(bound);
    const BenchmarkOptions timing{seconds, iterations, with_profile, from_text(trace)};
    return describe(released([&] { return ferrule::benchmark(engine, timing, options_); }));
  }

  size_t dump(nb::handle model, nb::handle folder) {
    const Paths paths = read_paths(model, folder);
    return released([&] { return ferrule::dump(paths.model, paths.output, options_).tensors; });
  }

  nb::object compare(nb::handle model, nb::handle other, bool outputs_only, nb::handle output) {
    const Paths paths = read_paths(model, output);
    const std::string second = from_text(other);
    const Comparison comparison = released([&] {
      return ferrule::compare(paths.model, second, {outputs_only, paths.output}, options_);
    });
    if (comparison.save_error) throw Error(*comparison.save_error);
    return describe(comparison);
  }

  nb::object convert(nb::handle model, nb::handle output) {
    const Paths paths = read_paths(model, output);
    return describe(
        released([&] { return ferrule::convert(paths.model, paths.output, options_); }));
  }

  nb::object simplify(nb::handle model, nb::handle output, const nb::dict& shapes, bool defaults) {
    const Paths paths = read_paths(model, output);
    const FixOptions fix{to_shapes(shapes), defaults};
    return describe(
        released([&] { return ferrule::simplify(paths.model, paths.output, fix, options_); }));
  }

  nb::object extract(nb::handle model, nb::handle output, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs) {
    const Paths paths = read_paths(model, output);
    return describe(released(
        [&] { return ferrule::extract(paths.model, paths.output, inputs, outputs, options_); }));
  }

  nb::object pad(nb::handle model, nb::handle output, int64_t multiple, const nb::dict& shapes,
                 bool defaults) {
    const Paths paths = read_paths(model, output);
    const FixOptions fix{to_shapes(shapes), defaults};
    return describe(
        released([&] { return ferrule::pad(paths.model, paths.output, multiple, fix, options_); }));
  }

  nb::object export_qdq(nb::handle model, nb::handle output, const nb::list& calibrate,
                        std::optional<double> max_error) {
    const Paths paths = read_paths(model, output);
    const BuildOptions build{.threads = options_.threads,
                             .calibrate = to_samples(calibrate, lenders_),
                             .max_error = max_error,
                             .callbacks = options_.callbacks};
    return describe(
        released([&] { return ferrule::export_qdq(paths.model, paths.output, build); }));
  }

 private:
  struct Paths {
    std::string model;
    std::string output;
  };

  /// Also converts the inputs, whose types are not known before the model is open.
  Paths read_paths(nb::handle model, nb::handle output) {
    options_.inputs = to_inputs(inputs_, lenders_);
    return {from_text(model), from_text(output)};
  }

  /// Also converts the inputs, as the engine's own run would.
  const Engine& read_engine(nb::handle bound) {
    options_.inputs = inputs_for(bound, inputs_, lenders_);
    return engine_in(bound);
  }

  nb::dict inputs_;
  nb::object notice_;
  nb::object cancel_;
  Lenders lenders_;
  Interrupts interrupts_;
  ToolOptions options_;
};

}  // namespace

void bind_tools(nb::module_& module) {
  using nb::arg;
  nb::class_<ToolCall>(module, "ToolCall")
      .def(nb::init<const nb::dict&, const nb::dict&, std::optional<double>, int, std::string,
                    nb::object, nb::object>(),
           arg(), arg(), arg().none(), arg(), arg(), arg().none(), arg().none())
      .def("inspect", &ToolCall::inspect)
      .def("write_page", &ToolCall::write_page)
      .def("profile", &ToolCall::profile)
      .def("benchmark", &ToolCall::benchmark)
      .def("dump", &ToolCall::dump)
      .def("compare", &ToolCall::compare)
      .def("convert", &ToolCall::convert)
      .def("simplify", &ToolCall::simplify)
      .def("extract", &ToolCall::extract)
      .def("pad", &ToolCall::pad)
      .def("export_qdq", &ToolCall::export_qdq, arg(), arg(), arg(), arg().none());
}

}  // namespace ferrule::python
