// What the sections of an engine file hold: the options, the decisions, the model and the cache.
#pragma once

#include <string>
#include <variant>

#include "engine/file/decisions_json.h"
#include "engine/file/records.h"
#include "engine/file/sections.h"
#include "graph/model.h"

namespace ferrule::engine {

/// The result of a build, for one release and target.
struct Cache {
  Summary summary;
  std::shared_ptr<const ir::Graph> graph;
};

/// Why a cache cannot be used, worded to follow the file's name in a notice.
struct CacheMiss {
  std::string reason;
};

// Each reader verifies the sections that it uses and touches no others.
// Damage outside the cache is an error.

BuildOptions read_options(const SectionReader& file);
/// Empty if it has none.
Decisions read_decisions(const SectionReader& file);
ir::Model read_stored_model(const SectionReader& file, Team& team);
/// The same with zeros for its large weights, whose sections are not read.
ir::Model read_stored_outline(const SectionReader& file);
/// Throws if any section is damaged, in the cache too.
void check_every_section(const SectionReader& file, Team& team);
/// `target` is that of the back end that is to run it. The file keeps the model's sections that the
/// cache shares.
std::variant<Cache, CacheMiss> read_cache(SectionReader& file, const std::string& target,
                                          Team& team);

/// The sections of a new engine file.
SectionWriter gather_sections(const BuildOptions& options, const Decisions& decisions,
                              const ir::Model& model, const Cache& cache, const std::string& target,
                              Team& team);

}  // namespace ferrule::engine
