// Finds the KV caches of a program, and the sizes that change as they grow.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace ferrule::runtime {

class Program;

/// What a program does with one of its parameters.
struct ParameterUse {
  /// The graph output that continues this parameter, if the cache can grow in place: one step
  /// appends to it, nothing else reads the past, and only elastic steps read the present.
  std::optional<size_t> present;
  /// Whether it is a cache, or only goes into masks and lengths. Its length then changes with each
  /// token, and a plan leaves that free.
  bool has_free_length = false;
};

/// One for each parameter. The programs of the subgraphs must have been analysed.
std::vector<ParameterUse> analyse_caches(const Program& program);

}  // namespace ferrule::runtime
