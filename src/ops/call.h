// What a reference kernel works with.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/check.h"
#include "base/data_type.h"
#include "base/memory.h"
#include "ferrule/value.h"
#include "graph/graph.h"

namespace ferrule::ops {

class Operator;

/// Runs the subgraphs of one node. The interpreter and the runtime each have their own.
class BodyRunner {
 public:
  /// Runs `body`, which is one of the node's attributes. The results keep their memory alive, and
  /// nobody changes them afterwards; they may share it with the inputs.
  virtual std::vector<Value> run_body(const ir::Graph& body, std::span<const Value> inputs,
                                      std::span<const Value* const> captures) = 0;

 protected:
  ~BodyRunner() = default;
};

/// One run of a reference kernel. Inputs are never written, and may be borrowed: whatever outlives
/// the call goes through retained().
class Call {
 public:
  /// `operands` are the node's inputs and then its captures; both lists have nulls where omitted.
  Call(const ir::Node& node, std::span<const Value* const> operands,
       std::span<Value* const> outputs, Scratch& scratch, BodyRunner* bodies)
      : node_(node), operands_(operands), outputs_(outputs), scratch_(scratch), bodies_(bodies) {}

  /// Runs the kernel and stores what it wrote through write(). Errors do not name the node.
  void apply(const Operator& op);

  const ir::Node& node() const { return node_; }

  size_t input_count() const { return node_.inputs().size(); }
  bool has(size_t input) const { return input < input_count() && operands_[input] != nullptr; }
  const Value& value(size_t input) const;
  const Tensor& input(size_t input) const { return value(input).tensor(); }
  /// The inputs (null where omitted) and then the captures.
  std::span<const Value* const> operands() const { return operands_; }

  size_t output_count() const { return outputs_.size(); }
  bool wants(size_t output) const {
    return output < outputs_.size() && outputs_[output] != nullptr;
  }
  /// An output that is already allocated.
  Tensor& output(size_t output);
  /// Allocates an output with a data-dependent shape, without clearing it. If shape inference found
  /// the shape after all, returns the existing tensor.
  Tensor& allocate(size_t output, DataType type, const Shape& shape);
  /// Sets an output to any value, sharing its memory where that is safe.
  void set(size_t output, const Value& value);

  /// A numeric input's elements as T, converted if they have another type. This lets a kernel be
  /// compiled for a few types and still serve them all.
  template <class T>
  const T* read(size_t input) {
    return static_cast<const T*>(read_as(this->input(input), data_type_of<T>()));
  }

  /// Where to write an allocated output's elements as T; they are converted to its type when the
  /// kernel returns. Call it once for each output.
  template <class T>
  T* write(size_t output) {
    return static_cast<T*>(write_as(output, data_type_of<T>()));
  }

  /// Uninitialised memory that lasts until the kernel returns.
  template <class T>
  T* scratch(int64_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    return static_cast<T*>(scratch_bytes(count, sizeof(T)));
  }

  /// Runs one of the node's subgraphs; the captures are passed for you.
  std::vector<Value> run_body(const ir::Graph& body, std::span<const Value> inputs);

 private:
  struct Staged {
    Tensor* output;
    DataType type;
    void* elements;
    Staged* next;
  };

  const void* read_as(const Tensor& tensor, DataType type);
  void* write_as(size_t output, DataType type);
  void* scratch_bytes(int64_t count, size_t size);

  const ir::Node& node_;
  std::span<const Value* const> operands_;
  std::span<Value* const> outputs_;
  Scratch& scratch_;
  BodyRunner* bodies_;
  Staged* staged_ = nullptr;
};

/// Calls `kernel.operator()<T>()` with T = double for float64, and float for every other
/// floating-point type. Throws for the rest.
template <class Kernel>
void dispatch_real(DataType type, const Kernel& kernel) {
  require(is_floating(type), "it needs a floating-point type, not {}", type);
  if (type == DataType::Float64) {
    kernel.template operator()<double>();
  } else {
    kernel.template operator()<float>();
  }
}

/// As dispatch_real, and with T = uint64_t for uint64, and int64_t for other integers and Bool.
template <class Kernel>
void dispatch_number(DataType type, const Kernel& kernel) {
  if (type == DataType::UInt64) {
    kernel.template operator()<uint64_t>();
  } else if (is_integer(type) || type == DataType::Bool) {
    kernel.template operator()<int64_t>();
  } else {
    require(is_floating(type), "it needs a numeric type, not {}", type);
    dispatch_real(type, kernel);
  }
}

}  // namespace ferrule::ops
