#include "arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace ferrule::python {
namespace {

/// Up to this many bytes, a copy is quicker than an object that keeps the tensor alive.
constexpr size_t kSmallBytes = 1024;

/// NumPy's own types, indexed by DataType. The remaining types come from ml_dtypes.
constexpr std::array<int, 16> kNumpyTypes{NPY_NOTYPE, NPY_FLOAT32, NPY_UINT8,     NPY_INT8,
                                          NPY_UINT16, NPY_INT16,   NPY_INT32,     NPY_INT64,
                                          NPY_OBJECT, NPY_BOOL,    NPY_FLOAT16,   NPY_FLOAT64,
                                          NPY_UINT32, NPY_UINT64,  NPY_COMPLEX64, NPY_COMPLEX128};

template <class T>
nb::object checked(T* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(reinterpret_cast<PyObject*>(object));
}

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// A new reference, for the NumPy functions that steal one.
PyArray_Descr* new_descriptor(DataType type) {
  return reinterpret_cast<PyArray_Descr*>(to_dtype(type).release().ptr());
}

/// A row-major array over `data`, or over new memory if that is null.
nb::object new_array(const Tensor& like, void* data) {
  const Shape& shape = like.shape();
  static_assert(sizeof(npy_intp) == sizeof(int64_t));
  return checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(like.type()),
                                      static_cast<int>(shape.size()),
                                      reinterpret_cast<const npy_intp*>(shape.data()), nullptr,
                                      data, data == nullptr ? 0 : NPY_ARRAY_CARRAY, nullptr));
}

/// NumPy takes any byte but 0 as true, and libraries such as Pillow write 255.
Tensor with_plain_bools(Tensor tensor) {
  const auto* bytes = static_cast<const uint8_t*>(tensor.raw_data());
  const uint8_t* end = bytes + tensor.size();
  if (std::all_of(bytes, end, [](uint8_t byte) { return byte <= 1; })) return tensor;
  Tensor plain(DataType::Bool, tensor.shape());
  std::transform(bytes, end, plain.data<bool>(), [](uint8_t byte) { return byte != 0; });
  return plain;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_array(nb::handle object) { return PyArray_Check(object.ptr()); }

nb::object to_dtype(DataType type) {
  if (type == DataType::Undefined) return nb::none();
  const auto index = static_cast<size_t>(type);
  if (index < kNumpyTypes.size()) return checked(PyArray_DescrFromType(kNumpyTypes[index]));
  const nb::object scalar_type = nb::module_::import_("ml_dtypes").attr(to_string(type).c_str());
  return checked(PyArray_DescrFromTypeObject(scalar_type.ptr()));
}

DataType from_dtype(nb::handle dtype) {
  if (!PyArray_DescrCheck(dtype.ptr())) throw nb::type_error("a NumPy dtype is needed");
  const auto* descriptor = reinterpret_cast<PyArray_Descr*>(dtype.ptr());
  const auto* found = std::find(kNumpyTypes.begin(), kNumpyTypes.end(), descriptor->type_num);
  if (found != kNumpyTypes.end()) return static_cast<DataType>(found - kNumpyTypes.begin());
  if (descriptor->kind == 'U' || descriptor->kind == 'S' || descriptor->kind == 'T') {
    return DataType::String;
  }
  const std::string name = from_text(dtype.attr("name"));
  for (auto type = DataType::Float32; element_size(type) != 0;
       type = static_cast<DataType>(static_cast<int>(type) + 1)) {
    if (to_string(type) == name) return type;
  }
  throw Error(Error::Kind::InvalidArgument, "ONNX has no element type like " + name);
}

Tensor from_array(nb::handle array, Lenders& lenders) {
  const DataType type = from_dtype(reinterpret_cast<PyObject*>(PyArray_DESCR(as_numpy(array))));
  // ISCARRAY_RO also asks for alignment and this machine's byte order.
  nb::object plain =
      type != DataType::String && PyArray_ISCARRAY_RO(as_numpy(array))
          ? nb::borrow(array)
          : checked(PyArray_FromArray(as_numpy(array), new_descriptor(type), NPY_ARRAY_CARRAY_RO));
  PyArrayObject* numpy = as_numpy(plain);
  Shape shape(std::span(reinterpret_cast<const int64_t*>(PyArray_DIMS(numpy)),
                        static_cast<size_t>(PyArray_NDIM(numpy))));
  if (type == DataType::String) {
    Tensor tensor(type, std::move(shape));
    auto* const* items = static_cast<PyObject* const*>(PyArray_DATA(numpy));
    std::transform(items, items + tensor.size(), tensor.data<std::string>(),
                   [](PyObject* item) { return from_text(item == nullptr ? Py_None : item); });
    return tensor;
  }
  Tensor tensor = Tensor::view(type, std::move(shape), PyArray_DATA(numpy));
  lenders.push_back(std::move(plain));
  return type == DataType::Bool ? with_plain_bools(std::move(tensor)) : std::move(tensor);
}

nb::capsule keeper_of(Tensor tensor) {
  return {new Tensor(std::move(tensor)),
          [](void* owned) noexcept { delete static_cast<Tensor*>(owned); }};
}

nb::object to_array(Tensor tensor) {
  if (tensor.type() == DataType::String || tensor.byte_size() <= kSmallBytes) {
    return copy_to_array(tensor);
  }
  nb::object array = new_array(tensor, tensor.raw_data());
  nb::capsule owner = keeper_of(std::move(tensor));
  if (PyArray_SetBaseObject(as_numpy(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::object copy_to_array(const Tensor& tensor) {
  nb::object array = new_array(tensor, nullptr);
  void* data = PyArray_DATA(as_numpy(array));
  if (tensor.type() == DataType::String) {
    auto** items = static_cast<PyObject**>(data);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      nb::object text = to_text(tensor.data<std::string>()[i]);
      Py_XDECREF(std::exchange(items[i], text.release().ptr()));
    }
  } else if (tensor.size() > 0) {
    std::memcpy(data, tensor.raw_data(), tensor.byte_size());
  }
  return array;
}

nb::object to_text(const std::string& text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string from_text(nb::handle text) {
  if (PyBytes_Check(text.ptr())) {
    return {PyBytes_AsString(text.ptr()), static_cast<size_t>(PyBytes_Size(text.ptr()))};
  }
  if (!PyUnicode_Check(text.ptr())) {
    throw Error(Error::Kind::InvalidArgument, std::string("it holds an object of type ") +
                                                  nb::inst_name(text).c_str() +
                                                  " where str or bytes is needed");
  }
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    return {utf8, static_cast<size_t>(size)};
  }
  PyErr_Clear();
  return from_text(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
}

nb::list to_texts(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_text(text));
  return list;
}

std::vector<std::string> from_texts(nb::handle texts) {
  std::vector<std::string> list;
  for (const nb::handle text : texts) list.push_back(from_text(text));
  return list;
}

}  // namespace ferrule::python
