#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "ferrule/tensor.h"
#include "ortapi/abi.h"
#include "ortapi/key_values.h"

namespace ferrule::ortapi {

/// Where a session runs.
struct Provider {
  /// Empty for the CPU.
  std::optional<int> gpu_id;
  /// The program's cudaStream_t, whose work comes before each run.
  std::optional<void*> stream;
  bool uses_tf32 = true;
};

/// A flag that one thread sets while others read it. A copy is a flag of its own.
struct Flag : std::atomic<bool> {
  Flag() : std::atomic<bool>(false) {}
  Flag(const Flag& other) : std::atomic<bool>(other.load()) {}
};

/// The first provider that is appended runs the whole model. Throws if its GPU cannot be opened,
/// because programs catch the error here to fall back to the CPU.
void append_provider(OrtSessionOptions& options, const Provider& provider);

}  // namespace ferrule::ortapi

struct OrtSessionOptions {
  template <class T>
  using ByName = std::map<std::string, T, std::less<>>;

  std::optional<ferrule::ortapi::Provider> provider;
  int threads = 0;
  bool has_own_threads = true;
  bool asks_for_profile = false;
  ferrule::ortapi::Flag is_load_cancelled;
  ferrule::ortapi::Entries entries;
  /// Where to save the model; empty for nowhere.
  std::string saved_path;
  // These two are hints, and are stored only so that they can be read back.
  ExecutionMode execution_mode{};
  bool has_memory_pattern = true;

  // Each of these that is set replaces the environment's.
  std::string log_id;
  std::optional<OrtLoggingLevel> log_level;
  OrtLoggingFunction log_function = nullptr;
  void* log_state = nullptr;

  // Changes to the model. The memory is the program's, and is copied into each session.
  ByName<int64_t> sizes_by_name;
  /// In lower case.
  ByName<int64_t> sizes_by_denotation;
  ByName<ferrule::Tensor> initializers;
  ByName<ferrule::Tensor> external_initializers;
  ByName<std::span<const std::byte>> external_files;
};
