// The names of the data files that saves make beside a model, and finding those that are left over.
#pragma once

#include <string>

namespace ferrule::onnx {

/// "`model_path`.data".
std::string usual_data_path(const std::string& model_path);
/// "`model_path`.ID.data", with a new random ID.
std::string unique_data_path(const std::string& model_path);
/// Whether there is a file with such a name.
bool has_unique_data_files(const std::string& model_path);

/// Whether an ONNX model in the file's folder, such as a renamed copy, may keep its weights there.
bool is_named_by_a_model(const std::string& data_path);

/// Removes the model's data files with an ID that no model names, and the temporary files of saves
/// that were killed. The caller must hold the folder's lock.
void remove_unused_data_files(const std::string& model_path);

}  // namespace ferrule::onnx
