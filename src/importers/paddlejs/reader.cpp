#include "importers/paddlejs/reader.h"

#include "importers/paddlejs/network.h"
#include "importers/paddlejs/operators.h"
#include "importers/paddlejs/weights.h"

namespace ferrule::paddlejs {
namespace {

/// The IR version that goes with kOpset.
constexpr int64_t kIrVersion = 8;

/// Says what other kind of JSON this is, in words that can follow "it is".
const char* identify_json(const Json& json) {
  const auto has = [&](const char* key) { return !json[key].is_null(); };
  if (has("modelTopology") || has("weightsManifest")) {
    return "a TensorFlow.js model; convert it with tf2onnx";
  }
  if (has("irVersion") || has("ir_version")) {
    return "an ONNX model as JSON; save it in the binary format";
  }
  if (has("base_code") && has("program")) {
    return "a program of PaddlePaddle itself; convert it with paddle2onnx";
  }
  if (has("architectures") || has("model_type")) {
    return "a Hugging Face config.json, which holds only settings; use the model's .onnx file";
  }
  return "JSON, but without the \"ops\" list and the \"vars\" of a Paddle.js model";
}

void check_operators(const Json& json) {
  for (const Json& operation : json["ops"].items) {
    const std::string& type = operation["type"].text;
    if (!type.empty() && type != "feed" && type != "fetch") check_supported(type);
  }
  for (const Json& operation : json["postOps"].items) {
    if (operation["type"].text == "multiclass_nms") continue;
    fail(ErrorKind::Unsupported, "the Paddle.js operator \"{}\" in \"postOps\" is not supported",
         operation["type"].text);
  }
}

/// Whether the shapes look like those of the first generation's converter, which drops the batch.
bool seems_to_drop_batch(const Description& model) {
  // Only the second generation's converter writes these keys.
  for (const char* key : {"dataLayout", "feedShape", "multiOutputs"}) {
    if (!model.json[key].is_off()) return false;
  }
  for (const std::string& name : model.feeds) {
    const Declaration* input = model.find(name);
    if (input != nullptr && input->shape.size() == 3 && input->shape[0] > 1) return true;
  }
  for (const Operation& operation : model.operations) {
    const Declaration* result = model.find(operation.results[0]);
    if (result == nullptr || result->shape.size() != 3) continue;
    const std::string& type = operation.type;
    if (type.find("2d") != std::string::npos || type.find("_interp") != std::string::npos) {
      return true;
    }
    if (type.starts_with("batch") && result->shape[0] > 1) return true;
  }
  return false;
}

/// A file does not say whether its shapes include the batch axis. So the likelier reading is tried
/// first, and the other if the declared shapes do not fit.
ir::Model translate_model(const Description& description) {
  ir::Model model{.ir_version = kIrVersion, .opsets = {{"", kOpset}}, .producer_name = "Ferrule"};
  bool drops_batch = seems_to_drop_batch(description);
  try {
    model.graph = make_graph(description, drops_batch);
  } catch (const Error& first) {
    const Declaration* input =
        description.feeds.empty() ? nullptr : description.find(description.feeds[0]);
    if (first.kind() == ErrorKind::Unsupported || (input && input->shape.size() >= 4)) throw;
    drops_batch = !drops_batch;
    try {
      model.graph = make_graph(description, drops_batch);
    } catch (const Error& second) {
      if (second.kind() == ErrorKind::Unsupported) throw;
      throw first;
    }
  }
  const auto text = [](bool flag) { return flag ? "true" : "false"; };
  model.metadata = {{"paddlejs.batchDropped", text(drops_batch)},
                    {"paddlejs.multiOutputs", text(!description.json["multiOutputs"].is_off())}};
  if (!description.json["postOps"].is_off())
    model.metadata.emplace_back("paddlejs.postOps", "true");
  return model;
}

}  // namespace

bool is_json(std::span<const std::byte> bytes) {
  std::string_view text = as_text(bytes);
  // A safetensors file begins with a length, whose low byte can be anything.
  if (text.substr(0, 8).find('\0') != std::string_view::npos) return false;
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  const size_t start = text.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && text[start] == '{';
}

ir::Model read_model(std::span<const std::byte> bytes, const onnx::ReadOptions& options) {
  try {
    const Json json = parse_json(as_text(bytes));
    if (json["ops"].kind != Json::Kind::List || json["vars"].is_null()) {
      fail("not a model that Ferrule reads: it is {}", identify_json(json));
    }
    check_operators(json);
    Description description(json);
    load_weights(description,
                 onnx::ExternalFiles(options.path, options.find_file, options.open_file));
    return translate_model(description);
  } catch (const Error& error) {
    // Whatever is wrong here is wrong with the model, not with an argument.
    const bool is_argument = error.kind() == ErrorKind::InvalidArgument;
    fail(is_argument ? ErrorKind::InvalidModel : error.kind(), "{}: {}", options.name,
         error.what());
  }
}

}  // namespace ferrule::paddlejs
