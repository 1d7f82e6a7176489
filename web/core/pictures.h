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
  static Json decode_boxes(const Engine& engine, const Json& request);

 private:
  /// A video's frames all come with the same options, so the last preprocessor is kept.
  Json options_;
  std::optional<Preprocessor> preprocessor_;
  Tensor result_;
};

}  // namespace ferrule::web
