// What an operator is, and how one is registered. docs/architecture.md has a worked example.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include "base/check.h"
#include "base/shapes.h"
#include "graph/graph.h"
#include "ops/call.h"
#include "ops/inference.h"

namespace ferrule::ops {

using ir::Node;

/// The newest version of ONNX's default domain that the operators follow.
constexpr int kNewestOpset = 29;
constexpr std::string_view kMicrosoftDomain = "com.microsoft";
/// Fused operators that passes make. They are stored only in an engine's cache.
constexpr std::string_view kFusedDomain = "ferrule";

/// One node's behaviour. The constructor takes the node, reads its attributes by its opset and
/// throws if they are invalid; after that the object is immutable and shared between threads.
/// Errors need not name the node: the caller adds that.
class Operator {
 public:
  virtual ~Operator() = default;

  /// The shape rule. It runs at build with symbolic sizes, and again with concrete ones before the
  /// kernel sees a new shape. It checks everything about types and shapes that the kernel relies
  /// on, and what it states must be true for every input that the facts allow.
  virtual void infer(Inference& rule) const = 0;

  /// The reference kernel, written to be simple and correct. Outputs whose shape the rule made
  /// concrete are allocated but not cleared; the kernel allocates the others. It takes temporary
  /// memory only from the Call, so that a repeated run does not touch the heap. It is not called if
  /// every output is empty.
  virtual void run(Call& call) const = 0;

  /// For operators with subgraphs: the facts that hold for the inputs of `body` every time it runs.
  /// The default gives only their declared types.
  virtual std::vector<Fact> body_inputs(Inference& rule, const ir::Graph& body) const;

  /// The multiplications and additions of one run, from an Inference on which infer() has run with
  /// concrete shapes. Only GEMM-like operators, such as MatMul and Conv, count theirs.
  virtual double flops(Inference& /*rule*/) const { return 0; }
};

/// Facts about an operator that passes and the planner use.
enum Traits : uint32_t {
  kNoTraits = 0,
  /// Its one output is, at each position, a function of the inputs' elements there, after NumPy
  /// broadcasting; no attribute refers to an axis (from opset 7 on).
  kElementwise = 1U << 0,
  /// Output 0 is input 0's elements in the same order, so it can share their memory.
  kView = 1U << 1,
  /// Reads the shape of its input and not the elements, and its rule gives the whole result.
  kShapeOnly = 1U << 2,
  /// May give different results for the same inputs, so is never folded or merged.
  kRandom = 1U << 3,
  /// The kernel allocates every output and checks its own inputs, so the shape rule runs only at
  /// build time. For control flow, sequences and optionals.
  kDynamic = 1U << 4,
  /// Its one output is the KV cache kPastInput, continued with the new tokens of input 0. This and
  /// the next are for operators of a back end that gives them elastic steps.
  kAppends = 1U << 5,
  /// Input 0 has queries, and inputs 1 and 2 may be KV caches with spare capacity.
  kAttends = 1U << 6,
};

constexpr size_t kPastInput = 1;

constexpr Traits operator|(Traits a, Traits b) {
  return static_cast<Traits>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}

using Factory = std::unique_ptr<Operator> (*)(const Node& node);

/// The Factory of a class that is constructed from a node and then `kArguments`, or from nothing.
template <class T, auto... kArguments>
std::unique_ptr<Operator> make(const Node& node) {
  if constexpr (std::is_constructible_v<T, const Node&, decltype(kArguments)...>) {
    return std::make_unique<T>(node, kArguments...);
  } else {
    return std::make_unique<T>(kArguments...);
  }
}

struct Definition {
  std::string_view op_type;
  Factory factory = nullptr;
  Traits traits = kNoTraits;
  std::string_view domain;

  bool has(Traits trait) const { return (traits & trait) != 0; }
};

/// Registers operators, at namespace scope or later from any thread. The name strings must stay
/// alive.
struct Registration {
  Registration(std::initializer_list<Definition> definitions) noexcept;
};

/// Null if there is no such operator.
const Definition* find_definition(std::string_view domain, std::string_view op_type);
/// Throws an Unsupported error if there is no such operator.
const Definition& definition_of(const ir::NodeInfo& node);
/// Whether the node's operator exists and has `trait`.
bool has_trait(const ir::NodeInfo& node, Traits trait);
/// Every operator, sorted by domain and then by name.
std::vector<Definition> all_definitions();

/// The operator of a node. Errors name the node.
std::unique_ptr<Operator> make_operator(const Node& node);

}  // namespace ferrule::ops
