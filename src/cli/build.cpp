#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "engine/access.h"
#include "engine/text.h"

namespace ferrule::cli {

void build_command(const Arguments& arguments) {
  const Engine engine = [&] {
    engine::Source source(arguments.model);
    refuse_to_overwrite(arguments.output, arguments, source.engine_file() != nullptr);
    Progress progress;
    BuildOptions options = arguments.build;
    options.threads = arguments.threads;
    options.callbacks = progress.callbacks();
    return EngineAccess::build(std::move(source), options);
  }();
  engine.save(arguments.output);

  const Report report = engine.report();
  if (arguments.json) {
    print_json(json_of(report));
  } else {
    fmt::print("{}{}", to_string(report), engine::report_line("saved", arguments.output));
  }
}

}  // namespace ferrule::cli
