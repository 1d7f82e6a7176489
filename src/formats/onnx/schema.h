// The field numbers of ONNX's messages, as far as Ferrule interprets them.
#pragma once

#include <cstdint>

namespace ferrule::onnx {

namespace model_field {
constexpr uint32_t kIrVersion = 1, kProducerName = 2, kProducerVersion = 3, kDomain = 4,
                   kVersion = 5, kDescription = 6, kGraph = 7, kOpset = 8, kMetadata = 14,
                   kFunction = 25;
}

namespace opset_field {
constexpr uint32_t kDomain = 1, kVersion = 2;
}

namespace entry_field {
constexpr uint32_t kKey = 1, kValue = 2;
}

namespace function_field {
constexpr uint32_t kName = 1, kInput = 4, kOutput = 5, kNode = 7, kOpset = 9, kDomain = 10,
                   kDefault = 11, kValueInfo = 12, kOverload = 13;
}

namespace graph_field {
constexpr uint32_t kNode = 1, kName = 2, kInitializer = 5, kDescription = 10, kInput = 11,
                   kOutput = 12, kValueInfo = 13, kSparseInitializer = 15;
}

namespace node_field {
constexpr uint32_t kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7,
                   kOverload = 8;
/// Ferrule's own: see WriteOptions::node_opsets.
constexpr uint32_t kOpset = 2000;
}  // namespace node_field

namespace attribute_field {
constexpr uint32_t kName = 1, kFloat = 2, kInt = 3, kString = 4, kTensor = 5, kGraph = 6,
                   kFloats = 7, kInts = 8, kStrings = 9, kType = 14, kKind = 20, kReference = 21,
                   kSparseTensor = 22;
}

/// The values of attribute_field::kKind.
namespace attribute_kind {
constexpr int64_t kFloat = 1, kInt = 2, kString = 3, kTensor = 4, kGraph = 5, kFloats = 6,
                  kInts = 7, kStrings = 8, kSparseTensor = 11, kType = 13;
}

namespace value_info_field {
constexpr uint32_t kName = 1, kType = 2;
}

namespace type_field {
constexpr uint32_t kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9;
// Fields of the messages inside a TypeProto.
constexpr uint32_t kElementType = 1, kShape = 2, kItem = 1, kKeyType = 1, kValueType = 2;
// Inside a shape, and inside its dimensions.
constexpr uint32_t kDimension = 1, kSize = 1, kSymbol = 2;
}  // namespace type_field

namespace tensor_field {
constexpr uint32_t kDims = 1, kType = 2, kSegment = 3, kFloats = 4, kInt32s = 5, kStrings = 6,
                   kInt64s = 7, kName = 8, kRaw = 9, kDoubles = 10, kUInt64s = 11, kExternal = 13,
                   kIsExternal = 14;
}

namespace sparse_field {
constexpr uint32_t kValues = 1, kIndices = 2, kDims = 3;
}

/// Shared by SequenceProto and OptionalProto. An item's kind is its field number minus kItemKind.
namespace container_field {
constexpr uint32_t kName = 1, kItemKind = 2, kTensor = 3, kSparseTensor = 4, kSequence = 5,
                   kMap = 6, kOptional = 7;
}

namespace map_field {
constexpr uint32_t kName = 1, kKeyType = 2, kKeys = 3, kStringKeys = 4, kValues = 5;
}

}  // namespace ferrule::onnx
