#include "ops/call.h"

#include "base/convert.h"
#include "base/tensors.h"
#include "ops/operator.h"

namespace ferrule::ops {

void Call::apply(const Operator& op) {
  bool has_work = false;
  for (const Value* output : outputs_) {
    has_work |= output != nullptr && (!output->is_tensor() || output->tensor().size() > 0);
  }
  if (!has_work) return;
  scratch_.reset();
  staged_ = nullptr;
  op.run(*this);
  for (const Staged* staged = staged_; staged != nullptr; staged = staged->next) {
    convert(staged->elements, staged->type, staged->output->raw_data(), staged->output->type(),
            staged->output->size());
  }
}

const Value& Call::value(size_t input) const {
  if (!has(input)) fail(ErrorKind::InvalidModel, "input {} is missing", input);
  return *operands_[input];
}

Tensor& Call::output(size_t output) {
  if (!wants(output)) fail(ErrorKind::InvalidModel, "output {} is missing", output);
  require(outputs_[output]->is_tensor(), "the size of output {} cannot be worked out", output);
  return outputs_[output]->tensor();
}

Tensor& Call::allocate(size_t output, DataType type, const Shape& shape) {
  if (wants(output) && !outputs_[output]->is_tensor()) {
    *outputs_[output] = uninitialized(type, shape);
  }
  Tensor& tensor = this->output(output);
  require(tensor.type() == type && tensor.shape() == shape,
          "output {} is {} {}, but its shape rule said {} {}", output, type, shape, tensor.type(),
          tensor.shape());
  return tensor;
}

void Call::set(size_t output, const Value& value) {
  if (!wants(output)) return;
  if (outputs_[output]->is_tensor()) {
    const Tensor& from = value.tensor();
    copy_elements(from, 0, allocate(output, from.type(), from.shape()), 0, from.size());
  } else {
    *outputs_[output] = retained(value);
  }
}

const void* Call::read_as(const Tensor& tensor, DataType type) {
  if (tensor.type() == type) return tensor.raw_data();
  void* elements = scratch_bytes(tensor.size(), element_size(type));
  convert(tensor.raw_data(), tensor.type(), elements, type, tensor.size());
  return elements;
}

void* Call::write_as(size_t output, DataType type) {
  Tensor& tensor = this->output(output);
  if (tensor.type() == type) return tensor.raw_data();
  void* elements = scratch_bytes(tensor.size(), element_size(type));
  staged_ = new (scratch<Staged>(1)) Staged{&tensor, type, elements, staged_};
  return elements;
}

void* Call::scratch_bytes(int64_t count, size_t size) {
  return scratch_.take(element_count(Shape{count, static_cast<int64_t>(size)}));
}

std::vector<Value> Call::run_body(const ir::Graph& body, std::span<const Value> inputs) {
  if (inputs.size() != body.inputs.size()) {
    fail(ErrorKind::InvalidModel, "its subgraph takes {} inputs, but is given {}",
         body.inputs.size(), inputs.size());
  }
  return bodies_->run_body(body, inputs, operands_.subspan(input_count()));
}

}  // namespace ferrule::ops
