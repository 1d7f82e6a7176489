#include <algorithm>

#include "backends/cpu/backend.h"
#include "base/os/machine.h"
#include "engine/access.h"
#include "ferrule/profile.h"
#include "tools/files/inputs.h"
#include "tools/files/outputs.h"
#include "tools/inspect/trace.h"
#include "tools/steps/steps.h"

namespace ferrule {
namespace {

using Clock = std::chrono::steady_clock;
using tools::milliseconds;

double time_run(Context& context, const RunOptions& run) {
  const auto start = Clock::now();
  context.run(run);
  return milliseconds(Clock::now() - start);
}

/// Times at least one run: `count` of them, or with a count of 0, as many as fit in `seconds`.
std::vector<double> time_runs(Context& context, size_t count, double seconds,
                              const RunOptions& run) {
  // Bounds the memory that timing a tiny model takes.
  constexpr size_t kMostInADuration = 1'000'000;
  const auto start = Clock::now();
  std::vector<double> times{time_run(context, run)};
  while (count != 0 ? times.size() < count
                    : times.size() < kMostInADuration &&
                          milliseconds(Clock::now() - start) < 1000 * seconds) {
    tools::check_cancelled(run.cancel);  // A model with no steps never polls for it.
    times.push_back(time_run(context, run));
  }
  std::sort(times.begin(), times.end());
  return times;
}

/// Reuses the last run's outputs as the buffers of later runs, as a caller who wants speed would.
void reuse_outputs(const Engine& engine, Context& context) {
  for (const ValueInfo& output : engine.outputs()) {
    const Value result = context.output(output.name);
    if (result.is_tensor() && context.output_shape(output.name)) {
      context.set_output(output.name, result.tensor());
    }
  }
}

}  // namespace

Benchmark benchmark(const Engine& engine, const BenchmarkOptions& timing,
                    const ToolOptions& options) {
  require(timing.seconds >= 0, "the duration is {}, but must be 0 seconds or more", timing.seconds);
  const engine::Core& core = EngineAccess::core(engine);
  tools::guard_output(timing.trace, OutputType::Text,
                      {.models = {core.source().name()}, .inputs = options.input_files});
  Context context(engine);
  const RunOptions run{options.cancel};
  Values inputs = tools::given_inputs(core.signature(), options);
  const bool some_are_random = tools::fill_inputs(core, options.shapes, inputs);
  for (const auto& [name, value] : inputs) context.set_input(name, value);
  Benchmark measured{.shapes = engine::shapes_of(inputs),
                     .target = core.program()->backend().target()};
  tools::run_with_advice(inputs, some_are_random,
                         [&] { measured.first_run = time_run(context, run); });

  reuse_outputs(engine, context);
  time_runs(context, (timing.iterations + 9) / 10, timing.seconds / 10, run);  // The warm-up.
  measured.latencies = time_runs(context, timing.iterations, timing.seconds, run);
  measured.workspace_bytes = context.workspace_bytes();
  measured.peak_resident_bytes = os::peak_resident_bytes();

  if (!timing.trace.empty())
    tools::write_trace(tools::median_profile(context, 1, run), timing.trace);
  if (!timing.profile) return measured;
  constexpr size_t kMostProfiledRuns = 51;
  measured.steps = profile(context, std::min(measured.latencies.size(), kMostProfiledRuns), run);
  // The peak comes last, since a CPU may slow its clock for a while after such a load.
  if (!core.program()->backend().has_device())
    measured.peak_flops = cpu::measure_peak_flops(engine.threads());
  return measured;
}

}  // namespace ferrule
