// Deciding between building a model and taking the cache of an engine file.
#include "engine/open.h"

#include <cmath>
#include <utility>

#include "engine/access.h"
#include "engine/build/builder.h"
#include "engine/build/compile.h"
#include "engine/text.h"

namespace ferrule::engine {
namespace {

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

/// Opens the back end that the options ask for.
Built configure(Source source, std::shared_ptr<ThreadPool> pool, const BuildOptions& options,
                const Callbacks& callbacks) {
  Built built{std::move(source), std::move(pool), Target(options), with_defaults(options)};
  built.options.calibrate = {};
  built.options.callbacks = {};
  built.options.thread_pool = {};
  if (const std::string caveat = built.target.backend->caveat(); !caveat.empty()) {
    notify(callbacks, caveat);
  }
  if (!built.target.missing_instructions.empty()) {
    notify(callbacks,
           fmt::format(R"({} runs in fp32, as {} is faster only with {}, which "{}" lacks.)",
                       built.source.name(), built.target.precision,
                       built.target.missing_instructions, built.target.backend->target()));
  }
  return built;
}

/// The options of an engine file, or the defaults for a model, on `device` if that is given.
BuildOptions saved_options(const Source& source, const std::string& device,
                           const Callbacks& callbacks) {
  const SectionReader* file = source.engine_file();
  BuildOptions options = file != nullptr ? read_options(*file) : BuildOptions();
  if (!device.empty() && device != options.device) {
    options.device = device;
    const backends::Definition& other = backends::find_device(device).backend;
    if (const auto saved = find_precision(options.precision); saved && !other.supports(*saved)) {
      notify(callbacks, fmt::format("{} was built for {} on {}, and runs in fp32 on {}.",
                                    source.name(), *saved, other.is_gpu ? "the CPU" : "a GPU",
                                    other.is_gpu ? "a GPU" : "the CPU"));
      options.precision = to_string(Precision::Fp32);
    }
  }
  return options;
}

/// Takes the program from the engine file's cache, or builds it if the cache does not fit.
void load_program(Built& built, const Callbacks& callbacks) {
  SectionReader* file = built.source.engine_file();
  if (file == nullptr) {
    build_model(built, {.callbacks = callbacks});
    return;
  }
  if (built.target.precision != Precision::Fp32) built.decisions = read_decisions(*file);
  auto found = [&] {
    Team team(*built.pool);
    return read_cache(*file, built.target.backend->target(), team);
  }();
  // The cache has folded the sizes that users' shape rules gave, and those may have changed since.
  if (const auto* cache = std::get_if<Cache>(&found);
      cache != nullptr && cache->summary.has_custom_operators) {
    build_model(built, {.callbacks = callbacks});
    return;
  }
  if (const auto* miss = std::get_if<CacheMiss>(&found)) {
    notify(callbacks, fmt::format("{} {}: building it again from the model inside it. Save the "
                                  "engine to skip this next time.",
                                  built.source.name(), miss->reason));
    build_model(built, {.callbacks = callbacks});
    return;
  }
  built.cache = std::get<Cache>(std::move(found));
  // A run that feeds an input with a default builds from the model, and a run must never read the
  // file, so such a model is kept. Otherwise only saving needs the model, and keeping a large one
  // would double the engine's memory.
  constexpr uint64_t kSmallModel = uint64_t{8} << 20;
  if (!built.signature().inputs_with_defaults.empty() ||
      file->bytes_left_to_keep() <= kSmallModel) {
    built.source.keep_model(*built.pool);
  } else if (const std::optional<size_t> outline = file->find(SectionKind::Model);
             outline && file->sections()[*outline].size <= kSmallModel) {
    // A box decoder reads the nodes, though not the weights.
    Team alone;
    file->keep(*outline, alone);
  }
  try {
    require_supported(*built.cache.graph);
    built.program =
        std::make_shared<const runtime::Program>(built.cache.graph, built.target.backend);
  } catch (const Error& error) {
    rethrow_with_context(error, built.source.name());
  }
}

}  // namespace

Engine build_from(Source source, const BuildOptions& options) {
  std::shared_ptr<ThreadPool> pool = pool_for(options);
  const NoticeScope scope(options.callbacks);
  check_calibration(options);
  const bool keeps_saved_options =
      source.engine_file() != nullptr && !replaces_saved_options(options, *source.engine_file());
  if (keeps_saved_options && options.tune == 0) {
    return load_from(std::move(source), {.callbacks = options.callbacks, .thread_pool = pool});
  }
  const BuildOptions wanted = keeps_saved_options ? read_options(*source.engine_file()) : options;
  Built built = configure(std::move(source), std::move(pool), wanted, options.callbacks);
  require(options.tune >= 0, "tune is {}, but must be a number of seconds, or 0 for none",
          options.tune);

  const SectionReader* file = built.source.engine_file();
  if (file != nullptr && file->find(SectionKind::Decisions)) {
    const std::string saved = read_options(*file).precision;
    if (!keeps_saved_options && options.precision.empty() &&
        !(built.target.leaves_precision_to_model && read_decisions(*file).follows_model)) {
      notify(options.callbacks,
             fmt::format("{0} was built in {1}, but the options given replace its own. Ask for "
                         "{1} again to keep it.",
                         built.source.name(), saved));
    }
    if (options.calibrate.empty() && built.target.precision != Precision::Fp32 &&
        saved == built.options.precision) {
      built.decisions = read_decisions(*file);
    }
  }
  build_model(built, options);
  if (sets_a_saved_option(built.options)) check_largest_shapes(built, options.callbacks);
  return EngineAccess::make(std::move(built));
}

Engine load_from(Source source, const LoadOptions& options) {
  std::shared_ptr<ThreadPool> pool = pool_for(options);
  const NoticeScope scope(options.callbacks);
  const BuildOptions saved = saved_options(source, options.device, options.callbacks);
  Built built = configure(std::move(source), std::move(pool), saved, options.callbacks);
  load_program(built, options.callbacks);
  return EngineAccess::make(std::move(built));
}

}  // namespace ferrule::engine
