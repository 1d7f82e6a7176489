#include "ortapi/type_info.h"

#include "base/data_type.h"
#include "ortapi/table.h"

OrtTypeInfo::OrtTypeInfo(const ferrule::ValueType& type, std::string meaning)
    : kind(type.optional ? ONNXType::Optional : ferrule::ortapi::onnx_type_of(type.kind)),
      denotation(std::move(meaning)) {
  const ONNXTensorElementDataType element = ferrule::ortapi::element_number_of(type.element_type);
  const ferrule::ValueType item = type.item ? *type.item : ferrule::ValueType();
  if (kind == ONNXType::Optional) {
    optional = {type};
    optional->content.optional = false;
  } else if (kind == ONNXType::Sequence) {
    sequence = {item};
  } else if (kind == ONNXType::Map) {
    map = {element, item};
  } else if (kind == ONNXType::Tensor) {
    tensor = {element, type.shape.has_value()};
    for (const ferrule::Axis& axis : type.shape.value_or(std::vector<ferrule::Axis>())) {
      tensor->sizes.push_back(axis.size.value_or(-1));
      tensor->names.push_back(axis.size ? "" : axis.name);
    }
  }
}

namespace ferrule::ortapi {
namespace {

template <class T>
const T* address_or_null(const std::optional<T>& part) {
  return part ? &*part : nullptr;
}

/// -1 if a size is free.
int64_t described_count(const std::vector<int64_t>& sizes) {
  if (std::any_of(sizes.begin(), sizes.end(), [](int64_t size) { return size < 0; })) return -1;
  int64_t count = 1;
  for (const int64_t size : sizes) {
    require(!__builtin_mul_overflow(count, size, &count), "the shape {} has too many elements",
            Shape(sizes));
  }
  return count;
}

void fill_shape_info_slots(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;
  api.CreateTensorTypeAndShapeInfo = [](Info*& out) { out = new Info; };
  api.ReleaseTensorTypeAndShapeInfo.deletes();
  api.SetTensorElementType = [](Info& info, ONNXTensorElementDataType type) {
    info.element_type = type;
  };
  api.SetDimensions = [](Info& info, const int64_t* sizes, size_t rank) {
    const auto given = array_of(sizes, rank, "sizes");
    info.sizes.assign(given.begin(), given.end());
    info.names.resize(rank);
    info.has_shape = true;
  };
  api.SetSymbolicDimensions = [](Info& info, const char** names, size_t count) {
    const auto given = full_array_of(names, count, "names");
    info.names.assign(given.begin(), given.end());
    info.sizes.resize(std::max(count, info.sizes.size()), -1);
    info.names.resize(info.sizes.size());
    info.has_shape = true;
  };

  api.GetTensorElementType = [](const Info& info, ONNXTensorElementDataType& out) {
    out = info.element_type;
  };
  api.TensorTypeAndShape_HasShape = [](const Info& info) { return info.has_shape; };
  api.GetDimensionsCount = [](const Info& info, size_t& out) { out = info.sizes.size(); };
  api.GetDimensions = [](const Info& info, int64_t* sizes, size_t room) {
    const auto out = array_of(sizes, std::min(room, info.sizes.size()), "sizes");
    std::copy_n(info.sizes.begin(), out.size(), out.begin());
  };
  api.GetSymbolicDimensions = [](const Info& info, const char** names, size_t room) {
    const auto out = array_of(names, std::min(room, info.names.size()), "names");
    for (size_t i = 0; i < out.size(); ++i) out[i] = info.names[i].c_str();
  };
  api.GetTensorShapeElementCount = [](const Info& info, size_t& out) {
    out = described_count(info.sizes);
  };
}

}  // namespace

ONNXType onnx_type_of(Value::Kind kind) {
  switch (kind) {
    case Value::Kind::Tensor:
      return ONNXType::Tensor;
    case Value::Kind::Sequence:
      return ONNXType::Sequence;
    case Value::Kind::Map:
      return ONNXType::Map;
    default:
      return ONNXType::Unknown;
  }
}

ONNXTensorElementDataType element_number_of(DataType type) {
  if (type == DataType::UInt2) return ONNXTensorElementDataType::UInt2;
  if (type == DataType::Int2) return ONNXTensorElementDataType::Int2;
  if (type == DataType::Float8E8M0) return ONNXTensorElementDataType::Float8E8M0;
  if (type > DataType::Float4E2M1) return ONNXTensorElementDataType::Undefined;
  return static_cast<ONNXTensorElementDataType>(type);
}

void require_exchangeable(DataType type) {
  // The C API packs 4-bit and 2-bit elements, while Ferrule gives each a byte.
  if (type > DataType::Float8E5M2FNUZ && type != DataType::Float8E8M0) {
    fail(ErrorKind::Unsupported,
         "Ferrule passes no tensor of {} through the C API. Cast it inside the model", type);
  }
}

DataType exchangeable_type(ONNXTensorElementDataType number) {
  if (number <= ONNXTensorElementDataType::Undefined ||
      number > ONNXTensorElementDataType::Float8E8M0) {
    fail(ErrorKind::Unsupported, "there is no element type numbered {}", static_cast<int>(number));
  }
  auto type = static_cast<DataType>(number);
  if (number == ONNXTensorElementDataType::UInt2) type = DataType::UInt2;
  if (number == ONNXTensorElementDataType::Int2) type = DataType::Int2;
  if (number == ONNXTensorElementDataType::Float8E8M0) type = DataType::Float8E8M0;
  require_exchangeable(type);
  return type;
}

OrtTensorTypeAndShapeInfo describe_tensor(const Tensor& tensor) {
  return {element_number_of(tensor.type()), true,
          std::vector<int64_t>(tensor.shape().begin(), tensor.shape().end()),
          std::vector<std::string>(tensor.rank())};
}

void fill_type_info_slots(OrtApi& api) {
  using Info = const OrtTypeInfo&;
  api.ReleaseTypeInfo.deletes();
  api.GetOnnxTypeFromTypeInfo = [](Info info, ONNXType& out) { out = info.kind; };
  api.GetDenotationFromTypeInfo = [](Info info, const char*& text, size_t& length) {
    text = info.denotation.c_str();
    length = info.denotation.size();
  };
  api.CastTypeInfoToTensorInfo = [](Info info, const OrtTensorTypeAndShapeInfo*& out) {
    out = address_or_null(info.tensor);
  };
  api.CastTypeInfoToSequenceTypeInfo = [](Info info, const OrtSequenceTypeInfo*& out) {
    out = address_or_null(info.sequence);
  };
  api.CastTypeInfoToMapTypeInfo = [](Info info, const OrtMapTypeInfo*& out) {
    out = address_or_null(info.map);
  };
  api.CastTypeInfoToOptionalTypeInfo = [](Info info, const OrtOptionalTypeInfo*& out) {
    out = address_or_null(info.optional);
  };
  // These two are only ever parts of an OrtTypeInfo, which frees them.
  api.ReleaseSequenceTypeInfo.accept();
  api.ReleaseMapTypeInfo.accept();

  api.GetSequenceElementType = [](const OrtSequenceTypeInfo& info, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(info.item);
  };
  api.GetMapKeyType = [](const OrtMapTypeInfo& info, ONNXTensorElementDataType& out) {
    out = info.key_type;
  };
  api.GetMapValueType = [](const OrtMapTypeInfo& info, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(info.item);
  };
  api.GetOptionalContainedTypeInfo = [](const OrtOptionalTypeInfo& info, OrtTypeInfo*& out) {
    out = new OrtTypeInfo(info.content);
  };
  fill_shape_info_slots(api);
}

}  // namespace ferrule::ortapi
