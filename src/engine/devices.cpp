#include "engine/devices.h"

#include <charconv>

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "engine/samples.h"
#include "engine/text.h"
#include "runtime/executor.h"

namespace ferrule::engine {
namespace {

std::optional<int> card_of(std::string_view device) {
  constexpr std::string_view kPrefix = "cuda:";
  if (device == "cuda") return 0;
  if (!device.starts_with(kPrefix)) return std::nullopt;
  int card = 0;
  const char* end = device.data() + device.size();
  const auto [stop, error] = std::from_chars(device.data() + kPrefix.size(), end, card);
  return error == std::errc() && stop == end && card >= 0 ? std::optional(card) : std::nullopt;
}

}  // namespace

bool leaves_precision_to_model(const BuildOptions& options) {
  return card_of(options.device) &&
         (options.precision.empty() || options.precision == kModelOrTf32);
}

BuildOptions with_defaults(BuildOptions options) {
  if (options.precision == kModelOrTf32) options.precision = "tf32";
  if (options.precision.empty()) options.precision = "fp32";
  if (options.device.empty()) options.device = "cpu";
  return options;
}

bool takes_precision(std::string_view device, std::string_view precision) {
  return precision == "fp32" || precision == "fp16" || precision == "bf16" ||
         precision == (device == "cpu" ? "int8" : "tf32");
}

std::string precision_in_effect(const BuildOptions& options) {
  const bool is_lacking =
      options.device == "cpu" && options.precision == "bf16" && !cpu::has_bf16();
  return is_lacking ? "fp32" : options.precision;
}

std::shared_ptr<const runtime::Backend> open_backend(const BuildOptions& given) {
  const BuildOptions options = with_defaults(given);
  const std::optional<int> card = card_of(options.device);
  if (!card && options.device != "cpu") {
    fail(ErrorKind::Unsupported, R"(there is no device "{}". Use "cpu", "cuda" or "cuda:N")",
         options.device);
  }
  const std::string& precision = options.precision;
  if (!takes_precision(options.device, precision)) {
    fail(ErrorKind::Unsupported,
         R"(the precision "{}" is not available on the device "{}". Use "fp32", "fp16" or "bf16", )"
         R"(on the CPU "int8", or on a GPU "tf32")",
         precision, options.device);
  }
  if (card) {
    // Where CUDA is left out there is no such precision, and making the back end says so.
    const cuda::Precision* found = cuda::find_precision(precision);
    return cuda::make_backend(*card, found != nullptr ? *found : *cuda::find_precision("fp32"),
                              options.workspace);
  }
  // int8 is in the graph, and needs nothing of the back end.
  return cpu::make_backend({}, precision == "fp16"   ? DataType::Float16
                               : precision == "bf16" ? DataType::BFloat16
                                                     : DataType::Float32);
}

std::string check_on_device(const runtime::Program& program, const Signature& signature,
                            const Shapes& usual, ThreadPool& pool) {
  const Shapes shapes = choose_shapes(signature, {}, usual);
  std::vector<Value> inputs;
  for (const ValueInfo& input : signature.inputs) {
    inputs.push_back(random_value(input, shapes.at(input.name)));
  }
  std::vector<Value> outputs(signature.outputs.size());
  size_t checked = 0;
  try {
    runtime::Executor(program, pool).run(inputs, outputs, {.checked_steps = &checked});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Device || error.kind() == ErrorKind::Limit) throw;
    return fmt::format(
        "could not be checked to its end on the GPU, as it does not run on made-up inputs of {}: "
        "{}. Give its usual shapes",
        format_shapes(shapes), error.what());
  }
  return checked > 0 ? "" : "has no step that the GPU can run, so all of it runs on the CPU";
}

}  // namespace ferrule::engine
