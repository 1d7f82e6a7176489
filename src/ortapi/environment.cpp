#include "ortapi/environment.h"

#include <cstdlib>

#include "base/limits.h"
#include "base/os/console.h"
#include "engine/file/build_identity.h"
#include "engine/run/brief_lock.h"
#include "ortapi/allocators.h"
#include "ortapi/table.h"

struct OrtThreadingOptions {
  int threads = 0;
};

ferrule::ortapi::Logger OrtEnv::current_logger() const {
  const auto lock = ferrule::engine::brief_lock();
  return logger;
}

namespace ferrule::ortapi {
namespace {

/// Guarded by brief_lock().
OrtEnv* living_environment = nullptr;

OrtEnv* open_environment(OrtLoggingLevel level, const char* log_id,
                         const OrtThreadingOptions* threading = nullptr,
                         OrtLoggingFunction function = nullptr, void* state = nullptr) {
  was_used = true;
  auto fresh = std::make_unique<OrtEnv>();
  fresh->logger = {level, log_id == nullptr ? "" : log_id, function, state};
  if (threading != nullptr) fresh->threads = threading->threads;
  const auto lock = engine::brief_lock();
  if (living_environment == nullptr) living_environment = fresh.release();
  ++living_environment->handles;
  return living_environment;
}

/// Null if there is none. A program's Info function is not called under the lock.
OrtAllocator* registered_allocator(const OrtEnv& environment, const OrtMemoryInfo& place) {
  const std::vector<OrtAllocator*> allocators = [&] {
    const auto lock = engine::brief_lock();
    return environment.allocators;
  }();
  for (OrtAllocator* allocator : allocators) {
    if (place_of(*allocator).is_same_place(place)) return allocator;
  }
  return nullptr;
}

void register_allocator(OrtEnv& environment, OrtAllocator& allocator) {
  OrtAllocator* replaced = registered_allocator(environment, place_of(allocator));
  const auto lock = engine::brief_lock();
  std::erase(environment.allocators, replaced);
  environment.allocators.push_back(&allocator);
}

void fill_shared_allocator_slots(OrtApi& api) {
  using Place = const OrtMemoryInfo&;
  api.RegisterAllocator = [](OrtEnv& environment, OrtAllocator& allocator) {
    register_allocator(environment, allocator);
  };
  api.CreateAndRegisterAllocator = [](OrtEnv& environment, Place place, const OrtArenaCfg*) {
    register_allocator(environment, allocator_for(place));
  };
  api.CreateAndRegisterAllocatorV2 =
      [](OrtEnv& environment, const char*, Place place, const OrtArenaCfg*, const char* const*,
         const char* const*, size_t) { register_allocator(environment, allocator_for(place)); };
  api.UnregisterAllocator = [](OrtEnv& environment, Place place) {
    OrtAllocator* allocator = registered_allocator(environment, place);
    require(allocator != nullptr, "no allocator is registered for this \"{}\" memory", place.name);
    const auto lock = engine::brief_lock();
    std::erase(environment.allocators, allocator);
  };
  api.GetSharedAllocator = [](OrtEnv& environment, Place place, OrtAllocator*& out) {
    out = registered_allocator(environment, place);
    if (out == nullptr && place.is_same_place({})) out = &allocator_for(place);
  };
}

void fill_threading_slots(OrtApi& api) {
  api.CreateThreadingOptions = [](OrtThreadingOptions*& out) { out = new OrtThreadingOptions; };
  api.ReleaseThreadingOptions.deletes();
  api.SetGlobalIntraOpNumThreads = [](OrtThreadingOptions& options, int threads) {
    options.threads = thread_count(threads);
  };
  api.SetGlobalInterOpNumThreads.accept();
  api.SetGlobalSpinControl.accept();
  api.SetGlobalDenormalAsZero.accept();
  api.SetGlobalIntraOpThreadAffinity.accept();
  api.SetGlobalCustomCreateThreadFn.accept();
  api.SetGlobalCustomThreadCreationOptions.accept();
  api.SetGlobalCustomJoinThreadFn.accept();
}

}  // namespace

void Logger::announce_session(const std::string& model) const {
  const std::string message = fmt::format(
      "Ferrule {} runs {} in place of ONNX Runtime's C library.", engine::kRelease, model);
  const char* asked = std::getenv("FERRULE_LOG_SESSIONS");  // NOLINT(concurrency-mt-unsafe)
  const bool is_asked = asked != nullptr && std::string_view(asked) == "1";
  // A program's own logger may keep the line from the user who asked for it.
  (is_asked ? Logger{OrtLoggingLevel::Info} : *this).log(OrtLoggingLevel::Info, message);
}

void Logger::log(OrtLoggingLevel severity, const std::string& message) const {
  if (level > severity) return;
  if (function == nullptr) {
    os::print(os::Stream::Error, fmt::format("ferrule: {}\n", message));
  } else {
    function(state, severity, "onnxruntime", id.c_str(), "ferrule", message.c_str());
  }
}

std::atomic<bool> was_used = false;

OrtLoggingLevel logging_level(int number) {
  require(number >= 0 && number <= static_cast<int>(OrtLoggingLevel::Fatal),
          "there is no logging level {}. Use 0 (verbose) to 4 (fatal)", number);
  return static_cast<OrtLoggingLevel>(number);
}

int thread_count(int asked) { return std::clamp(asked, 0, limits::kThreads); }

void fill_environment_slots(OrtApi& api) {
  using Level = OrtLoggingLevel;
  using Threading = const OrtThreadingOptions&;
  api.CreateEnv = [](Level level, const char* id, OrtEnv*& out) {
    out = open_environment(level, id);
  };
  api.CreateEnvWithCustomLogger = [](OrtLoggingFunction function, void* state, Level level,
                                     const char* id, OrtEnv*& out) {
    out = open_environment(level, id, nullptr, function, state);
  };
  api.CreateEnvWithGlobalThreadPools = [](Level level, const char* id, Threading threading,
                                          OrtEnv*& out) {
    out = open_environment(level, id, &threading);
  };
  api.CreateEnvWithCustomLoggerAndGlobalThreadPools =
      [](OrtLoggingFunction function, void* state, Level level, const char* id, Threading threading,
         OrtEnv*& out) { out = open_environment(level, id, &threading, function, state); };
  api.CreateEnvWithOptions = [](const OrtEnvCreationOptions& options, OrtEnv*& out) {
    out = open_environment(logging_level(options.log_level), options.log_id, options.threading,
                           options.log_function, options.log_state);
  };
  api.ReleaseEnv = [](OrtEnv& environment) {
    const auto lock = engine::brief_lock();
    if (&environment == living_environment && --environment.handles == 0) {
      delete std::exchange(living_environment, nullptr);
    }
  };
  api.UpdateEnvWithCustomLogLevel = [](OrtEnv& environment, Level level) {
    const auto lock = engine::brief_lock();
    environment.logger.level = level;
  };
  api.EnableTelemetryEvents.accept();
  api.DisableTelemetryEvents.accept();
  api.SetLanguageProjection.accept();
  api.SetPerSessionThreadPoolCallbacks.accept();
  fill_shared_allocator_slots(api);
  fill_threading_slots(api);
}

}  // namespace ferrule::ortapi
