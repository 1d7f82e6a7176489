// Your own operators. docs/custom-operators.md has a worked example.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

/// A tensor without its elements. The type is Undefined for an omitted input.
struct TensorType {
  DataType type = DataType::Undefined;
  Shape shape;
};

/// The attributes of one node.
class FERRULE_API NodeAttributes {
 public:
  using Content = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>>;
  using Map = std::map<std::string, Content, std::less<>>;

  explicit NodeAttributes(Map attributes) : attributes_(std::move(attributes)) {}

  bool has(std::string_view name) const { return attributes_.contains(name); }

  /// Throws if the attribute is missing or is not a T, which is one of Content's types.
  template <class T>
  const T& get(std::string_view name) const {
    return std::get<T>(find(name, Content(std::in_place_type<T>).index()));
  }

  /// The same, but with a value for an attribute that is missing.
  template <class T>
  T get(std::string_view name, T fallback) const {
    return has(name) ? get<T>(name) : std::move(fallback);
  }

  const Map& all() const { return attributes_; }

 private:
  const Content& find(std::string_view name, size_t alternative) const;

  Map attributes_;
};

/// An operator on tensors that Ferrule does not have. Both functions may be called from several
/// threads at once. What they throw becomes an Error that names the node.
struct CustomOperator {
  std::string domain;
  std::string name;

  /// The type and shape of each output, from those of the inputs. It may be called any number of
  /// times, at build too, and must always give the same answer for the same arguments.
  std::function<std::vector<TensorType>(std::span<const TensorType> inputs,
                                        const NodeAttributes& attributes)>
      shape_rule;

  /// Writes every element of the outputs, which are allocated as the shape rule said. It must not
  /// change the inputs, or use any of the tensors after it returns. Inputs and outputs that the
  /// node omits have the type Undefined. It is never called at build, or if every output is empty.
  std::function<void(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                     const NodeAttributes& attributes)>
      kernel;
};

/// Makes an operator known to every later build and load in this process, in place of any that was
/// registered under the same domain and name. Throws for the name of a built-in operator.
///
/// An engine stores only the operator's name and attributes, so register it before loading too.
FERRULE_API void register_operator(CustomOperator definition);

}  // namespace ferrule
