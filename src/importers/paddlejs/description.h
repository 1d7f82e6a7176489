// What a model's JSON says, checked for form but not yet for meaning.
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
  /// Where a pool is to put the places of its maxima; empty if nowhere.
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
  /// Without feed and fetch; each comes after those whose results it reads.
  std::vector<Operation> operations;
  /// The fed variables that are read.
  Names feeds;
  /// The declared variables that are read before anything computes them, as positions.
  std::vector<size_t> sources;
  Names outputs;

 private:
  void read_variables();
  void sort_operations();
  void find_outputs(const Names& fetched);
  void find_sources();

  std::unordered_map<std::string, size_t> positions_;
};

}  // namespace ferrule::paddlejs
