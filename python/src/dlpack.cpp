#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>

namespace ferrule::python {
namespace {

using Code = nb::dlpack::dtype_code;

constexpr std::array<std::pair<DataType, Code>, 15> kDlpackCodes{{
    {DataType::Float16, Code::Float},
    {DataType::Float32, Code::Float},
    {DataType::Float64, Code::Float},
    {DataType::BFloat16, Code::Bfloat},
    {DataType::Bool, Code::Bool},
    {DataType::Int8, Code::Int},
    {DataType::Int16, Code::Int},
    {DataType::Int32, Code::Int},
    {DataType::Int64, Code::Int},
    {DataType::UInt8, Code::UInt},
    {DataType::UInt16, Code::UInt},
    {DataType::UInt32, Code::UInt},
    {DataType::UInt64, Code::UInt},
    {DataType::Complex64, Code::Complex},
    {DataType::Complex128, Code::Complex},
}};

nb::dlpack::dtype dlpack_type(const std::pair<DataType, Code>& entry) {
  return {static_cast<uint8_t>(entry.second), static_cast<uint8_t>(8 * element_size(entry.first)),
          1};
}

[[noreturn]] void refuse_dlpack(const std::string& cause) {
  throw Error(Error::Kind::InvalidArgument, cause);
}

}  // namespace

std::optional<DeviceTensor> from_dlpack(nb::handle object) {
  if (!nb::hasattr(object, "__dlpack_device__")) return std::nullopt;
  const nb::object device = object.attr("__dlpack_device__")();
  if (!nb::int_(device[0]).equal(nb::int_(nb::device::cuda::value))) return std::nullopt;
  const auto array = std::make_shared<nb::ndarray<nb::ro>>();
  try {
    const nb::object capsule =
        nb::module_::import_("ferrule._arrays").attr("export_from_gpu")(object, device[1]);
    if (!nb::try_cast(capsule, *array, /*convert=*/false)) refuse_dlpack("its DLPack is not valid");
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse_dlpack(std::string("it is on a GPU, but does not give its memory: ") +
                  nb::str(error.value()).c_str());
  }
  const auto* entry = std::ranges::find(kDlpackCodes, array->dtype(), dlpack_type);
  if (entry == kDlpackCodes.end()) refuse_dlpack("its element type cannot come through DLPack");
  const Shape shape = std::span(array->shape_ptr(), array->ndim());
  for (int64_t axis = std::ssize(shape) - 1, stride = 1; axis >= 0; stride *= shape[axis--]) {
    if (shape[axis] > 1 && array->size() > 0 && array->stride(axis) != stride) {
      refuse_dlpack("it is on a GPU, and is not contiguous in row-major order. Make it so");
    }
  }
  return DeviceTensor{
      Tensor::device_view(entry->first, shape, const_cast<void*>(array->data()), array),
      array->device_id()};
}

nb::object to_dlpack(const Tensor& tensor, int gpu_id) {
  const auto* entry =
      std::ranges::find(kDlpackCodes, tensor.type(), &std::pair<DataType, Code>::first);
  if (entry == kDlpackCodes.end()) {
    refuse_dlpack("an output is " + to_string(tensor.type()) +
                  ", which cannot go through DLPack. Give the inputs as NumPy arrays");
  }
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner = keeper_of(tensor);
  return nb::cast(nb::ndarray<nb::array_api>(const_cast<void*>(tensor.raw_data()), shape.size(),
                                             shape.data(), owner, nullptr, dlpack_type(*entry),
                                             nb::device::cuda::value, gpu_id));
}

}  // namespace ferrule::python
