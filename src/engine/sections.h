// The outer layer of an engine file: a header, a table and checksummed sections. The layout is
// specified in docs/engine-file.md, and every later release must read it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/thread_pool.h"

namespace ferrule::engine {

enum class SectionKind : uint64_t {
  None = 0,
  Options = 1,
  Model = 2,
  ModelTensor = 3,
  Decisions = 4,
  // From here on is the cache. All but its key may change with any release.
  CacheKey = 256,
  CacheSummary = 257,
  CacheGraph = 258,
  CacheTensor = 259,
};

constexpr bool is_cache(SectionKind kind) { return kind >= SectionKind::CacheKey; }

struct Section {
  SectionKind kind;
  Bytes bytes;
  /// One for each chunk of the bytes.
  std::vector<uint64_t> checksums;
};

/// Whether the bytes are an engine file, perhaps a damaged one.
bool is_engine_file(std::span<const std::byte> bytes);

/// The sections of a file. Immutable.
class SectionReader {
 public:
  /// Checks the header and the table, and touches nothing else. `name` is for messages.
  SectionReader(Bytes file, std::string name);

  const std::string& name() const { return name_; }
  const std::vector<Section>& sections() const { return sections_; }
  /// The number of the first section of a kind.
  std::optional<size_t> find(SectionKind kind) const;

  /// Reads these sections into memory and returns one that does not match its checksums, if any.
  /// Of several, it prefers one outside the cache.
  std::optional<size_t> find_damaged(std::span<const size_t> numbers, Team& team) const;

  /// Throws the InvalidModel error for a damaged file.
  [[noreturn]] void damaged(std::string_view cause) const;

 private:
  void read_table(std::span<const std::byte> table, uint64_t count);

  Bytes file_;
  std::string name_;
  std::vector<Section> sections_;
};

/// Gathers sections, without copying them, and then streams the file.
class SectionWriter {
 public:
  /// Returns the section's number.
  size_t add(SectionKind kind, Bytes bytes, Team& team);
  /// The same, unless an earlier call had the same content: then that section serves for both.
  size_t add_shared(SectionKind kind, Bytes bytes, Team& team);

  uint64_t file_size() const;
  void write(ByteSink sink) const;

 private:
  uint64_t table_size() const;

  std::vector<Section> sections_;
  std::map<std::vector<uint64_t>, size_t> shared_by_checksums_;
};

}  // namespace ferrule::engine
