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

std::shared_ptr<const runtime::Backend> open_backend(const BuildOptions& options) {
  const std::optional<int> card = card_of(options.device);
  if (!card && options.device != "cpu") {
    fail(ErrorKind::Unsupported, R"(there is no device "{}". Use "cpu", "cuda" or "cuda:N")",
         options.device);
  }
  const cuda::Precision* precision = cuda::find_precision(options.precision);
  if (precision == nullptr || (!card && options.precision != "fp32")) {
    fail(ErrorKind::Unsupported,
         R"(the precision "{}" is not available on the device "{}". Use "fp32", or on a GPU )"
         R"("tf32", "fp16" or "bf16")",
         options.precision, options.device);
  }
  return card ? cuda::make_backend(*card, *precision, options.workspace) : cpu::make_backend();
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
