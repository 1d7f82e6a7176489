// A run's tensors as files.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ferrule/inspect.h"
#include "tools/compare/runs.h"

namespace ferrule::tools {

/// A safe and unique file name for a tensor. `name` comes from the model, so it cannot be trusted
/// as a path. `taken` holds the names in use, in lower case because some file systems ignore case.
std::string safe_file_stem(const std::string& name, std::set<std::string>& taken);

/// Writes the inputs and each tensor that the run reports as .npy, and then index.json. Sequences
/// and maps are left out. If the run fails, the index lists the tensors so far, and the error is
/// rethrown.
DumpSize dump(const Run& run, const Values& inputs, const std::string& folder);

/// Tensors by name: a folder that dump() wrote, or an .npz file.
class Dump {
 public:
  /// Whether the path is an .npz file, or a folder other than a Paddle.js model's.
  static bool is_at(const std::string& path);
  explicit Dump(const std::string& path);

  /// Returns an empty Value if there is no such tensor.
  Value find(const std::string& name) const;

 private:
  std::map<std::string, std::string> paths_;
  Values arrays_;
};

}  // namespace ferrule::tools
