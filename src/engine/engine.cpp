// The public API.
#include "ferrule/engine.h"

#include "base/limits.h"
#include "base/resources.h"
#include "engine/access.h"
#include "engine/caches.h"
#include "engine/file/build_identity.h"
#include "engine/open.h"
#include "engine/run/brief_lock.h"

namespace ferrule {

struct __attribute__((visibility("hidden"))) Engine::State {
  explicit State(engine::Built built) : core(std::move(built)) {}

  engine::Core core;
  /// Guarded by brief_lock().
  mutable std::list<engine::Runner> idle;
};

struct __attribute__((visibility("hidden"))) Context::State {
  explicit State(const Engine& engine) : engine(engine), runner(EngineAccess::core(engine)) {}

  Engine engine;
  engine::Runner runner;
};

Engine EngineAccess::make(engine::Built built) {
  return Engine(std::make_shared<const Engine::State>(std::move(built)));
}

const engine::Core& EngineAccess::core(const Engine& engine) { return engine.state_->core; }

engine::BorrowedRunner EngineAccess::borrow(const Engine& engine) {
  return {engine.state_->core, engine.state_->idle};
}

engine::Runner& EngineAccess::runner(const Context& context) {
  require(context.state_ != nullptr, "a context was used after it had been moved from");
  return context.state_->runner;
}

Engine build(const std::string& path, const BuildOptions& options) {
  return engine::build_from(engine::Source(path, {}, options.memory_map), options);
}

Engine build(std::span<const std::byte> bytes, const BuildOptions& options,
             std::shared_ptr<const void> owner) {
  return engine::build_from(engine::Source(Bytes{bytes, std::move(owner)}), options);
}

Engine load(const std::string& path, const LoadOptions& options) {
  return engine::load_from(engine::Source(path, {}, options.memory_map), options);
}

Engine load(std::span<const std::byte> bytes, const LoadOptions& options,
            std::shared_ptr<const void> owner) {
  return engine::load_from(engine::Source(Bytes{bytes, std::move(owner)}), options);
}

std::shared_ptr<ThreadPool> make_thread_pool(int threads) {
  require(threads >= 0 && threads <= limits::kThreads,
          "the number of threads must be from 1 to {}, or 0 for one on each core, but is {}",
          limits::kThreads, threads);
  return std::make_shared<ThreadPool>(threads == 0 ? default_thread_count() : threads);
}

std::map<std::string, std::string> find_caches(const Engine& engine) {
  return engine::cache_pairs(EngineAccess::core(engine).signature());
}

std::string version() { return engine::kRelease; }

Values Engine::run(const Values& inputs, const RunOptions& options) const {
  engine::BorrowedRunner runner = EngineAccess::borrow(*this);
  for (const auto& [name, value] : inputs) runner->set_input(name, value);
  runner->run(options);
  Values results;
  if (options.outputs) {
    for (const std::string& name : *options.outputs) results[name] = runner->output(name);
  } else {
    for (const ValueInfo& output : outputs()) results[output.name] = runner->output(output.name);
  }
  return results;
}

const std::vector<ValueInfo>& Engine::inputs() const { return state_->core.signature().inputs; }

const std::vector<ValueInfo>& Engine::inputs_with_defaults() const {
  return state_->core.signature().inputs_with_defaults;
}

const std::vector<ValueInfo>& Engine::outputs() const { return state_->core.signature().outputs; }

const Metadata& Engine::metadata() const { return state_->core.summary().metadata; }

Report Engine::report() const { return state_->core.report(); }

int Engine::threads() const { return state_->core.pool().size(); }

const std::string& Engine::device() const { return state_->core.options().device; }

void Engine::save(const std::string& path) const {
  const engine::SectionWriter sections = state_->core.sections();
  AtomicFile file(path);
  sections.write([&](std::span<const std::byte> piece) { file.write(piece); });
  file.commit();
}

std::vector<std::byte> Engine::to_bytes() const {
  const engine::SectionWriter sections = state_->core.sections();
  std::vector<std::byte> bytes;
  bytes.reserve(sections.file_size());
  sections.write([&](std::span<const std::byte> piece) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  });
  return bytes;
}

void Engine::release_memory() const {
  std::list<engine::Runner> freed_after_unlocking;
  const auto lock = engine::brief_lock();
  freed_after_unlocking.swap(state_->idle);
}

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

void Context::set_input(std::string_view name, Value value) {
  EngineAccess::runner(*this).set_input(name, std::move(value));
}

void Context::set_output(std::string_view name, Tensor buffer) {
  EngineAccess::runner(*this).set_output(name, std::move(buffer));
}

void Context::keep_state(std::string_view input, std::string_view output) {
  EngineAccess::runner(*this).keep_state(input, output);
}

Value Context::state(std::string_view input) const {
  return EngineAccess::runner(*this).state(input);
}

void Context::truncate_state(int64_t length) { EngineAccess::runner(*this).truncate_state(length); }

void Context::reset_state() { EngineAccess::runner(*this).reset_state(); }

std::optional<Shape> Context::output_shape(std::string_view name) {
  return EngineAccess::runner(*this).output_shape(name);
}

void Context::run(const RunOptions& options) { EngineAccess::runner(*this).run(options); }

void Context::enqueue(void* stream) { EngineAccess::runner(*this).enqueue(stream); }

void Context::wait() { EngineAccess::runner(*this).wait(); }

const Value& Context::output(std::string_view name) const {
  return EngineAccess::runner(*this).output(name);
}

void Context::clear() { EngineAccess::runner(*this).clear(); }

size_t Context::workspace_bytes() const { return EngineAccess::runner(*this).held_bytes(); }

void Context::release_memory() { EngineAccess::runner(*this).release_memory(); }

}  // namespace ferrule
