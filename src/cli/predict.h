// `ferrule run` on a table: a line of predictions for each of its rows.
#pragma once

#include "cli/inputs.h"

namespace ferrule::cli {

/// Writes the model's predictions for a table's rows. `inputs` are the same for every row.
void predict_table(const Engine& engine, const InputFile& table, Values inputs,
                   const Arguments& arguments);

}  // namespace ferrule::cli
