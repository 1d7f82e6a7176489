#include <algorithm>

#include "backends/cpu/backend.h"
#include "base/os/machine.h"
#include "engine/access.h"
#include "engine/caches.h"
#include "engine/run/checks.h"
#include "ferrule/profile.h"
#include "tools/files/inputs.h"
#include "tools/files/outputs.h"
#include "tools/inspect/trace.h"
#include "tools/steps/steps.h"

namespace ferrule {
namespace {

using Clock = std::chrono::steady_clock;
using tools::milliseconds;

/// Keeps a decoder's caches in the context, as a generator would. Returns their length, to which
/// each run goes back.
std::optional<int64_t> keep_caches(const engine::Core& core, const Values& inputs,
                                   Context& context) {
  const engine::Signature& signature = core.signature();
  std::optional<int64_t> length;
  for (const auto& [past, present] : engine::cache_pairs(signature)) {
    const auto axis = engine::length_axis(signature.inputs[engine::find_input(signature, past)]);
    const size_t output = engine::find_output(signature, present);
    if (!axis || engine::sliding_window_of(core.program()->graph(), output) > 0) continue;
    const int64_t own = inputs.at(past).tensor().shape()[*axis];
    if (own != length.value_or(own)) continue;
    length = own;
    context.keep_state(past, present);
  }
  return length;
}

struct TimedRun {
  Context& context;
  RunOptions options;
  std::function<void()> prepare;
};

double time_run(const TimedRun& run) {
  if (run.prepare) run.prepare();
  const auto start = Clock::now();
  run.context.run(run.options);
  return milliseconds(Clock::now() - start);
}

/// Times at least one run: `count` of them, or with a count of 0, as many as fit in `seconds`.
std::vector<double> time_runs(const TimedRun& run, size_t count, double seconds) {
  // Bounds the memory that timing a tiny model takes.
  constexpr size_t kMostInADuration = 1'000'000;
  const auto start = Clock::now();
  std::vector<double> times{time_run(run)};
  while (count != 0 ? times.size() < count
                    : times.size() < kMostInADuration &&
                          milliseconds(Clock::now() - start) < 1000 * seconds) {
    tools::check_cancelled(run.options.cancel);  // A model with no steps never polls for it.
    times.push_back(time_run(run));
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
  TimedRun run{context, {options.cancel}};
  Values inputs = tools::given_inputs(core.signature(), options);
  const bool some_are_random = tools::fill_inputs(core, options.shapes, inputs);
  for (const auto& [name, value] : inputs) context.set_input(name, value);
  const bool has_device = core.program()->backend().has_device();
  if (const auto length = has_device ? std::nullopt : keep_caches(core, inputs, context)) {
    run.prepare = [&context, length] { context.truncate_state(*length); };
  }
  Benchmark measured{.shapes = engine::shapes_of(inputs),
                     .target = core.program()->backend().target()};
  tools::run_with_advice(inputs, some_are_random, [&] { measured.first_run = time_run(run); });

  if (!run.prepare) reuse_outputs(engine, context);
  time_runs(run, (timing.iterations + 9) / 10, timing.seconds / 10);  // The warm-up.
  measured.latencies = time_runs(run, timing.iterations, timing.seconds);
  measured.workspace_bytes = context.workspace_bytes();
  measured.peak_resident_bytes = os::peak_resident_bytes();

  const auto profile_runs = [&](size_t runs) {
    return tools::median_profile(context, runs, run.options, run.prepare);
  };
  if (!timing.trace.empty()) tools::write_trace(profile_runs(1), timing.trace);
  if (!timing.profile) return measured;
  constexpr size_t kMostProfiledRuns = 51;
  measured.steps =
      tools::steps_of(profile_runs(std::min(measured.latencies.size(), kMostProfiledRuns)));
  // The peak comes last, since a CPU may slow its clock for a while after such a load.
  if (!has_device) measured.peak_flops = cpu::measure_peak_flops(engine.threads());
  return measured;
}

}  // namespace ferrule
