#include "engine/build/devices.h"

#include <algorithm>
#include <exception>

#include "base/names.h"
#include "engine/build/samples.h"
#include "engine/text.h"
#include "runtime/executor.h"

namespace ferrule::engine {

BuildOptions with_defaults(BuildOptions options) {
  if (options.precision == kModelOrTf32) options.precision = to_string(Precision::Tf32);
  if (options.precision.empty()) options.precision = to_string(Precision::Fp32);
  if (options.device.empty()) options.device = "cpu";
  return options;
}

Target::Target(const BuildOptions& options) : workspace(options.workspace) {
  const BuildOptions named =
      with_defaults({.precision = options.precision, .device = options.device});
  const backends::DeviceId device = backends::find_device(named.device);
  definition = &device.backend;
  index = device.index;
  const std::optional<Precision> found = find_precision(named.precision);
  if (!found || !definition->supports(*found)) {
    std::vector<std::string> choices;
    for (const Precision each : definition->precisions) choices.emplace_back(to_string(each));
    fail(ErrorKind::Unsupported,
         R"(the precision "{}" is not available on the device "{}". Use {})", named.precision,
         named.device, one_of(choices));
  }
  precision = *found;
  leaves_precision_to_model =
      definition->is_gpu && (options.precision.empty() || options.precision == kModelOrTf32);
  open();
}

void Target::open() {
  backend = definition->open({index, precision, workspace});
  if (definition->missing_instructions != nullptr) {
    missing_instructions = definition->missing_instructions(precision);
  }
}

Target Target::in(Precision other) const {
  Target result = *this;
  result.precision = other;
  result.open();
  return result;
}

std::string check_on_device(const runtime::Program& program, const Signature& signature,
                            const Shapes& usual, ThreadPool& pool, const Callbacks& callbacks) {
  const Shapes shapes = choose_shapes(signature, {}, usual);
  std::vector<Value> inputs;
  for (const ValueInfo& input : signature.inputs) {
    inputs.push_back(random_value(input, shapes.at(input.name)));
  }
  std::vector<Value> outputs(signature.outputs.size());
  size_t checked = 0;
  // A caller ends a build by throwing from its progress callback, which a run calls between steps.
  std::exception_ptr interruption;
  const std::function<bool()> report = [&] {
    try {
      const size_t total = std::max(checked, program.instructions().size());
      if (callbacks.progress) callbacks.progress("checking", checked, total);
    } catch (...) {
      interruption = std::current_exception();
    }
    return interruption != nullptr;
  };
  try {
    runtime::Executor(program, pool)
        .run(inputs, outputs, {.checked_steps = &checked, .cancel = &report});
  } catch (const Error& error) {
    if (interruption) std::rethrow_exception(interruption);
    if (error.kind() == ErrorKind::Device || error.kind() == ErrorKind::Limit) throw;
    return fmt::format(
        "could not be checked to its end on the GPU, as it does not run on random inputs of {}: "
        "{}. Give its usual shapes",
        format_shapes(shapes), error.what());
  }
  return checked > 0 ? "" : "has no step that the GPU can run, so all of it runs on the CPU";
}

}  // namespace ferrule::engine
