// Paddle.js's operators, each as a function that spells it in ONNX's.
#pragma once

#include "base/function_ref.h"
#include "importers/paddlejs/builder.h"
#include "importers/paddlejs/settings.h"

namespace ferrule::paddlejs {

/// What such a function sees of its operation.
class Step {
 public:
  /// Gives a variable's value. The flag says whether it is read as a batch of samples.
  using Reader = FunctionRef<Term(const std::string&, bool)>;

  Step(const Operation& current, Builder& builder, Reader read)
      : operation(current), add(builder), settings((*current.json)["attrs"]), read_(read) {}

  const Operation& operation;
  Builder& add;
  Settings settings;
  /// Which operator is meant, where several share a function.
  std::string_view variant;
  /// The declared shape of the first result, as the file has it; empty unless it is wholly stated.
  Sizes declared;
  /// Whether the file leaves the batch out of its shapes. The terms always have it.
  bool drops_batch = false;
  /// The activation that has been applied already, if any.
  std::string_view applied;

  bool has(std::string_view slot) const;
  /// What the slot holds, if anything.
  Terms samples(std::string_view slot);
  /// The one variable of a slot.
  Term sample(std::string_view slot = "X");
  /// The same for weights, which never had a batch.
  Term weight(std::string_view slot);

  /// Throws for a slot that was never asked for.
  void refuse_other_slots() const;

 private:
  Terms read(std::string_view slot, bool is_batch, bool is_single);

  Reader read_;
  std::vector<const Slot*> heeded_;
};

/// Throws unless translate() knows this type of operator.
void check_supported(const std::string& type);

/// The results, and then the mask if there is one. Throws for what it would have to overlook.
Terms translate(Step& step);

// activations.cpp

bool is_activation(std::string_view type);
Term activate(Builder& add, std::string_view type, Term x, Settings& settings);
/// Applies the activation that a convolution's own attributes ask for.
Term activate_convolution(Step& step, Term x);
/// Applies the others that "fuse_opt" lists.
Term activate_fused(Step& step, Term x);

// arithmetic.cpp

Term as_vector(Builder& add, Term x);
/// Applies ONNX's operator `type`, with Paddle's broadcast.
Term combine(Builder& add, std::string_view type, Term x, Term y, int64_t axis);
Terms elementwise(Step& step);
Terms batch_norm(Step& step);
Terms mul(Step& step);
Terms fully_connected(Step& step);
Terms matmul(Step& step);
Terms softmax(Step& step);
Terms reduce_mean(Step& step);
Terms arg_extreme(Step& step);
Terms cast(Step& step);

// windows.cpp

Terms convolution(Step& step);
Terms pool(Step& step);

// interpolation.cpp

Terms interpolate(Step& step);

// movement.cpp

Terms reshape(Step& step);
Terms transpose(Step& step);
Terms concat(Step& step);
Terms connect(Step& step);
Terms split(Step& step);
Terms squeeze(Step& step);
Terms unsqueeze(Step& step);
Terms flatten(Step& step);
Terms slice(Step& step);
Terms stack(Step& step);
Terms pad(Step& step);

}  // namespace ferrule::paddlejs
