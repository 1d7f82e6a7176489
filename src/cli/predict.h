// `ferrule run` on a table: a line of predictions for each of its rows.
#pragma once

#include "cli/arguments.h"
#include "ferrule/tools.h"

namespace ferrule::cli {

/// Removes the --input that is a table, if there is one, and returns it.
std::optional<InputFile> take_table(const Engine& engine, Arguments& arguments);

/// Writes the model's predictions for a table's rows. `inputs` are the same for every row.
void predict_table(const Engine& engine, const InputFile& table, Values inputs,
                   const Arguments& arguments);

}  // namespace ferrule::cli
