// The requests that concern pictures.
#pragma once

#include <optional>

#include "core/values.h"
#include "ferrule/vision.h"

namespace ferrule::web {

class Pictures {
 public:
  /// The answer's tensor is valid until the next call.
  Json preprocess(const Engine& engine, const Json& request);
  Json decode_boxes(const Engine& engine, const Json& request);

 private:
  /// A video's frames all come with the same options, so the last preprocessor and decoder are
  /// kept.
  Json preprocessing_;
  std::optional<Preprocessor> preprocessor_;
  Json decoding_;
  std::optional<BoxDecoder> decoder_;
  Tensor result_;
};

}  // namespace ferrule::web
