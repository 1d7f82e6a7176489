#include "ortapi/model_run.h"

#include <algorithm>

#include "engine/run/borrowed.h"
#include "engine/run/checks.h"
#include "ortapi/allocators.h"
#include "ortapi/gpu.h"
#include "ortapi/status.h"
#include "ortapi/type_info.h"

namespace ferrule::ortapi {
namespace {

bool is_misaligned(const Tensor& tensor) {
  const size_t alignment = std::min(element_size(tensor.type()), alignof(double));
  return reinterpret_cast<uintptr_t>(tensor.raw_data()) % alignment != 0;
}

/// ONNX Runtime checks no shape for a scalar, and programs give it as [1].
bool stands_for_scalar(const Tensor& tensor, const ValueType& type) {
  return type.shape && type.shape->empty() && tensor.rank() > 0 && tensor.size() == 1;
}

/// Programs point tensors into packets and files, at any address.
Value usable_input(const OrtValue* value, const ValueType& type) {
  if (value == nullptr) return {};
  if (!value->content.is_tensor()) return value->content;
  const Tensor tensor =
      is_misaligned(value->tensor())
          ? copy_with(allocator_for({}), value->tensor(), value->place.gpu_id()).tensor()
          : value->tensor();
  return stands_for_scalar(tensor, type) ? tensor.reshaped({}) : tensor;
}

void set_inputs(engine::Borrowed<Context>& context, const LoadedModel& model,
                std::span<const Feed> feeds) {
  const engine::Signature& signature = model.signature;
  for (const Feed& feed : feeds) {
    const ValueInfo& input = engine::input_at(signature, engine::find_input(signature, feed.name));
    context->set_input(feed.name, usable_input(feed.value, input.type));
  }
}

/// Whether the engine can write directly into a fetch's tensor. One that overlaps only part of an
/// input, or is an input on a GPU, is copied after the run.
bool is_usable_buffer(const Fetch& fetch, const ValueType& type, std::span<const Feed> feeds,
                      std::span<const Fetch> fetches) {
  if (!fetch.value->content.is_tensor() || is_misaligned(fetch.value->tensor())) return false;
  const Tensor& buffer = fetch.value->tensor();
  if (stands_for_scalar(buffer, type)) return false;
  const auto is_read = [&](const Feed& feed) {
    return feed.value != nullptr && engine::overlaps(buffer, feed.value->content) &&
           !engine::is_same_memory(buffer, feed.value->content);
  };
  const auto is_rival = [&](const Fetch& other) {
    return &other != &fetch &&
           (other.name == fetch.name || engine::overlaps(buffer, other.value->content));
  };
  return std::ranges::none_of(feeds, is_read) && std::ranges::none_of(fetches, is_rival);
}

/// True only for feeds in the model's order, as most are, since any other test costs more than it
/// saves.
bool feeds_every_input(const engine::Signature& signature, std::span<const Feed> feeds) {
  return std::ranges::equal(signature.inputs, feeds, [](const ValueInfo& input, const Feed& feed) {
    return feed.value != nullptr && feed.name == input.name;
  });
}

void deliver(const Value& result, OrtValue& target, std::optional<int> gpu_id) {
  if (target.content.is_tensor()) {
    require(result.is_tensor(), "it is not a tensor, so none can be given for it. Pass null");
    if (result.tensor().rank() == 0 && target.tensor().rank() > 0 && target.tensor().size() == 1) {
      deliver(result.tensor().reshaped(target.tensor().shape()), target, gpu_id);
    } else if (target.tensor().raw_data() != result.tensor().raw_data() ||
               target.tensor().size() == 0) {
      copy_tensor(result.tensor(), target.tensor(), gpu_id ? gpu_id : target.place.gpu_id());
    }
  } else if (!result.is_tensor() || result.tensor().type() == DataType::String) {
    target = {result};
  } else if (target.place.gpu_id() != (result.tensor().is_on_device() ? gpu_id : std::nullopt) ||
             target.place.reach == OrtDeviceMemoryType::HostAccessible) {
    target = copy_with(allocator_for(target.place), result.tensor(), gpu_id);
  } else {
    require_exchangeable(result.tensor().type());
    target.content = result;
  }
}

}  // namespace

void run_model(const LoadedModel& model, std::span<const Feed> feeds,
               std::span<const Fetch> fetches, const std::atomic<bool>* cancel) {
  require(!fetches.empty(), "no output is asked for. Name at least one");
  const engine::Signature& signature = model.signature;
  engine::Borrowed<Context> context(model.engine, model.idle_contexts);
  set_inputs(context, model, feeds);
  for (const Fetch& fetch : fetches) {
    const ValueInfo& output = signature.outputs[engine::find_output(signature, fetch.name)];
    if (is_usable_buffer(fetch, output.type, feeds, fetches)) {
      context->set_output(fetch.name, fetch.value->tensor());
    }
  }
  const std::optional<int>& gpu_id = model.provider.gpu_id;
  const std::optional<void*>& stream = model.provider.stream;
  if (stream) Gpu::numbered(*gpu_id).wait_for(*stream);
  RunOptions options{[cancel] { return cancel != nullptr && cancel->load(); }};
  // Naming the outputs lets the inputs that they do not need be left out.
  if (fetches.size() < signature.outputs.size() || !feeds_every_input(signature, feeds)) {
    options.outputs.emplace();
    for (const Fetch& fetch : fetches) options.outputs->emplace_back(fetch.name);
  }
  try {
    context->run(options);
  } catch (const engine::MissingInputs& error) {
    // ONNX Runtime takes a null value for a wrong argument, and an absent name for a failed run.
    if (std::ranges::count(feeds, nullptr, &Feed::value) > 0) throw;
    throw Refusal(OrtErrorCode::RuntimeException, error.what());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Cancelled) throw;
    // Programs recognise a terminated run by this exact message.
    refuse(OrtErrorCode::Fail, "Exiting due to terminate flag being set to true.");
  }

  for (const Fetch& fetch : fetches) {
    try {
      deliver(context->output(fetch.name), *fetch.value, gpu_id);
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("output \"{}\"", fetch.name));
    }
    fetch.value->item_type = model.ports.outputs[find_output(signature, fetch.name)].type.item;
  }
}

}  // namespace ferrule::ortapi
