// Descriptions of types and shapes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ferrule/value_info.h"
#include "ortapi/abi.h"

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType element_type = ONNXTensorElementDataType::Undefined;
  bool has_shape = false;
  /// -1 where free.
  std::vector<int64_t> sizes;
  /// As many as there are sizes.
  std::vector<std::string> names;
};

struct OrtSequenceTypeInfo {
  ferrule::ValueType item;
};

struct OrtMapTypeInfo {
  ONNXTensorElementDataType key_type;
  ferrule::ValueType item;
};

struct OrtOptionalTypeInfo {
  ferrule::ValueType content;
};

struct OrtTypeInfo {
  explicit OrtTypeInfo(const ferrule::ValueType& type, std::string meaning = "");

  ONNXType kind = ONNXType::Unknown;
  std::string denotation;
  // The one that `kind` calls for is set.
  std::optional<OrtTensorTypeAndShapeInfo> tensor;
  std::optional<OrtSequenceTypeInfo> sequence;
  std::optional<OrtMapTypeInfo> map;
  std::optional<OrtOptionalTypeInfo> optional;
};

namespace ferrule::ortapi {

ONNXType onnx_type_of(Value::Kind kind);

/// Undefined for a type that the C API has no number for.
ONNXTensorElementDataType element_number_of(DataType type);

/// Throws unless a tensor of the type has the same layout here as in the C API.
void require_exchangeable(DataType type);

/// The type of a tensor that a program makes. Throws as require_exchangeable does.
DataType exchangeable_type(ONNXTensorElementDataType number);

OrtTensorTypeAndShapeInfo describe_tensor(const Tensor& tensor);

}  // namespace ferrule::ortapi
