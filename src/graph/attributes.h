#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/fact.h"

namespace ferrule::ir {

class Graph;
using GraphPtr = std::shared_ptr<Graph>;

struct Attribute {
  /// A Fact stands for an ONNX type. Empty for a reference, and for kinds that only `extra` holds.
  using Content =
      std::variant<std::monostate, int64_t, float, std::string, ConstantPtr, GraphPtr, Fact,
                   std::vector<int64_t>, std::vector<float>, std::vector<std::string>>;

  std::string name;
  Content content;
  /// In a function's body: the name of the caller's attribute that supplies this one's value.
  std::string reference;
  /// Fields of the file that Ferrule does not interpret, kept for writing it back.
  std::string extra;
};

/// A node's attributes, in file order. A getter throws if the attribute is of another kind, or is
/// missing and has no fallback.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes);

  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }

  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  /// Must be 0 or 1: engines disagree on what another number means.
  bool flag(std::string_view name, bool fallback = false) const;
  /// For the few flags that ONNX defines as set by any number but 0.
  bool is_nonzero(std::string_view name) const { return integer(name, 0) != 0; }
  float real(std::string_view name) const;
  float real(std::string_view name, float fallback) const;
  const std::string& text(std::string_view name) const;
  std::string text(std::string_view name, std::string_view fallback) const;
  const ConstantPtr& tensor(std::string_view name) const;
  const Graph& graph(std::string_view name) const;
  const Fact& type(std::string_view name) const;

  // A missing list is empty.
  const std::vector<int64_t>& integers(std::string_view name) const;
  const std::vector<float>& reals(std::string_view name) const;
  const std::vector<std::string>& texts(std::string_view name) const;

  /// The position of a text attribute among `choices`, of which the first is the fallback. Throws,
  /// listing them, for any other text.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  void set(std::string name, Attribute::Content content);
  void erase(std::string_view name);

  std::vector<Attribute>& all() { return attributes_; }
  const std::vector<Attribute>& all() const { return attributes_; }

 private:
  std::vector<Attribute> attributes_;
};

/// Whether the attributes are certainly equal. Tensors and graphs are compared by address.
bool same(const Attributes& a, const Attributes& b);
/// Equal for attributes that are the same().
size_t hash_of(const Attributes& attributes);

}  // namespace ferrule::ir
