#include "values.h"

namespace ferrule::python {
namespace {

const char* kind_name(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::InvalidModel:
      return "invalid_model";
    case Error::Kind::Unsupported:
      return "unsupported";
    case Error::Kind::File:
      return "file";
    case Error::Kind::Limit:
      return "limit";
    case Error::Kind::Device:
      return "device";
    case Error::Kind::Cancelled:
      return "cancelled";
    default:
      return "invalid_argument";
  }
}

void translate_error(const std::exception_ptr& thrown, void* error_class) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::handle type = static_cast<PyObject*>(error_class);
    // Messages quote names from the model, which may be any bytes and must still be printable.
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
    PyErr_SetObject(type.ptr(), type(message, kind_name(error.kind())).ptr());
  }
}

Tensor tensor_from_python(nb::handle object, DataType expected, Lenders& lenders) {
  if (is_array(object)) return from_array(object, lenders);
  try {
    const nb::object as_array = nb::module_::import_("ferrule._arrays").attr("as_array");
    return from_array(as_array(object, to_dtype(expected)), lenders);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    throw Error(Error::Kind::InvalidArgument, from_text(nb::str(error.value())));
  }
}

const ValueType& item_type(const ValueType& type) {
  static const ValueType unknown;
  return type.item ? *type.item : unknown;
}

Value sequence_from_python(nb::handle items, const ValueType& expected, Lenders& lenders) {
  // A known item type already limits the depth of nesting; an unknown one does not.
  const ValueType tensor{.kind = Value::Kind::Tensor};
  std::vector<Value> values;
  for (const nb::handle item : nb::tuple(items)) {
    values.push_back(from_python(item, expected.item ? *expected.item : tensor, lenders));
  }
  return Value::sequence(std::move(values));
}

Value map_from_python(const nb::dict& map, const ValueType& expected, Lenders& lenders) {
  Tensor keys = tensor_from_python(map.keys(), expected.element_type, lenders);
  Tensor values = tensor_from_python(map.values(), item_type(expected).element_type, lenders);
  return Value::map(std::move(keys), std::move(values));
}

/// A classifier gives a map for each row, and they all have the same keys.
class DictMaker {
 public:
  nb::object make(const Value& map) {
    const Tensor& keys = map.keys();
    const Tensor& values = map.values();
    if (keys.raw_data() != source_ || keys.size() != std::ssize(keys_)) {
      source_ = keys.raw_data();
      keys_.clear();
      for (const nb::handle key : list_of(keys)) keys_.push_back(nb::borrow(key));
    }
    const bool has_floats = values.type() == DataType::Float32;
    const nb::object others = has_floats ? nb::object() : list_of(values);
    nb::dict dict;
    for (size_t i = 0; i < keys_.size(); ++i) {
      dict[keys_[i]] =
          has_floats ? nb::float_(double{values.data<float>()[i]}) : nb::object(others[i]);
    }
    return dict;
  }

 private:
  static nb::object list_of(const Tensor& tensor) { return to_array(tensor).attr("tolist")(); }

  const void* source_ = nullptr;
  std::vector<nb::object> keys_;
};

}  // namespace

void initialize_values() {
  import_numpy();
  nb::object error_class = nb::module_::import_("ferrule._errors").attr("Error");
  nb::register_exception_translator(translate_error, error_class.release().ptr());
}

Value from_python(nb::handle object, const ValueType& expected, Lenders& lenders) {
  if (is_array(object)) return from_array(object, lenders);
  if (object.is_none()) return {};
  if (nb::isinstance<nb::dict>(object)) {
    return map_from_python(nb::borrow<nb::dict>(object), expected, lenders);
  }
  if (expected.kind == Value::Kind::Sequence &&
      (nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object))) {
    return sequence_from_python(object, expected, lenders);
  }
  return tensor_from_python(object, expected.element_type, lenders);
}

nb::object to_python(Value value) {
  switch (value.kind()) {
    case Value::Kind::Tensor:
      return to_array(std::move(value.tensor()));
    case Value::Kind::Sequence: {
      nb::list items;
      DictMaker dicts;
      for (const Value& item : value.items()) {
        items.append(item.kind() == Value::Kind::Map ? dicts.make(item) : to_python(item));
      }
      return items;
    }
    case Value::Kind::Map:
      return DictMaker().make(value);
    default:
      return nb::none();
  }
}

nb::tuple to_tuple(const Shape& shape) {
  nb::list sizes;
  for (const int64_t size : shape) sizes.append(size);
  return nb::tuple(sizes);
}

Shape to_shape(nb::handle sizes) {
  Shape shape;
  for (const nb::handle size : sizes) {
    const int64_t value = PyLong_AsLongLong(size.ptr());
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    shape.push_back(value);
  }
  return shape;
}

}  // namespace ferrule::python
