#include "raw_memory.h"

#include "bindings.h"
#include "dlpack.h"
#include "gil.h"
#include "values.h"

namespace ferrule::python {
namespace {

nb::object gpu_memory_to_dlpack(nb::handle memory, nb::handle owner) {
  return to_dlpack(view_memory(memory, share(owner)), nb::cast<int>(memory[3]));
}

/// Returns the tuple for view_memory() and the memory's owner, or None for a tensor not on a GPU.
nb::object gpu_memory_from_dlpack(nb::handle object) {
  const std::optional<DeviceTensor> found = from_dlpack(object);
  if (!found) return nb::none();
  const Tensor& tensor = found->tensor;
  const nb::capsule owner = keeper_of(tensor);
  const auto address = reinterpret_cast<uintptr_t>(tensor.raw_data());
  return nb::make_tuple(
      nb::make_tuple(address, to_dtype(tensor.type()), to_tuple(tensor.shape()), found->gpu_id),
      owner);
}

nb::object dtype_of_onnx_type(int number) {
  const auto type = static_cast<DataType>(number);
  if (element_size(type) == 0) {
    throw Error(Error::Kind::InvalidArgument,
                "ONNX has no element type numbered " + std::to_string(number) +
                    ". Use one of onnx.TensorProto's, or a NumPy type");
  }
  return to_dtype(type);
}

}  // namespace

Tensor view_memory(nb::handle memory, std::shared_ptr<const void> owner) {
  void* data = PyLong_AsVoidPtr(nb::object(memory[0]).ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  const DataType type = from_dtype(memory[1]);
  Shape shape = to_shape(memory[2]);
  return memory[3].is_none() ? Tensor::view(type, std::move(shape), data, std::move(owner))
                             : Tensor::device_view(type, std::move(shape), data, std::move(owner));
}

void bind_raw_memory(nb::module_& module) {
  module.def("gpu_memory_to_dlpack", gpu_memory_to_dlpack, nb::arg(), nb::arg().none());
  module.def("gpu_memory_from_dlpack", gpu_memory_from_dlpack);
  module.def("dtype_of_onnx_type", dtype_of_onnx_type);
  module.def("onnx_type_of_dtype",
             [](nb::handle dtype) { return static_cast<int>(from_dtype(dtype)); });
}

}  // namespace ferrule::python
