// The flags that go with pictures and calibration samples.
#pragma once

#include "cli/arguments.h"
#include "ferrule/tools.h"

namespace ferrule::cli {

/// Throws if there are preprocessing options but no pictures, and prints a notice in the opposite
/// case. `first_file` is for the message, and may be empty.
void check_preprocessing(const Arguments& arguments, bool has_pictures,
                         const std::string& first_file);

/// Removes each --input that is a picture, and returns them preprocessed.
Values take_pictures(const Engine& engine, const Recipe& recipe, Arguments& arguments);

/// The samples that --calibrate names, after checking the flags that go with it.
SampleFiles sample_files(const Arguments& arguments);

}  // namespace ferrule::cli
