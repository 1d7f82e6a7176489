#include "importers/paddlejs/description.h"

#include <algorithm>

#include "base/check.h"

namespace ferrule::paddlejs {
namespace {

using Positions = std::unordered_map<std::string, size_t>;

Names names_in(const Json& slot) {
  // An input of "postOps" is a name with a shape.
  if (!slot["name"].text.empty()) return {slot["name"].text};
  require(slot.is_null() || slot.kind == Json::Kind::List,
          "the slot \"{}\" must be a list of names", slot.key);
  Names names;
  for (const Json& name : slot.items) {
    require(!name.text.empty(), "the slot \"{}\" must be a list of names", slot.key);
    names.push_back(name.text);
  }
  return names;
}

Operation read_operation(const Json& json) {
  require(!json["type"].text.empty(), "it has no \"type\"");
  Operation operation{.type = json["type"].text, .json = &json};
  for (const Json& slot : json["inputs"].items) {
    if (!slot.is_off()) operation.inputs.push_back({slot.key, names_in(slot)});
  }
  const Json& outputs = json["outputs"];
  for (const char* slot : {"Out", "Output", "Y", "OutputBox", "Boxes"}) {
    if (operation.results.empty()) operation.results = names_in(outputs[slot]);
  }
  for (const std::string& name : names_in(outputs["Variances"])) operation.results.push_back(name);
  require(!operation.results.empty() || operation.type == "fetch",
          "{} has no output named \"Out\", \"Output\" or \"Y\"", operation.type);
  if (operation.type == "max_pool2d_with_index" && !outputs["Mask"].is_off()) {
    operation.mask = names_in(outputs["Mask"]).at(0);
  }
  return operation;
}

Names operands_of(const Operation& operation) {
  Names names;
  for (const Slot& slot : operation.inputs) {
    names.insert(names.end(), slot.variables.begin(), slot.variables.end());
  }
  return names;
}

Names written_by(const Operation& operation) {
  Names names = operation.results;
  if (!operation.mask.empty()) names.push_back(operation.mask);
  return names;
}

bool lists(const Names& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::string Operation::describe() const {
  return fmt::format("the {} operator that makes \"{}\"", type, results[0]);
}

Description::Description(const Json& root) : json(root) {
  read_variables();
  // The converter moves an operator to "postOps", but leaves those that read its results in "ops",
  // where Paddle.js never reaches them.
  Names unreached;
  for (const Json& entry : json["postOps"].items) {
    for (const Json& slot : entry["outputs"].items) {
      for (const Json& name : slot.items) unreached.push_back(name.text);
    }
  }
  Names fetched;
  for (const std::string_view list : {"ops", "postOps"}) {
    size_t number = 0;
    for (const Json& entry : json[list].items) {
      ++number;
      try {
        Operation operation = read_operation(entry);
        const Names operands = operands_of(operation);
        if (operation.type == "feed") {
          if (!is_fed(operation.results[0])) feeds.push_back(operation.results[0]);
        } else if (operation.type == "fetch") {
          for (const std::string& name : operands) fetched.push_back(name);
        } else if (list == "ops" && std::ranges::any_of(operands, [&](const std::string& name) {
                     return lists(unreached, name);
                   })) {
          for (const std::string& name : operation.results) unreached.push_back(name);
        } else {
          if (list != "ops") fetched = operation.results;
          forget_false_shape(operation);
          operations.push_back(std::move(operation));
        }
      } catch (const Error& error) {
        rethrow_with_context(error, fmt::format("operator {} of \"{}\"", number, list));
      }
    }
  }
  require(!operations.empty(), "it has no operators that compute anything");
  sort_operations();
  find_outputs(fetched);
  find_sources();
}

const Declaration* Description::find(const std::string& name) const {
  const auto found = positions_.find(name);
  return found == positions_.end() ? nullptr : &variables[found->second];
}

bool Description::is_fed(const std::string& name) const { return lists(feeds, name); }

void Description::read_variables() {
  for (const Json& entry : json["vars"].items) {
    Declaration variable{.name = entry["name"].text.empty() ? entry.key : entry["name"].text,
                         .is_persistable = !entry["persistable"].is_off()};
    require(!variable.name.empty(), "variable {} of \"vars\" has no name", variables.size() + 1);
    try {
      variable.shape = entry["shape"].integers();
      constexpr size_t kHighestRank = 8;
      require(variable.shape.size() <= kHighestRank &&
                  std::ranges::count(variable.shape, int64_t{INT32_MAX}) == 0,
              "its shape is too large");
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("variable \"{}\"", variable.name));
    }
    if (!entry["data"].is_off()) variable.data = &entry["data"];
    const auto [first, is_new] = positions_.emplace(variable.name, variables.size());
    require(is_new, "variable \"{}\" is declared twice", first->first);
    variables.push_back(std::move(variable));
  }
}

/// The declared shape of detections is what the converter's trial run happened to find, and that of
/// a packed output is a texture's.
void Description::forget_false_shape(const Operation& operation) {
  if (operation.type != "multiclass_nms" && operation.type != "pack_out") return;
  const auto found = positions_.find(operation.results[0]);
  if (found != positions_.end() && !variables[found->second].is_persistable) {
    variables[found->second].shape.clear();
  }
}

/// A topological sort that keeps the file's order where it can. That order decides which value is
/// read from a variable that is written twice.
void Description::sort_operations() {
  Positions first_writers;
  for (size_t i = 0; i < operations.size(); ++i) {
    for (const std::string& name : written_by(operations[i])) first_writers.emplace(name, i);
  }
  enum class State : uint8_t { New, Waiting, Placed };
  std::vector<State> states(operations.size(), State::New);
  std::vector<Operation> sorted;
  std::vector<size_t> stack;
  for (size_t i = operations.size(); i-- > 0;) stack.push_back(i);
  while (!stack.empty()) {
    const size_t current = stack.back();
    if (states[current] == State::New) {
      states[current] = State::Waiting;
      for (const std::string& name : operands_of(operations[current])) {
        const auto writer = first_writers.find(name);
        if (writer == first_writers.end() || writer->second == current || is_fed(name)) continue;
        require(states[writer->second] != State::Waiting, "variable \"{}\" depends on itself",
                name);
        stack.push_back(writer->second);
      }
      continue;
    }
    if (states[current] == State::Waiting) sorted.push_back(std::move(operations[current]));
    states[current] = State::Placed;
    stack.pop_back();
  }
  operations = std::move(sorted);
}

void Description::find_outputs(const Names& fetched) {
  Names chosen;
  for (const Json& entry : json["multiOutputs"].items) chosen.push_back(entry["name"].string());
  if (chosen.empty() || !json["postOps"].is_off()) chosen = fetched;
  const bool is_stated = !chosen.empty();

  Positions last_readers;
  for (size_t i = 0; i < operations.size(); ++i) {
    for (const std::string& name : operands_of(operations[i])) last_readers[name] = i;
  }
  for (size_t i = 0; i < operations.size(); ++i) {
    // A file can fetch only one variable, so a pool's mask is an output whenever its result is.
    if (is_stated && !lists(chosen, operations[i].results[0])) continue;
    for (const std::string& name : written_by(operations[i])) {
      const auto reader = last_readers.find(name);
      if (reader != last_readers.end() && reader->second > i) continue;
      if (name == operations[i].mask ? find(name) != nullptr : !is_stated) chosen.push_back(name);
    }
  }
  for (const std::string& name : chosen) {
    if (!lists(outputs, name)) outputs.push_back(name);
  }
}

void Description::find_sources() {
  Positions known;
  Positions side_outputs;
  Names read_feeds;
  for (size_t i = 0; i < operations.size(); ++i) {
    const Operation& operation = operations[i];
    for (const std::string& name : operands_of(operation)) {
      if (!known.emplace(name, i).second) continue;
      if (is_fed(name)) read_feeds.push_back(name);
      require(find(name) != nullptr || is_fed(name),
              "{} reads the variable \"{}\", which \"vars\" does not declare", operation.describe(),
              name);
      if (find(name) == nullptr) continue;
      if (const auto side = side_outputs.find(name); side != side_outputs.end()) {
        fail(ErrorKind::Unsupported, "{} reads \"{}\", a side output of {}, which is not computed",
             operation.describe(), name, operations[side->second].type);
      }
      sources.push_back(positions_.at(name));
    }
    for (const std::string& name : operation.results) {
      require(find(name) != nullptr || operation.type == "connect",
              "{} writes the variable \"{}\", which \"vars\" does not declare", operation.type,
              name);
    }
    for (const std::string& name : written_by(operation)) known.emplace(name, i);
    for (const Json& slot : (*operation.json)["outputs"].items) {
      for (const Json& name : slot.items) side_outputs.emplace(name.text, i);
    }
  }
  for (const std::string& name : outputs) {
    require(known.contains(name), "no operator computes the output \"{}\"", name);
  }
  std::erase_if(feeds, [&](const std::string& name) { return !lists(read_feeds, name); });
}

}  // namespace ferrule::paddlejs
