#include "engine/open.h"
#include "ferrule/text.h"
#include "ops/operator.h"

namespace ferrule::text {

Engine build_decoder(const std::string& path, const BuildOptions& options) {
  engine::Source source(path, {}, options.memory_map);
  if (ir::Model* model = source.onnx_model()) {
    for (ir::Node& node : model->graph->nodes()) {
      if (node.is("GroupQueryAttention", ops::kMicrosoftDomain)) {
        node.attributes.erase("sliding_window_cache");
      }
    }
  }
  return engine::build_from(std::move(source), options);
}

}  // namespace ferrule::text
