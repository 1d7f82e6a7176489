#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/precision.h"
#include "cli/progress.h"
#include "engine/access.h"
#include "engine/open.h"
#include "engine/text.h"

namespace ferrule::cli {

void build_command(const Arguments& arguments) {
  const Engine engine = [&] {
    engine::Source source(arguments.model);
    refuse_to_overwrite(arguments.output, arguments, source.engine_file() != nullptr);
    Progress progress;
    const BuildOptions options = options_with_samples(source, arguments, progress.callbacks());
    return engine::build_from(std::move(source), options);
  }();
  engine.save(arguments.output);

  const Report report = engine.report();
  const quantization::Decisions& decisions = EngineAccess::core(engine).decisions();
  const bool is_int8 = find_precision(report.precision) == Precision::Int8;
  if (arguments.json) {
    Json json = json_of(report);
    if (is_int8) json["int8_layers"] = quantization_json(decisions);
    print_json(json);
  } else {
    fmt::print("{}{}{}", to_string(report), is_int8 ? quantization_lines(decisions) : "",
               engine::report_line("saved", arguments.output));
  }
}

}  // namespace ferrule::cli
