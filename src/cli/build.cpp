#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "cli/vision/photos.h"

namespace ferrule::cli {

void build_command(const Arguments& arguments) {
  const Engine engine =
      build_to_file(arguments.model, arguments.output, build_options(arguments, Progress()),
                    sample_files(arguments));
  const Report report = engine.report();
  const bool is_int8 = report.precision == "int8";
  if (arguments.json) {
    Json json = json_of(report);
    if (is_int8) json["int8_layers"] = json_of(int8_layers(engine));
    print_json(json);
  } else {
    print_to_stdout("{}{}", to_string(report), is_int8 ? to_string(int8_layers(engine)) : "");
    print_line("saved", arguments.output);
  }
}

}  // namespace ferrule::cli
