// The content of a model's JSON. Its structure is checked here, but not yet its meaning.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/constant.h"
#include "importers/paddlejs/json.h"

namespace ferrule::paddlejs {

using Names = std::vector<std::string>;

struct Declaration {
  std::string name;
  /// A size that is not stated is negative.
  std::vector<int64_t> shape;
  bool is_persistable = false;
  /// Its inline numbers, if it has any.
  const Json* data = nullptr;
  /// Set by load_weights().
  ir::ConstantPtr value;
};

struct Slot {
  std::string name;
  Names variables;
};

struct Operation {
  std::string type;
  /// The slots that are not empty.
  std::vector<Slot> inputs;
  Names results;
  /// The variable that receives a max pool's indices. Empty if there is none.
  std::string mask;
  const Json* json = nullptr;

  /// For messages.
  std::string describe() const;
};

/// Points into the JSON, which must outlive it.
struct Description {
  explicit Description(const Json& root);

  /// Null if the variable is not declared.
  const Declaration* find(const std::string& name) const;
  bool is_fed(const std::string& name) const;

  const Json& json;
  /// In file order, which is that of the weight files.
  std::vector<Declaration> variables;
  /// In topological order, without feed and fetch.
  std::vector<Operation> operations;
  /// The fed variables that are read.
  Names feeds;
  /// The positions in `variables` of those that are read before anything computes them.
  std::vector<size_t> sources;
  Names outputs;

 private:
  void read_variables();
  void forget_false_shape(const Operation& operation);
  void sort_operations();
  void find_outputs(const Names& fetched);
  void find_sources();

  std::unordered_map<std::string, size_t> positions_;
};

}  // namespace ferrule::paddlejs
