// The replacement for a pattern, when it is given as a formula.
#pragma once

#include <map>
#include <string>

#include "ferrule/graph.h"
#include "tools/edit/document.h"
#include "tools/edit/formula.h"

namespace ferrule::tools {

/// A new operator takes the attributes of the matched node that it stands for. No matched node
/// may lose its attributes, as the result would silently compute something else.
class Replacement {
 public:
  /// Each operator of `pattern` must have a name. Throws if `formula` cannot be its replacement.
  Replacement(const Formula& pattern, Formula formula);

  /// Throws, naming the node, if the attributes of a match cannot be carried over.
  void check(const Document& document, const Graph::Bindings& match) const;
  /// Adds the nodes for a match, and returns their result. Throws as check() does.
  ir::Variable* add(Document& document, const Graph::Bindings& match) const;

 private:
  /// The matched node that each new operator stands for, where there is one.
  using Originals = std::map<const Formula*, const ir::Node*>;
  Originals originals(const Document& document, const Graph::Bindings& match) const;

  const Formula& pattern_;
  Formula formula_;
};

}  // namespace ferrule::tools
