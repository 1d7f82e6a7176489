// Protocol buffers encoded by hand with the field numbers of onnx.proto, so that tests depend on
// neither the writer nor its table of fields.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/reader.h"
#include "support/test_graph.h"

namespace ferrule::testing::proto {

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes.push_back(static_cast<char>(value | 0x80));
  return bytes + static_cast<char>(value);
}

inline std::string number(uint64_t field, int64_t value) {
  return varint(field << 3) + varint(value);
}

inline std::string sized(uint64_t field, std::string_view content) {
  return varint(field << 3 | 2) + varint(content.size()) + std::string(content);
}

template <class T>
std::string raw(const std::vector<T>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)};
}

/// A TensorProto named "w"; `data` are its other fields.
inline std::string tensor(DataType type, const Shape& shape, const std::string& data) {
  std::string dims;
  for (const int64_t size : shape) dims += number(1, size);
  return dims + number(2, static_cast<int64_t>(type)) + data + sized(8, "w");
}

inline std::string entry(std::string_view key, std::string_view value) {
  return sized(1, key) + sized(2, value);
}

/// A graph's node field; `rest` are the node's other fields.
inline std::string node(std::string_view op_type, std::string_view input, std::string_view output,
                        const std::string& rest = "") {
  return sized(1, sized(1, input) + sized(2, output) + sized(4, op_type) + rest);
}

inline std::string opset(std::string_view domain, int version) {
  return sized(1, domain) + number(2, version);
}

inline std::string model(const std::string& graph, const std::string& rest = "") {
  return number(1, 8) + sized(7, graph) + sized(8, opset("", 17)) + rest;
}

inline ir::Model parse(const std::string& bytes) { return onnx::read_model(Bytes::from(bytes)); }

inline std::string parse_error(const std::string& bytes) {
  return error_of([&] { parse(bytes); });
}

}  // namespace ferrule::testing::proto
