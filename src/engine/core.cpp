#include "engine/core.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/brief_lock.h"
#include "engine/compile.h"
#include "engine/devices.h"
#include "engine/text.h"

namespace ferrule::engine {
namespace {

int checked_thread_count(int threads) {
  constexpr int kMostThreads = 1024;
  require(threads >= 0 && threads <= kMostThreads,
          "the number of threads must be from 1 to {}, or 0 for one on each core, but is {}",
          kMostThreads, threads);
  return threads == 0 ? default_thread_count() : threads;
}

bool sets_a_saved_option(const BuildOptions& options) {
  return options_to_json(options) != options_to_json({});
}

}  // namespace

Core::Core(Source source, const BuildOptions& options)
    : source_(std::move(source)), pool_(checked_thread_count(options.threads)) {
  if (source_.engine_file() != nullptr && !sets_a_saved_option(options)) {
    if (options.tune == 0) {
      load("", options.callbacks);
      return;
    }
    configure(read_options(*source_.engine_file()));
  } else {
    configure(options);
  }
  require(options.tune >= 0, "tune is {}, but must be a number of seconds, or 0 for none",
          options.tune);
  build(options.callbacks, options.tune);
  check_largest_shapes(options.callbacks);
}

Core::Core(Source source, const LoadOptions& options)
    : source_(std::move(source)), pool_(checked_thread_count(options.threads)) {
  load(options.device, options.callbacks);
}

void Core::configure(BuildOptions options) {
  options_ = std::move(options);
  options_.callbacks = {};
  backend_ = open_backend(options_);
}

void Core::load(const std::string& device, const Callbacks& callbacks) {
  const SectionReader* file = source_.engine_file();
  BuildOptions options = file != nullptr ? read_options(*file) : BuildOptions();
  if (!device.empty()) options.device = device;
  if (device == "cpu" && options.precision != "fp32") {
    notify(callbacks, fmt::format("{} was built for {} on a GPU, and runs in fp32 on the CPU.",
                                  source_.name(), std::exchange(options.precision, "fp32")));
  }
  configure(std::move(options));
  if (file == nullptr) {
    build(callbacks);
    return;
  }

  auto found = [&] {
    Team team(pool_);
    return read_cache(*file, backend_->target(), team);
  }();
  if (const auto* miss = std::get_if<CacheMiss>(&found)) {
    notify(callbacks, fmt::format("{} {}: building it again from the model inside it. Save the "
                                  "engine to skip this next time.",
                                  source_.name(), miss->reason));
    build(callbacks);
    return;
  }
  cache_ = std::get<Cache>(std::move(found));
  try {
    require_supported(*cache_.graph);
    program_ = std::make_shared<const runtime::Program>(cache_.graph, backend_);
  } catch (const Error& error) {
    rethrow_with_context(error, source_.name());
  }
}

void Core::build(const Callbacks& callbacks, double tuning_seconds) {
  const auto start = std::chrono::steady_clock::now();
  if (callbacks.progress) callbacks.progress("reading", 0, 0);
  const ir::Model model = source_.model(pool_);
  Summary& summary = cache_.summary;
  summary = {declared_signature(*model.graph), metadata_of(model), model.graph->deep_node_count()};
  if (const auto opset = summary.metadata.opsets.find("");
      opset != summary.metadata.opsets.end() && opset->second > ops::kNewestOpset) {
    notify(callbacks, fmt::format("{} uses opset {}, and this release knows those up to {}: its "
                                  "operators will run as they were then. Check the results.",
                                  source_.name(), opset->second, ops::kNewestOpset));
  }
  try {
    apply_limits(options_, summary.signature);
    const ir::GraphPtr graph = working_graph(model);
    const Shapes usual = usual_shapes();
    if (tuning_seconds > 0 && usual.size() < signature().inputs.size()) {
      notify(callbacks, fmt::format("{} has inputs of free sizes, and layers that depend on them "
                                    "are not tuned. Give their usual shapes.",
                                    source_.name()));
    }
    compile(*graph, summary.signature, *backend_, pool_,
            {usual, tuning_seconds, callbacks.progress});
    adopt_output_facts(*graph, summary.signature);
    program_ = make_program(graph, model);
    cache_.graph = graph;
    if (backend_->has_device()) {
      if (callbacks.progress) callbacks.progress("checking", 0, 0);
      const std::string notice = check_on_device(*program_, signature(), usual, pool_);
      if (!notice.empty()) notify(callbacks, fmt::format("{} {}.", source_.name(), notice));
    }
  } catch (const Error& error) {
    rethrow_with_context(error, source_.name());
  }
  summary.build_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Core::ProgramPtr Core::make_program(const ir::GraphPtr& graph, const ir::Model& model) const {
  // Exporters write over a model's file in place, which must not change a running engine.
  if (source_.is_mapped_onnx()) detach_constants(*graph, model);
  return std::make_shared<const runtime::Program>(graph, backend_);
}

Core::ProgramPtr Core::program_feeding(const std::vector<std::string>& fed) const {
  // Each has its own packed weights.
  constexpr size_t kMostKept = 4;
  auto& kept = feeding_programs_;
  {
    const auto lock = brief_lock();
    const auto found = std::find_if(kept.begin(), kept.end(),
                                    [&](const auto& entry) { return entry.first == fed; });
    if (found != kept.end()) {
      kept.splice(kept.begin(), kept, found);
      return found->second;
    }
  }
  const ir::Model model = source_.model(pool_);
  const ir::GraphPtr graph = working_graph(model, fed);
  compile(*graph, signature(), *backend_, pool_, {usual_shapes()});
  ProgramPtr program = make_program(graph, model);

  decltype(feeding_programs_) moving{{fed, program}};
  const auto lock = brief_lock();
  kept.splice(kept.begin(), moving);
  // What is dropped is freed after the lock is given up.
  if (kept.size() > kMostKept) moving.splice(moving.end(), kept, std::prev(kept.end()));
  return program;
}

Shapes Core::usual_shapes() const {
  Shapes shapes;
  for (const ValueInfo& input : signature().inputs) {
    if (const auto given = options_.opt_shapes.find(input.name);
        given != options_.opt_shapes.end()) {
      shapes.insert(*given);
    } else if (const std::optional<Shape> largest = largest_shape(input, {})) {
      shapes[input.name] = *largest;
    }
  }
  return shapes;
}

std::optional<Shapes> Core::largest_shapes() const {
  Shapes shapes;
  for (const ValueInfo& input : signature().inputs) {
    const std::optional<Shape> shape = largest_shape(input, options_.opt_shapes);
    if (!shape || input.type.element_type == DataType::Undefined) return std::nullopt;
    shapes[input.name] = *shape;
  }
  return shapes;
}

runtime::PlanReport Core::plan(const Shapes& shapes) const {
  std::vector<ir::Fact> facts;
  for (const ValueInfo& input : signature().inputs) {
    ir::Fact& fact = facts.emplace_back(shapeless_fact_of(input.type));
    if (input.type.kind == Value::Kind::Tensor) {
      fact = ir::Fact::tensor(fact.type, ir::to_dims(shapes.at(input.name)));
    }
  }
  return runtime::Executor(*program_, pool_).plan(facts);
}

void Core::check_largest_shapes(const Callbacks& callbacks) const {
  const std::optional<Shapes> shapes = largest_shapes();
  if (!shapes || !sets_a_saved_option(options_)) return;
  size_t needed = 0;
  try {
    needed = plan(*shapes).workspace_bytes;
  } catch (const Error& error) {
    // Smaller shapes may still run, so this is no reason to refuse the build.
    notify(callbacks, fmt::format("{} cannot run on {}: {}", source_.name(), format_shapes(*shapes),
                                  error.what()));
  }
  if (options_.workspace && needed > *options_.workspace) {
    fail(ErrorKind::Limit,
         "{} needs a workspace of {} ({} bytes) for {}, but the limit is {}. Raise the limit, or "
         "build for smaller shapes.",
         source_.name(), format_bytes(needed), needed, format_shapes(*shapes),
         format_bytes(*options_.workspace));
  }
}

Report Core::report() const {
  Report report{.inputs = signature().inputs,
                .outputs = signature().outputs,
                .target = backend_->target(),
                .precision = options_.precision,
                .layers_before = summary().layers_before,
                .layers_after = cache_.graph->deep_node_count(),
                .weight_bytes = weight_bytes(*cache_.graph),
                .build_seconds = summary().build_seconds};
  const std::optional<Shapes> shapes = largest_shapes();
  if (!shapes) return report;
  try {
    const runtime::PlanReport largest = plan(*shapes);
    report.workspace_bytes = largest.workspace_bytes;
    report.workspace_grows = largest.has_late_steps;
    report.workspace_shapes = *shapes;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Shapes that cannot run have no peak memory; running them gives the reason.
  }
  return report;
}

SectionWriter Core::sections() const {
  const ir::Model model = source_.model(pool_);
  Team team(pool_);
  return gather_sections(options_, model, cache_, backend_->target(), team);
}

}  // namespace ferrule::engine
