// Listing a pipeline's inputs before it starts. The built-in sinks use the list so that they never
// overwrite an input, and so that the names of sources and results do not depend on timing.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "ferrule/stream.h"
#include "pipeline/sources/addresses.h"

namespace ferrule::stream {

/// One file or camera; never a folder.
struct Listed {
  /// Use this only to open the source, since it may hold secrets.
  std::string address;
  SourceKind kind;
  /// The name in the output records.
  std::string name;
  /// Whether the user chose the name, or that of its folder.
  bool is_named = false;
  bool is_from_folder = false;

  /// For messages: the name and, if the user chose it, the safe part of the address.
  std::string description() const;
};

/// The files or camera that one source argument expands to.
struct Listing {
  std::vector<Listed> sources;
  /// The names of the videos, subfolders and hidden pictures that are skipped in a folder.
  std::vector<std::string> passed_over;
};

/// A folder's pictures come in natural sort order. Throws if a folder cannot be read or has no
/// pictures.
Listing list_source(const GivenSource& given);

/// A set of input files, which are recognised through any path or link. Thread-safe.
class FilesRead {
 public:
  /// Does nothing unless there is such a file.
  void add(const std::string& path);
  /// Throws if `output` is one of the files.
  void refuse(const std::string& output) const;

 private:
  mutable std::mutex mutex_;
  std::set<os::FileId> identities_;
};

/// The names and files of all of a pipeline's built-in sources. Thread-safe.
class Roster {
 public:
  /// Gives each source a unique name, by appending "#2", "#3" and so on to one that is taken.
  /// Throws if the user has given one name twice.
  void enter(std::span<Listed* const> sources);
  std::shared_ptr<const FilesRead> files() const { return files_; }

 private:
  std::shared_ptr<FilesRead> files_ = std::make_shared<FilesRead>();
  std::mutex mutex_;
  /// Each with the last number that was put after it.
  std::map<std::string, int> names_;
};

/// For a built-in stage that a user's stage wraps, since the pipeline cannot see such a stage
/// before it starts.
Roster& roster_of(Ports& ports);

class ListingSource : public Stage {
 public:
  std::vector<std::string> inputs() const override { return {}; }
  /// Returns the stage's sources, for the caller to enter in the roster.
  virtual std::vector<Listed*> list() = 0;
};

class PlanningSink : public Stage {
 public:
  std::vector<std::string> outputs() const override { return {}; }
  /// `own` are the sources that feed this sink, in the order of their stages; `read` are the files
  /// that the whole pipeline reads. Throws if the results could not be written. Writes nothing.
  virtual void plan(std::span<const Listed> own, std::shared_ptr<const FilesRead> read) = 0;
};

}  // namespace ferrule::stream
