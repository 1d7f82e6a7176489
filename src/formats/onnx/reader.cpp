#include "formats/onnx/reader.h"

#include "base/read_only_file.h"
#include "formats/identify.h"
#include "formats/onnx/graph_reader.h"
#include "formats/onnx/schema.h"
#include "formats/onnx/types.h"

namespace ferrule::onnx {
namespace {

/// The outermost message, with its graph and functions still encoded.
struct Outline {
  ir::Model model;
  std::optional<std::string_view> graph;
  std::vector<std::string_view> functions;

  void take(const Fields& fields) {
    switch (fields.number()) {
      case model_field::kIrVersion:
        model.ir_version = fields.integer();
        break;
      case model_field::kProducerName:
        model.producer_name = text_or_keep(fields, model.extra);
        break;
      case model_field::kProducerVersion:
        model.producer_version = text_or_keep(fields, model.extra);
        break;
      case model_field::kGraph:
        if (graph) fail(ErrorKind::InvalidModel, "the data is damaged (there are two graphs)");
        graph = fields.text();
        break;
      case model_field::kOpset:
        model.opsets.push_back(read_opset(fields.text()));
        model.written_opsets += fields.whole();
        break;
      case model_field::kMetadata:
        model.metadata.push_back(read_entry(fields.text()));
        break;
      case model_field::kFunction:
        functions.push_back(fields.text());
        break;
      default:
        model.extra += fields.whole();
    }
  }
};

void refuse_foreign(std::span<const std::byte> bytes, const std::string& name) {
  if (const std::optional<std::string> kind = identify_foreign(bytes)) {
    fail(ErrorKind::InvalidModel, "{} is not an ONNX model: it is {}", name, *kind);
  }
}

Outline read_outline(std::span<const std::byte> bytes, const std::string& name) {
  if (bytes.empty()) fail(ErrorKind::InvalidModel, "{} is empty", name);
  Outline outline;
  Fields fields(as_text(bytes));
  std::string damage;
  try {
    while (fields.next()) outline.take(fields);
    if (outline.graph) return outline;
  } catch (const Error& error) {
    damage = error.what();
  }
  refuse_foreign(bytes, name);
  // Every exporter writes the IR version first.
  constexpr int64_t kPlausibleVersions = 100;
  if (outline.model.ir_version <= 0 || outline.model.ir_version > kPlausibleVersions) {
    fail(ErrorKind::InvalidModel,
         "{} is not an ONNX model, nor any kind of file that Ferrule knows", name);
  }
  if (fields.missing() > 0) {
    fail(ErrorKind::InvalidModel,
         "{} is cut off: it ends after {} bytes, with at least {} more to come. Download or export "
         "it again",
         name, bytes.size(), fields.missing());
  }
  if (damage.empty()) {
    fail(ErrorKind::InvalidModel, "{} has no graph: it is cut off, or is not an ONNX model", name);
  }
  fail(ErrorKind::InvalidModel, "{}: {}. Download or export it again", name, damage);
}

}  // namespace

ir::Model read_model(const Bytes& bytes, const ReadOptions& options) {
  const Bytes kept = bytes.owner ? bytes : Bytes::copy_of(bytes.span);
  Outline outline = read_outline(kept.span, options.name);
  ir::Model& model = outline.model;
  try {
    GraphReader reader(model, kept.owner, options);
    model.graph = reader.graph(outline.graph.value_or(""));
    model.graph->bind_captures();
    for (const std::string_view function : outline.functions) {
      model.functions.emplace_back(reader.function(function)).body->bind_captures();
    }
  } catch (const Error& error) {
    if (model.ir_version == 0) refuse_foreign(kept.span, options.name);
    rethrow_with_context(error, options.name);
  }
  return std::move(model);
}

ir::Model load_model(const std::string& path) {
  return read_model(read_file(path), {.name = path, .path = path});
}

}  // namespace ferrule::onnx
