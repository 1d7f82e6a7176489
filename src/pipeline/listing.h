// What the built-in sources tell the built-in sinks before a pipeline starts, so that no file that
// is read is written over, and so that the names of sources and results do not depend on timing.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ferrule/stream.h"
#include "pipeline/addresses.h"

namespace ferrule::stream {

/// One file or camera; never a folder.
struct Listed {
  /// Only for opening it. It may hold secrets.
  std::string address;
  SourceKind kind;
  /// For records.
  std::string name;
  /// Whether the user chose the name, or that of its folder.
  bool is_named = false;
  bool is_from_folder = false;

  /// For messages: the name, and what the user gave it to.
  std::string description() const;
};

/// What one source, as the user gives it, stands for.
struct Listing {
  std::vector<Listed> sources;
  /// The names of a folder's videos, subfolders and hidden pictures.
  std::vector<std::string> passed_over;
};

/// A folder's pictures come in order of their names, with numbers by value. Throws if a folder
/// cannot be read or has none.
Listing list_source(const GivenSource& given);

/// Files, by whichever path or link they are reached. Any thread may use it.
class FilesRead {
 public:
  /// Does nothing unless there is such a file.
  void add(const std::string& path);
  /// Throws if it is one of them.
  void refuse(const std::string& output) const;

 private:
  mutable std::mutex mutex_;
  std::set<std::pair<uint64_t, uint64_t>> identities_;
};

/// All that a pipeline's built-in sources read. Any thread may use it.
class Roster {
 public:
  /// Gives each a name of its own: one that is taken gets "#2", "#3" and so on after it. Throws if
  /// the user has given one name twice.
  void enter(std::span<Listed* const> sources);
  std::shared_ptr<const FilesRead> files() const { return files_; }

 private:
  std::shared_ptr<FilesRead> files_ = std::make_shared<FilesRead>();
  std::mutex mutex_;
  /// Each with the last number that was put after it.
  std::map<std::string, int> names_;
};

/// For a built-in stage inside a user's, which the pipeline cannot see before it starts.
Roster& roster_of(Ports& ports);

class ListingSource : public Stage {
 public:
  std::vector<std::string> inputs() const override { return {}; }
  /// Its own entries, for the caller to enter in the roster.
  virtual std::vector<Listed*> list() = 0;
};

class PlanningSink : public Stage {
 public:
  std::vector<std::string> outputs() const override { return {}; }
  /// `own` are the sources that lead to it, in the order of their stages; `read` are those of the
  /// whole pipeline. Throws if it cannot write its results, and touches nothing.
  virtual void plan(std::span<const Listed> own, std::shared_ptr<const FilesRead> read) = 0;
};

}  // namespace ferrule::stream
