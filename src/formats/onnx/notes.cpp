#include "formats/onnx/notes.h"

#include "formats/onnx/schema.h"
#include "formats/onnx/wire.h"

namespace ferrule::onnx {

Notes notes_of(const ir::Model& model) {
  Notes notes;
  try {
    for (Fields fields(model.extra); fields.next();) {
      if (fields.number() == model_field::kDomain) notes.domain = fields.text();
      if (fields.number() == model_field::kVersion) notes.version = fields.integer();
      if (fields.number() == model_field::kDescription) notes.description = fields.text();
    }
    for (Fields fields(model.graph->extra); fields.next();) {
      if (fields.number() == graph_field::kDescription) notes.graph_description = fields.text();
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // A note of the wrong type is no reason to refuse a model.
  }
  return notes;
}

}  // namespace ferrule::onnx
