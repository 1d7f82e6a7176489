#include "engine/core.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "base/byte_size.h"
#include "engine/build/batched_samples.h"
#include "engine/build/compile.h"
#include "engine/build/custom_operators.h"
#include "engine/build/devices.h"
#include "engine/run/brief_lock.h"
#include "engine/text.h"
#include "passes/simplify/simplify.h"
#include "quantization/policy/reduce.h"

namespace ferrule::engine {
namespace {

using quantization::ModelPrecision;

template <class Options>
std::shared_ptr<ThreadPool> pool_for(const Options& options) {
  if (!options.thread_pool) return make_thread_pool(options.threads);
  require(options.threads == 0 || options.threads == options.thread_pool->size(),
          "threads is {}, but the thread pool has {}. Give only the pool", options.threads,
          options.thread_pool->size());
  return options.thread_pool;
}

bool sets_a_saved_option(const BuildOptions& options) {
  return options_to_json(with_defaults(options)) != options_to_json(with_defaults({}));
}

/// Whether the given options replace the engine file's. An explicit "fp32" or "cpu" does so only if
/// the file has something else.
bool replaces_saved_options(const BuildOptions& given, const SectionReader& file) {
  if (sets_a_saved_option(given)) return true;
  const BuildOptions saved = read_options(file);
  return (!given.precision.empty() && given.precision != saved.precision) ||
         (!given.device.empty() && given.device != saved.device);
}

void check_calibration(const BuildOptions& options) {
  if (const std::optional<double> budget = options.max_error) {
    require(*budget > 0 && std::isfinite(*budget),
            "the maximum error is {}, but must be a number above 0, such as 0.01", *budget);
    require(!options.calibrate.empty(),
            "a maximum error needs samples to be measured on. Give some to calibrate");
  }
  const bool is_fp32 =
      options.precision.empty() || find_precision(options.precision) == Precision::Fp32;
  require(options.calibrate.empty() || !is_fp32,
          R"(samples to calibrate on need a precision below "fp32", such as "int8")");
}

}  // namespace

Core::Core(Source source, const BuildOptions& options)
    : source_(std::move(source)), pool_(pool_for(options)) {
  const NoticeScope scope(options.callbacks);
  check_calibration(options);
  const SectionReader* file = source_.engine_file();
  if (file != nullptr && !replaces_saved_options(options, *file)) {
    if (options.tune == 0) {
      load("", options.callbacks);
      return;
    }
    configure(read_options(*file), options.callbacks);
  } else {
    configure(options, options.callbacks);
    if (file != nullptr && options.precision.empty() && file->find(SectionKind::Decisions) &&
        !(target_->leaves_precision_to_model && read_decisions(*file).follows_model)) {
      notify(options.callbacks,
             fmt::format("{0} was built in {1}, but the options given replace its own. Ask for "
                         "{1} again to keep it.",
                         source_.name(), read_options(*file).precision));
    }
  }
  require(options.tune >= 0, "tune is {}, but must be a number of seconds, or 0 for none",
          options.tune);
  if (file != nullptr && options.calibrate.empty() && target_->precision != Precision::Fp32 &&
      file->find(SectionKind::Decisions) && read_options(*file).precision == options_.precision) {
    decisions_ = read_decisions(*file);
  }
  build(options);
  check_largest_shapes(options.callbacks);
}

Core::Core(Source source, const LoadOptions& options)
    : source_(std::move(source)), pool_(pool_for(options)) {
  const NoticeScope scope(options.callbacks);
  load(options.device, options.callbacks);
}

void Core::configure(BuildOptions options, const Callbacks& callbacks) {
  target_.emplace(options);
  options_ = with_defaults(std::move(options));
  options_.calibrate = {};
  options_.callbacks = {};
  options_.thread_pool = {};
  if (!target_->missing_instructions.empty()) {
    notify(callbacks,
           fmt::format(R"({} runs in fp32, as {} is faster only with {}, which "{}" lacks.)",
                       source_.name(), target_->precision, target_->missing_instructions,
                       backend().target()));
  }
}

void Core::set_precision(Precision precision) {
  target_ = target_->in(precision);
  options_.precision = to_string(precision);
  decisions_ = {};
}

void Core::load(const std::string& device, const Callbacks& callbacks) {
  SectionReader* file = source_.engine_file();
  BuildOptions options = file != nullptr ? read_options(*file) : BuildOptions();
  if (!device.empty() && device != options.device) {
    options.device = device;
    const backends::Definition& other = backends::find_device(device).backend;
    if (const auto saved = find_precision(options.precision); saved && !other.supports(*saved)) {
      notify(callbacks, fmt::format("{} was built for {} on {}, and runs in fp32 on {}.",
                                    source_.name(), *saved, other.is_gpu ? "the CPU" : "a GPU",
                                    other.is_gpu ? "a GPU" : "the CPU"));
      options.precision = to_string(Precision::Fp32);
    }
  }
  configure(std::move(options), callbacks);
  if (file != nullptr && target_->precision != Precision::Fp32) decisions_ = read_decisions(*file);
  if (file == nullptr) {
    build({.callbacks = callbacks});
    return;
  }

  auto found = [&] {
    Team team(pool());
    return read_cache(*file, backend().target(), team);
  }();
  // The cache has folded the sizes that users' shape rules gave, and those may have changed since.
  if (const auto* cache = std::get_if<Cache>(&found);
      cache != nullptr && cache->summary.has_custom_operators) {
    build({.callbacks = callbacks});
    return;
  }
  if (const auto* miss = std::get_if<CacheMiss>(&found)) {
    notify(callbacks, fmt::format("{} {}: building it again from the model inside it. Save the "
                                  "engine to skip this next time.",
                                  source_.name(), miss->reason));
    build({.callbacks = callbacks});
    return;
  }
  cache_ = std::get<Cache>(std::move(found));
  // A run that feeds an input with a default builds from the model, and a run must never read the
  // file, so such a model is kept. Otherwise only saving needs the model, and keeping a large one
  // would double the engine's memory.
  constexpr uint64_t kSmallModel = uint64_t{8} << 20;
  if (!signature().inputs_with_defaults.empty() || file->bytes_left_to_keep() <= kSmallModel) {
    keep_model();
  } else if (const std::optional<size_t> outline = file->find(SectionKind::Model);
             outline && file->sections()[*outline].size <= kSmallModel) {
    // A box decoder reads the nodes, though not the weights.
    Team alone;
    file->keep(*outline, alone);
  }
  try {
    require_supported(*cache_.graph);
    program_ = std::make_shared<const runtime::Program>(cache_.graph, target_->backend);
  } catch (const Error& error) {
    rethrow_with_context(error, source_.name());
  }
}

void Core::keep_model() {
  Team team(pool());
  if (SectionReader* file = source_.engine_file()) file->keep_all_but_cache(team);
}

void Core::build(const BuildOptions& request) {
  const Callbacks& callbacks = request.callbacks;
  const auto start = std::chrono::steady_clock::now();
  if (callbacks.progress) callbacks.progress("reading", 0, 0);
  keep_model();
  const ir::Model model = source_.model(pool());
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
    std::optional<ModelPrecision> own;
    if (target_->leaves_precision_to_model || decisions_.follows_model) {
      const ir::GraphPtr graph = working_graph(model);
      check_graph(*graph, summary.signature);
      own = ModelPrecision::of(*graph);
    }
    const Precision fallback = target_->precision;
    if (own && target_->leaves_precision_to_model) set_precision(own->precision());
    try {
      build_program(model, request, own);
    } catch (const Error& error) {
      // A 16-bit model may overflow on random input. The user did not ask for 16 bits, so fall
      // back.
      if (error.kind() != ErrorKind::Device || target_->precision == fallback) throw;
      notify(callbacks, fmt::format("{} runs in {}, because the check of its own {} failed: {}",
                                    source_.name(), fallback, options_.precision, error.what()));
      set_precision(fallback);
      build_program(model, request, std::nullopt);
    }
  } catch (const Error& error) {
    rethrow_with_context(error, source_.name());
  }
  summary.build_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Core::build_program(const ir::Model& model, const BuildOptions& request,
                         const std::optional<ModelPrecision>& own) {
  const Callbacks& callbacks = request.callbacks;
  Summary& summary = cache_.summary;
  const ir::GraphPtr graph = working_graph(model);
  summary.has_custom_operators = uses_custom_operators(*graph);
  const Shapes usual = usual_shapes();
  if (request.tune > 0 && usual.size() < signature().inputs.size()) {
    notify(callbacks, fmt::format("{} has inputs of free sizes, and layers that depend on them "
                                  "are not tuned. Give their usual shapes.",
                                  source_.name()));
  }
  if (callbacks.progress) callbacks.progress("simplifying", 0, 0);
  check_graph(*graph, summary.signature);
  if (target_->precision == Precision::Fp32) {
    passes::simplify(*graph);
  } else {
    quantization::CalibrationTask task{*graph, request, policy(), {}, {}, usual, pool()};
    if (!request.calibrate.empty()) {
      if (precision() == target_->precision) task.backend = target_->backend;
      task.fp32_backend = target_->in(Precision::Fp32).backend;
      task.samples = unbatched_samples(request.calibrate, signature(), request);
    }
    quantization::reduce_precision(task, own, source_.name(), backend().target(), decisions_);
  }
  lower(*graph, {usual, request.tune, callbacks.progress});
  adopt_output_facts(*graph, summary.signature);
  program_ = make_program(graph, model);
  cache_.graph = graph;
  if (backend().has_device()) {
    if (callbacks.progress) callbacks.progress("checking", 0, 0);
    const std::string notice = check_on_device(*program_, signature(), usual, pool());
    if (!notice.empty()) notify(callbacks, fmt::format("{} {}.", source_.name(), notice));
  }
}

void Core::lower(ir::Graph& graph, const runtime::LowerOptions& options) const {
  Team team(pool());
  backend().lower(graph, team, options);
}

Core::ProgramPtr Core::make_program(const ir::GraphPtr& graph, const ir::Model& model) const {
  // Exporters write over a model's file in place, which must not change a running engine.
  if (source_.is_mapped_onnx()) detach_constants(*graph, model);
  return std::make_shared<const runtime::Program>(graph, target_->backend);
}

Core::ProgramPtr Core::program_feeding(const std::vector<std::string>& fed) const {
  // Each program has its own packed weights, so only a few are kept.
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
  const ir::Model model = source_.model(pool());
  const ir::GraphPtr graph = working_graph(model, fed);
  check_graph(*graph, signature());
  if (target_->precision == Precision::Fp32) {
    passes::simplify(*graph);
  } else {
    quantization::reduce_precision_again(*graph, policy(), decisions_);
  }
  lower(*graph, {usual_shapes()});
  ProgramPtr program = make_program(graph, model);

  decltype(feeding_programs_) moving{{fed, program}};
  const auto lock = brief_lock();
  kept.splice(kept.begin(), moving);
  // An evicted program is freed after the lock is released.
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
  return runtime::Executor(*program_, pool()).plan(facts);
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
                .target = backend().target(),
                .precision = std::string(to_string(precision())),
                .layers_before = summary().layers_before,
                .layers_after = cache_.graph->deep_node_count(),
                .weight_bytes = weight_bytes(*cache_.graph),
                .build_seconds = summary().build_seconds,
                .measurement = decisions_.measurement,
                .wide_layers = decisions_.fp32_layers()};
  const std::optional<Shapes> shapes = largest_shapes();
  if (!shapes) return report;
  try {
    const runtime::PlanReport largest = plan(*shapes);
    report.workspace_bytes = largest.workspace_bytes;
    report.workspace_grows = largest.has_dynamic_steps;
    report.workspace_shapes = *shapes;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Shapes that cannot run have no peak memory; running them gives the reason.
  }
  return report;
}

SectionWriter Core::sections() const {
  const ir::Model model = source_.model(pool());
  Team team(pool());
  return gather_sections(options_, decisions_, model, cache_, backend().target(), team);
}

}  // namespace ferrule::engine
