// Naming the external data files that are saved beside a model, and removing leftover ones.
#pragma once

#include <string>

namespace ferrule::onnx {

/// "`model_path`.data".
std::string usual_data_path(const std::string& model_path);
/// "`model_path`.ID.data", with a new random ID.
std::string unique_data_path(const std::string& model_path);
/// Whether a file named as by unique_data_path() exists.
bool has_unique_data_files(const std::string& model_path);

/// Whether any ONNX model in the data file's folder, such as a renamed copy, may refer to that
/// file.
bool is_named_by_a_model(const std::string& data_path);

/// Removes the model's "ID.data" files that no model refers to, and the temporary files of saves
/// that were killed. The caller must hold the folder's lock.
void remove_unused_data_files(const std::string& model_path);

}  // namespace ferrule::onnx
