#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace ferrule::ir {

/// Domains (empty for the default one) and their versions, in file order.
using Opsets = std::vector<std::pair<std::string, int>>;

/// An operator that a model defines by a graph.
struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  GraphPtr body;
  /// Values for the attributes that a caller leaves out.
  Attributes defaults;
  Opsets opsets;
  /// Fields of the file that Ferrule does not interpret, kept for writing it back.
  std::string extra;
};

struct Model {
  GraphPtr graph;
  int64_t ir_version = 0;
  Opsets opsets;
  /// The file's original encoding of `opsets`, which can name the default domain in three ways.
  std::string written_opsets;
  std::vector<Function> functions;
  std::string producer_name;
  std::string producer_version;
  std::vector<std::pair<std::string, std::string>> metadata;
  /// Fields of the file that Ferrule does not interpret, kept for writing it back.
  std::string extra;
};

}  // namespace ferrule::ir
