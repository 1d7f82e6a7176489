// Activation quantization that ONNX's operators cannot express: per-row, and preserving NaN.
//
// ferrule::RoundRows(x) quantizes each row, along the last axis, to uint8 on that row's own range,
// and dequantizes it again. So no row depends on another. A row that holds a NaN or an infinity
// becomes NaN.
#pragma once

#include "ops/builder.h"

namespace ferrule::ops {

/// An integer attribute of QuantizeLinear. With 1, the CPU's back end gives NaN for every result
/// that depends on a NaN or an infinity, which ONNX would quantize to an ordinary value.
constexpr const char* kKeepsNaN = "keeps_nan";

/// All are float32. A row stands for (values - zero_point) * scale.
struct QuantizedRows {
  /// Whole numbers from 0 to 255, made by a DequantizeLinear so that runtimes see the bytes.
  Variable* values;
  Variable* scale;
  Variable* zero_point;
};

/// The first half of RoundRows, in operators of this opset, which is at least 13.
QuantizedRows quantize_rows(Builder& add, Variable* x, int opset);

}  // namespace ferrule::ops
