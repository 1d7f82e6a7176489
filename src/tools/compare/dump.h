// A run's tensors as files.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "ferrule/inspect.h"
#include "tools/compare/runs.h"

namespace ferrule::tools {

/// A file name for a tensor. The model's author chose `name`, so it may lead anywhere as a path.
/// `taken` is in lower case, since some file systems ignore case.
std::string safe_file_stem(const std::string& name, std::set<std::string>& taken);

/// Writes the inputs and each tensor that the run shows as .npy, and then index.json. Sequences and
/// maps are left out. If the run fails, the index has what came before, and the error is thrown.
DumpSize dump(const Run& run, const Values& inputs, const std::string& folder);

/// Tensors by name: a folder that dump() wrote, or an .npz file.
class Dump {
 public:
  /// Whether the path is an .npz file, or a folder other than a Paddle.js model's.
  static bool is_at(const std::string& path);
  explicit Dump(const std::string& path);

  /// Nothing if it has no such tensor.
  Value find(const std::string& name) const;

 private:
  std::map<std::string, std::string> paths_;
  Values arrays_;
};

}  // namespace ferrule::tools
