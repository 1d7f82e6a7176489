#include "ortapi/values.h"

#include <cstring>

#include "base/tensors.h"
#include "ortapi/allocators.h"
#include "ortapi/gpu.h"
#include "ortapi/table.h"
#include "ortapi/type_info.h"

const ferrule::Tensor& OrtValue::tensor() const {
  if (content.kind() == ferrule::Value::Kind::None) {
    ferrule::fail("the value is empty, not a tensor. Ask HasValue first");
  }
  if (!content.is_tensor()) {
    ferrule::ortapi::refuse(OrtErrorCode::Fail,
                            "the value is a sequence or a map. Take its parts with GetValue");
  }
  return content.tensor();
}

ferrule::Tensor& OrtValue::tensor() {
  return const_cast<ferrule::Tensor&>(std::as_const(*this).tensor());
}

namespace ferrule::ortapi {
namespace {

Shape given_shape(const int64_t* sizes, size_t rank) {
  Shape shape(array_of(sizes, rank, "sizes"));
  for (const int64_t size : shape) {
    require(size >= 0, "the shape {} has a negative size. Replace each -1 by the actual size",
            shape);
  }
  return shape;
}

size_t bytes_for(DataType type, const Shape& shape) {
  return element_count(shape) * element_size(type);
}

OrtValue tensor_in(const OrtMemoryInfo& place, DataType type, const Shape& shape, void* data,
                   std::shared_ptr<const void> owner = {}) {
  place.require_usable();
  return {place.gpu_id() ? Tensor::device_view(type, shape, data, std::move(owner))
                         : Tensor::view(type, shape, data, std::move(owner)),
          place};
}

/// A tensor on a program's memory, which it does not own.
OrtValue borrow_tensor(const OrtMemoryInfo& place, void* data, size_t bytes, const Shape& shape,
                       ONNXTensorElementDataType number) {
  const DataType type = exchangeable_type(number);
  require(type != DataType::String,
          "strings cannot lie in your own memory. Use CreateTensorAsOrtValue and FillStringTensor");
  const size_t needed = bytes_for(type, shape);
  require(bytes >= needed,
          "a {} tensor of shape {} takes {} bytes, but the memory has {}. Give its length in "
          "bytes, not in elements",
          type, shape, needed, bytes);
  require(data != nullptr || needed == 0, "the data of a tensor of shape {} is null", shape);
  return tensor_in(place, type, shape, data);
}

/// Parts of sequences and maps have no shape, since each may have its own.
ValueType type_of_value(const Value& value, bool has_shape) {
  ValueType type{.kind = value.kind()};
  if (value.is_tensor()) {
    type.element_type = value.tensor().type();
    if (!has_shape) return type;
    type.shape.emplace();
    for (const int64_t size : value.tensor().shape()) type.shape->push_back({size});
  } else if (value.kind() == Value::Kind::Map) {
    type.element_type = value.keys().type();
    type.item = std::make_shared<const ValueType>(type_of_value(value.values(), false));
  } else if (value.kind() == Value::Kind::Sequence && !value.items().empty()) {
    type.item = std::make_shared<const ValueType>(type_of_value(value.items()[0], false));
  }
  return type;
}

void* element_at(Tensor& tensor, std::span<const int64_t> position) {
  require(tensor.type() != DataType::String,
          "the tensor holds strings. Use GetStringTensorElement");
  require(position.size() == tensor.rank(), "the position has {} indices, but the tensor is {}",
          position.size(), tensor.shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    require(position[axis] >= 0 && position[axis] < tensor.shape()[axis],
            "the index {} on axis {} is outside the tensor, which is {}", position[axis], axis,
            tensor.shape());
    offset = offset * tensor.shape()[axis] + position[axis];
  }
  return static_cast<std::byte*>(tensor.raw_data()) + offset * element_size(tensor.type());
}

void fill_tensor_making_slots(OrtApi& api) {
  using Number = ONNXTensorElementDataType;
  api.CreateTensorAsOrtValue = [](OrtAllocator& allocator, const int64_t* sizes, size_t rank,
                                  Number type, OrtValue*& out) {
    out =
        new OrtValue(allocate_tensor(allocator, exchangeable_type(type), given_shape(sizes, rank)));
  };
  api.CreateTensorWithDataAsOrtValue = [](const OrtMemoryInfo& place, void* data, size_t bytes,
                                          const int64_t* sizes, size_t rank, Number type,
                                          OrtValue*& out) {
    out = new OrtValue(borrow_tensor(place, data, bytes, given_shape(sizes, rank), type));
  };
  api.CreateTensorWithDataAndDeleterAsOrtValue = [](OrtAllocator& deleter, void* data, size_t bytes,
                                                    const int64_t* sizes, size_t rank, Number type,
                                                    OrtValue*& out) {
    require(deleter.free != nullptr, "the deleter lacks a function. Give it a Free");
    // Checked first: after a failure the memory is still the program's.
    const OrtValue view =
        borrow_tensor(place_of(deleter), data, bytes, given_shape(sizes, rank), type);
    out = new OrtValue(tensor_in(view.place, view.tensor().type(), view.tensor().shape(), data,
                                 std::shared_ptr<void>(data, GiveBack{&deleter})));
  };
  api.CopyTensors = [](const OrtEnv&, const OrtValue* const* sources, OrtValue* const* targets,
                       OrtSyncStream*, size_t count) {
    const auto from = full_array_of(sources, count, "sources");
    const auto to = full_array_of(targets, count, "targets");
    for (size_t i = 0; i < count; ++i) {
      copy_tensor(from[i]->tensor(), to[i]->tensor(),
                  from[i]->place.gpu_id() ? from[i]->place.gpu_id() : to[i]->place.gpu_id());
    }
  };
}

}  // namespace

OrtValue allocate_tensor(OrtAllocator& allocator, DataType type, const Shape& shape) {
  const OrtMemoryInfo& place = place_of(allocator);
  if (type == DataType::String) {
    require(!place.gpu_id(), "strings cannot lie on a GPU. Use the default allocator");
    return {Tensor(type, shape), place};
  }
  const std::shared_ptr<void> memory(allocate_bytes(allocator, bytes_for(type, shape)),
                                     GiveBack{&allocator});
  return tensor_in(place, type, shape, memory.get(), memory);
}

void copy_tensor(const Tensor& from, Tensor& to, std::optional<int> gpu_id) {
  require(from.type() == to.type() && from.shape() == to.shape(),
          "a {} tensor of shape {} does not fit the one given for it, which is {} {}", from.type(),
          from.shape(), to.type(), to.shape());
  if (from.size() == 0) return;
  if (from.is_on_device() || to.is_on_device()) {
    Gpu::numbered(gpu_id.value_or(0)).copy(from, to);
  } else if (from.type() == DataType::String) {
    copy_elements(from, 0, to, 0, from.size());
  } else {
    std::memmove(to.raw_data(), from.raw_data(), from.byte_size());
  }
}

OrtValue copy_with(OrtAllocator& allocator, const Tensor& from, std::optional<int> gpu_id) {
  require_exchangeable(from.type());
  OrtValue copy = allocate_tensor(allocator, from.type(), from.shape());
  copy_tensor(from, copy.tensor(), gpu_id ? gpu_id : copy.place.gpu_id());
  return copy;
}

void fill_value_slots(OrtApi& api) {
  using Given = const OrtValue&;
  fill_tensor_making_slots(api);
  api.ReleaseValue.deletes();
  api.HasValue = [](Given value, int& out) { out = value.content.kind() != Value::Kind::None; };
  api.IsTensor = [](Given value, int& out) { out = value.content.is_tensor(); };
  api.IsSparseTensor = [](Given, int& out) { out = 0; };
  api.GetValueType = [](Given value, ONNXType& out) { out = onnx_type_of(value.content.kind()); };
  api.GetTypeInfo = [](Given value, OrtTypeInfo*& out) {
    ValueType type = type_of_value(value.content, true);
    if (!type.item) type.item = value.item_type;
    out = type.kind == Value::Kind::None ? nullptr : new OrtTypeInfo(type);
  };

  api.GetTensorTypeAndShape = [](Given value, OrtTensorTypeAndShapeInfo*& out) {
    out = new OrtTensorTypeAndShapeInfo(describe_tensor(value.tensor()));
  };
  api.GetTensorElementTypeAndShapeDataReference = [](Given value, ONNXTensorElementDataType& type,
                                                     const int64_t*& sizes, size_t& rank) {
    type = element_number_of(value.tensor().type());
    rank = value.tensor().rank();
    sizes = rank == 0 ? nullptr : value.tensor().shape().data();
  };
  api.GetTensorSizeInBytes = [](Given value, size_t& out) {
    require(value.content.is_tensor() && value.tensor().type() != DataType::String,
            "only a tensor of numbers has one. For strings, use GetStringTensorDataLength");
    out = value.tensor().byte_size();
  };
  api.GetTensorMemoryInfo = [](Given value, const OrtMemoryInfo*& out) { out = &value.place; };
  api.GetTensorData = [](Given value, const void*& out) { out = value.tensor().raw_data(); };
  api.GetTensorMutableData = [](OrtValue& value, void*& out) { out = value.tensor().raw_data(); };
  api.TensorAt = [](OrtValue& value, const int64_t* position, size_t rank, void*& out) {
    out = element_at(value.tensor(), array_of(position, rank, "indices"));
  };
}

}  // namespace ferrule::ortapi
