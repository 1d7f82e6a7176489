// What the built-in sources tell the built-in sinks before a pipeline starts, so that no file that
// is read is written over, and so that the names of results do not depend on timing.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ferrule/stream.h"
#include "stream/addresses.h"

namespace ferrule::stream {

/// One file or camera; never a folder.
struct Listed {
  std::string address;
  SourceKind kind;
  bool is_from_folder = false;
};

/// Files, by whichever path or link they are reached.
class FilesRead {
 public:
  /// Does nothing unless there is such a file.
  void add(const std::string& path);
  /// Throws if it is one of them.
  void refuse(const std::string& output) const;

 private:
  std::set<std::pair<uint64_t, uint64_t>> identities_;
};

class ListingSource : public Stage {
 public:
  std::vector<std::string> inputs() const override { return {}; }
  virtual std::vector<Listed> list() = 0;
};

class PlanningSink : public Stage {
 public:
  std::vector<std::string> outputs() const override { return {}; }
  /// `own` are the sources that lead to it, in the order of their stages; `read` are those of the
  /// whole pipeline. Throws if it cannot write its results, and touches nothing.
  virtual void plan(std::span<const Listed> own, std::shared_ptr<const FilesRead> read) = 0;
};

}  // namespace ferrule::stream
