#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "engine/build/devices.h"
#include "engine/file/engine_file.h"
#include "engine/file/source.h"
#include "quantization/policy/model_precision.h"
#include "quantization/policy/policy.h"
#include "runtime/executor.h"

namespace ferrule::engine {

/// All of an engine that its callers share. Thread-safe.
class Core {
 public:
  using ProgramPtr = std::shared_ptr<const runtime::Program>;

  /// Builds or loads, as ferrule::build does.
  Core(Source source, const BuildOptions& options);
  /// Loads or builds, as ferrule::load does.
  Core(Source source, const LoadOptions& options);

  const Source& source() const { return source_; }
  /// The options that are saved.
  const BuildOptions& options() const { return options_; }
  const Decisions& decisions() const { return decisions_; }
  /// The precision in effect.
  Precision precision() const { return target_->in_effect(); }
  const Summary& summary() const { return cache_.summary; }
  const Signature& signature() const { return cache_.summary.signature; }
  ThreadPool& pool() const { return *pool_; }

  /// The program that takes the inputs without defaults.
  const ProgramPtr& program() const { return program_; }
  /// The program that takes these inputs with defaults as well, after the others. It is built on
  /// demand, and the last few are kept.
  ProgramPtr program_feeding(const std::vector<std::string>& fed) const;

  /// What a run would do on inputs of these shapes, which must name every input.
  runtime::PlanReport plan(const Shapes& shapes) const;
  Report report() const;

  /// The content of this engine's file.
  SectionWriter sections() const;

 private:
  void configure(BuildOptions options, const Callbacks& callbacks);
  /// Reads the model of an engine file into memory, so that nothing needs the file any more.
  void keep_model();
  /// Only the options of `request` that are not saved are used.
  void build(const BuildOptions& request);
  /// Makes `program_` and the cache's graph, in the model's precision if `own` is set.
  void build_program(const ir::Model& model, const BuildOptions& request,
                     const std::optional<quantization::ModelPrecision>& own);
  void set_precision(Precision precision);
  const runtime::Backend& backend() const { return *target_->backend; }
  quantization::Policy policy() const { return {target_->precision, target_->definition->is_gpu}; }
  void lower(ir::Graph& graph, const runtime::LowerOptions& options) const;
  /// For each input that has them: its usual sizes, or else its largest.
  Shapes usual_shapes() const;
  void load(const std::string& device, const Callbacks& callbacks);
  ProgramPtr make_program(const ir::GraphPtr& graph, const ir::Model& model) const;
  void check_largest_shapes(const Callbacks& callbacks) const;
  /// Empty if a size has no limit.
  std::optional<Shapes> largest_shapes() const;

  Source source_;
  std::shared_ptr<ThreadPool> pool_;
  BuildOptions options_;
  std::optional<Target> target_;
  Decisions decisions_;
  Cache cache_;
  ProgramPtr program_;
  /// The most recently used first. Guarded by brief_lock().
  mutable std::list<std::pair<std::vector<std::string>, ProgramPtr>> feeding_programs_;
};

}  // namespace ferrule::engine
