#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "ferrule/value.h"
#include "graph/dim.h"

namespace ferrule::ir {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

/// What shape inference knows about a value before it is computed: its type, its shape and perhaps
/// its content. A default Fact knows nothing.
struct Fact {
  enum class Kind : uint8_t { Unknown, Tensor, Sequence, Map };

  /// The largest number of elements that `elements` tracks.
  static constexpr int64_t kMostElements = 64;

  Kind kind = Kind::Unknown;
  /// Whether the value may be absent.
  bool optional = false;
  /// A tensor's element type (Undefined if unknown), or a map's key type.
  DataType type = DataType::Undefined;
  /// A tensor's shape, if at least its rank is known.
  std::optional<Dims> shape;
  /// What holds for every item of a sequence or every value of a map; may be null.
  std::shared_ptr<const Fact> item;
  /// The content of a small integer or Bool tensor that is not a constant, in row-major order.
  std::optional<Dims> elements;
  /// The content, if it is wholly known.
  ConstantPtr constant;

  static Fact tensor(DataType type, std::optional<Dims> shape = std::nullopt);
  static Fact sequence(Fact item);
  static Fact of(ConstantPtr constant);
  /// The kind, type and shape of a value, without its content.
  static Fact of(const Value& value);

  /// Whether this is certainly a tensor, of a known type and a constant shape.
  bool is_concrete() const;
  /// The shape of a concrete fact. Throws for any other.
  Shape sizes() const;
  /// A copy without `elements` and `constant`.
  Fact without_content() const;
  /// A copy without content or shapes.
  Fact without_shapes() const;
};

/// What is known about a value that may be either `a` or `b`.
Fact either(const Fact& a, const Fact& b);

/// Such as "float32[batch x 10]" or "sequence of int64".
std::string to_string(const Fact& fact);

}  // namespace ferrule::ir

template <>
struct fmt::formatter<ferrule::ir::Fact> : ferrule::ToStringFormatter {};
