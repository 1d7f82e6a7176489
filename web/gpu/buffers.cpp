// Inputs and outputs in a page's GPUBuffers.
#include "backends/webgpu/device.h"
#include "base/check.h"
#include "base/shapes.h"
#include "core/gpu.h"
#include "gpu/imports.h"

namespace ferrule::web {
namespace {

using webgpu::Device;

/// The new buffers of the latest request. JavaScript takes those that it wants before they go.
std::vector<Tensor> new_buffers;

uint32_t buffer_bytes(DataType type, const Shape& shape) {
  require(type != DataType::String, "strings cannot be in a GPUBuffer");
  const int64_t bytes =
      round_up(element_count(shape) * static_cast<int64_t>(element_size(type)), 4);
  if (bytes > INT32_MAX) fail(ErrorKind::Limit, "a tensor of {} bytes is too large", bytes);
  return static_cast<uint32_t>(bytes);
}

Tensor adopted(DataType type, const Shape& shape, const webgpu::Object& buffer) {
  const std::shared_ptr<gpu::Buffer> handle =
      Device::open(0)->adopt(buffer, std::max(buffer_bytes(type, shape), 4U));
  return Tensor::device_view(type, shape, handle.get(), handle);
}

/// In the given buffer, or else in a new one.
Tensor output_tensor(DataType type, const Shape& shape, const Json& given) {
  if (!given.is_null()) return tensor_in_buffer(type, shape, given);
  FerruleGpuAdapter adapter{};
  char no_description = 0;
  ferrule_gpu_describe(&adapter, &no_description, 1);
  if (buffer_bytes(type, shape) > adapter.buffer_bytes) {
    fail(
        ErrorKind::Limit,
        "{} {} does not fit in one GPUBuffer, as this device's maxBufferSize is {}. Let the output "
        "come to the host",
        type, shape, adapter.buffer_bytes);
  }
  const webgpu::Object buffer = Device::open(0)->driver().make_buffer(
      std::max(buffer_bytes(type, shape), 4U), webgpu::Usage::Storage);
  return new_buffers.emplace_back(adopted(type, shape, buffer));
}

void copy_on_gpu(const Tensor& from, Tensor& to) {
  const std::unique_ptr<gpu::Stream> stream = Device::open(0)->make_stream();
  gpu::copy_tensor(*stream, from, to);
  stream->publish();
}

Json describe_buffer(const Tensor& tensor) {
  Json json;
  json["type"] = to_string(tensor.type());
  json["shape"] = std::vector<int64_t>(tensor.shape().begin(), tensor.shape().end());
  json["buffer"] =
      address_to_json(webgpu::Storage::of(gpu::address_of(tensor).buffer).chunks[0].range.buffer);
  return json;
}

}  // namespace

Tensor tensor_in_buffer(DataType type, const Shape& shape, const Json& json) {
  const auto size = json.at("size").get<uint64_t>();
  require(size >= buffer_bytes(type, shape),
          "the GPUBuffer for \"{}\" has {} bytes, but {} {} needs {}",
          json.at("name").get<std::string>(), size, type, shape, buffer_bytes(type, shape));
  // JavaScript keeps the buffer for as long as the request lasts.
  return adopted(type, shape, {std::shared_ptr<void>(), address_from(json.at("buffer"))});
}

Json copy_to_buffer(const Tensor& tensor) {
  new_buffers.clear();
  Tensor copy = output_tensor(tensor.type(), tensor.shape(), {});
  copy_on_gpu(tensor, copy);
  return describe_buffer(copy);
}

Json run_into_buffers(const Engine& engine, Context& context, const Json& buffers) {
  new_buffers.clear();
  for (const auto& [name, type] : engine.outputs()) {
    if (!buffers.contains(name) || type.element_type == DataType::Undefined) continue;
    if (const std::optional<Shape> shape = context.output_shape(name)) {
      context.set_output(name, output_tensor(type.element_type, *shape, buffers.at(name)));
    }
  }
  context.run();
  Json answer;
  for (const auto& [name, given] : buffers.get_ref<const Json::object_t&>()) {
    const Value& result = context.output(name);
    require(result.is_tensor(), "output \"{}\" is not a tensor, so it cannot be in a GPUBuffer",
            name);
    Tensor tensor = result.tensor();
    // An output whose shape depends on data has come to the host.
    if (!tensor.is_on_device()) {
      tensor = output_tensor(tensor.type(), tensor.shape(), given);
      copy_on_gpu(result.tensor(), tensor);
    }
    answer[name] = describe_buffer(tensor);
  }
  return answer;
}

}  // namespace ferrule::web
