// Paddle.js's operators, each as a function that decomposes it into ONNX operators.
//
// To add one, write such a function and list it in the table of operators.cpp. An elementwise
// activation needs only a row in the table of activations.cpp. The builder infers and checks the
// shapes, and any attribute or input that the function does not read is refused.
#pragma once

#include "base/function_ref.h"
#include "importers/paddlejs/builder.h"
#include "importers/paddlejs/description.h"
#include "importers/paddlejs/settings.h"

namespace ferrule::paddlejs {

/// The inputs and attributes of the operation being translated, and the builder to add nodes with.
class Step {
 public:
  /// Returns a variable's value. The flag is true for data, which has a batch axis, and false for
  /// weights.
  using Reader = FunctionRef<Variable*(const std::string&, bool)>;

  Step(const Operation& current, Builder& builder, Reader read)
      : operation(current), add(builder), settings((*current.json)["attrs"]), read_(read) {}

  const Operation& operation;
  Builder& add;
  Settings settings;
  /// Which operator is meant, where several share a function.
  std::string_view variant;
  /// The first result's shape as the file declares it. Empty unless every size is given.
  Sizes declared;
  /// Whether the file omits the batch axis from its shapes. The graph's variables always have it.
  bool drops_batch = false;
  /// The activation that has been applied already, if any.
  std::string_view applied;

  bool has(const char* slot) const;
  /// The variables in an input slot, which may be empty.
  Variables samples(const char* slot);
  /// The one variable of a slot.
  Variable* sample(const char* slot = "X");
  /// Like sample(), but for weights, whose shapes never had a batch axis.
  Variable* weight(const char* slot);
  Variables weights(const char* slot);

  /// Throws for a slot that was never asked for.
  void refuse_other_slots() const;

 private:
  Variables read(const char* slot, bool is_batch, bool is_single);

  Reader read_;
  std::vector<const Slot*> used_;
};

/// Throws unless translate() knows this type of operator.
void check_supported(const std::string& type);

/// Returns the results, followed by the mask if there is one. Throws rather than ignore an input or
/// an attribute.
Variables translate(Step& step);

/// Throws unless `is_valid`, saying what the attribute must be. `of` is the input that it refers
/// to.
void check_attribute(bool is_valid, const char* name, const char* wanted, Variable* of = nullptr);

// activations.cpp

bool is_activation(std::string_view type);
/// `type` must be one for which is_activation() holds.
Variable* activate(Builder& add, std::string_view type, Variable* x, Settings& settings);
/// Applies the activation that a convolution's own attributes ask for.
Variable* activate_convolution(Step& step, Variable* x);
/// Applies the remaining activations that "fuse_opt" lists.
Variable* activate_fused(Step& step, Variable* x);

// arithmetic.cpp

Variable* as_vector(Builder& add, Variable* x);
/// Applies ONNX's operator `type`, with Paddle's broadcast.
Variable* combine(Builder& add, std::string_view type, Variable* x, Variable* y, int64_t axis);
Variables elementwise(Step& step);
Variables where(Step& step);
Variables prelu(Step& step);
Variables batch_norm(Step& step);
Variables mul(Step& step);
Variables fully_connected(Step& step);
Variables matmul(Step& step);
Variables softmax(Step& step);
Variables reduce(Step& step);
Variables arg_extreme(Step& step);
Variables cast(Step& step);
Variables fill_like(Step& step);

// windows.cpp

/// The one variable of a slot, which must have four axes.
Variable* image_in(Step& step, const char* slot);
Variables convolution(Step& step);
Variables pool(Step& step);

// interpolation.cpp

Variables interpolate(Step& step);

// movement.cpp

Variables reshape(Step& step);
Variables transpose(Step& step);
Variables concat(Step& step);
Variables connect(Step& step);
Variables split(Step& step);
Variables squeeze(Step& step);
Variables unsqueeze(Step& step);
Variables flatten(Step& step);
Variables flatten_to_matrix(Step& step);
Variables shuffle_channel(Step& step);
Variables same_values(Step& step);
Variables interleave_channels(Step& step);
Variables slice(Step& step);
Variables stack(Step& step);
Variables pad(Step& step);

// recurrent.cpp

Variables rnn_origin(Step& step);
Variables rnn_matmul(Step& step);
Variables rnn_state(Step& step);

// priors.cpp

Variables prior_boxes(Step& step);

// detection.cpp

Variables box_coder(Step& step);
Variables multiclass_nms(Step& step);

}  // namespace ferrule::paddlejs
