// `ferrule run` on a table: a line of predictions for each of its rows.
#pragma once

#include "cli/inputs.h"

namespace ferrule::cli {

/// Writes the model's predictions for a table's rows. `arguments` has any other inputs.
void predict_table(const Engine& engine, const InputFile& table, const Arguments& arguments);

}  // namespace ferrule::cli
