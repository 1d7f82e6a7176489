#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "engine/build/builder.h"
#include "runtime/executor.h"

namespace ferrule::engine {

/// All of an engine that its callers share. Thread-safe.
class Core {
 public:
  explicit Core(Built built) : built_(std::move(built)) {}

  const Source& source() const { return built_.source; }
  /// The options that are saved.
  const BuildOptions& options() const { return built_.options; }
  const Decisions& decisions() const { return built_.decisions; }
  /// The precision in effect.
  Precision precision() const { return built_.target.in_effect(); }
  const Summary& summary() const { return built_.cache.summary; }
  const Signature& signature() const { return built_.signature(); }
  ThreadPool& pool() const { return *built_.pool; }

  /// The program that takes the inputs without defaults.
  const ProgramPtr& program() const { return built_.program; }
  /// The program that takes these inputs with defaults as well, after the others. It is built on
  /// demand, and the last few are kept.
  ProgramPtr program_feeding(const std::vector<std::string>& fed) const;

  runtime::PlanReport plan(const Shapes& shapes) const { return built_.plan(shapes); }
  Report report() const;

  /// The content of this engine's file.
  SectionWriter sections() const;

 private:
  Built built_;
  /// The most recently used first. Guarded by brief_lock().
  mutable std::list<std::pair<std::vector<std::string>, ProgramPtr>> feeding_programs_;
};

}  // namespace ferrule::engine
