#include "engine/access.h"
#include "engine/build/samples.h"
#include "engine/open.h"
#include "formats/onnx/writer.h"
#include "fuzz/targets.h"
#include "graph/constant.h"

namespace ferrule::fuzz {

void try_to_run(engine::Source source, const Values& given) {
  const Engine engine = engine::build_from(
      std::move(source), {.threads = 1, .callbacks = {.notice = [](const std::string&) {}}});
  to_string(engine.report());
  const Shapes shapes = engine::choose_shapes(EngineAccess::core(engine).signature(), {}, {});
  Values inputs = given;
  for (const ValueInfo& input : engine.inputs()) {
    inputs[input.name] = engine::random_value(input, shapes.at(input.name));
  }
  int steps = 0;
  engine.run(inputs, {.cancel = [&] { return ++steps > 500; }});
}

void try_onnx(std::string_view input) {
  engine::Source source(Bytes{bytes_of(input)});
  // Defaults are fed, which is how the file chooses what kernels meet only in a run.
  Values defaults;
  if (const ir::Model* model = source.onnx_model()) {
    onnx::serialize_model(*model);
    for (const ir::Variable* variable : model->graph->inputs) {
      if (variable->initializer) defaults[variable->name()] = variable->initializer->tensor();
    }
  }
  try_to_run(std::move(source), defaults);
}

void try_paddlejs(std::string_view input) {
  const std::string_view json = input.substr(0, input.find('\0'));
  const auto find_file = [&](const std::string& name) -> std::optional<Bytes> {
    // Without an end to the chunks, a reader that counts them would read thousands.
    if (json.size() == input.size() || name.find_first_of("3456789") != std::string::npos) {
      return std::nullopt;
    }
    return Bytes{bytes_of(input.substr(json.size() + 1))};
  };
  try_to_run(engine::Source(Bytes{bytes_of(json)}, {.find_file = find_file}));
}

}  // namespace ferrule::fuzz
