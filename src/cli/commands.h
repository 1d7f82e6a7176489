// The commands. Each prints its results on standard output, and throws if it fails.
#pragma once

#include "cli/arguments.h"

namespace ferrule::cli {

void inspect_command(const Arguments& arguments);
void build_command(const Arguments& arguments);
void run_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void convert_command(const Arguments& arguments);
void simplify_command(const Arguments& arguments);
void extract_command(const Arguments& arguments);
void pad_command(const Arguments& arguments);
void dump_command(const Arguments& arguments);
void compare_command(const Arguments& arguments);
void detect_command(const Arguments& arguments);
/// `model` is the pipeline file.
void stream_command(const Arguments& arguments);

}  // namespace ferrule::cli
