// The outer layer of an engine file: a header, a table and checksummed sections. The layout is
// specified in docs/engine-file.md, and every later release must read it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/read_only_file.h"
#include "base/thread_pool.h"

namespace ferrule::engine {

enum class SectionKind : uint64_t {
  None = 0,
  Options = 1,
  Model = 2,
  ModelTensor = 3,
  Decisions = 4,
  // The remaining kinds are the cache. All but CacheKey may change with any release.
  CacheKey = 256,
  CacheSummary = 257,
  CacheGraph = 258,
  CacheTensor = 259,
};

constexpr bool is_cache(SectionKind kind) { return kind >= SectionKind::CacheKey; }

struct Section {
  SectionKind kind;
  uint64_t offset;
  uint64_t size;
  /// One for each chunk of its bytes.
  std::vector<uint64_t> checksums;
};

/// Throws the File error for when the model is needed again but its file has been overwritten.
[[noreturn]] void written_over(const std::string& name);

/// Whether the bytes are an engine file, perhaps a damaged one.
bool is_engine_file(std::span<const std::byte> bytes);

/// Reads the sections of an engine file. The table is read once, and every later read is checked
/// against its checksums, so a file that has changed cannot go unnoticed. The const functions are
/// thread-safe.
class SectionReader {
 public:
  /// For each section that was asked for, its content; nothing if it does not match its checksums.
  using Contents = std::vector<std::optional<Bytes>>;

  /// Checks the header and the table, and touches nothing else. Sections are used where they lie
  /// in `content`. `name` is for messages.
  SectionReader(Bytes content, std::string name);
  /// The same for a file, from which sections are copied when they are read.
  SectionReader(std::shared_ptr<const ReadOnlyFile> file, std::string name);

  const std::string& name() const { return name_; }
  const std::vector<Section>& sections() const { return sections_; }
  /// The number of the first section of a kind.
  std::optional<size_t> find(SectionKind kind) const;
  /// The numbers of all sections of a kind.
  std::vector<size_t> find_all(SectionKind kind) const;

  /// Reads and verifies sections. Those that are copied from a file share one block of memory.
  Contents read(std::span<const size_t> numbers, Team& team) const;
  /// Reads a section, and keeps it for later reads.
  std::optional<Bytes> keep(size_t number, Team& team);
  /// The bytes that keep_all_but_cache() would copy.
  uint64_t bytes_left_to_keep() const;
  /// Keeps every section outside the cache, and closes the file. The cache cannot be read
  /// afterwards.
  void keep_all_but_cache(Team& team);

  /// Throws the InvalidModel error for a damaged file, or a File error if it has been written over.
  [[noreturn]] void damaged(std::string_view cause) const;

 private:
  void read_header(uint64_t size);
  void read_table(std::span<const std::byte> table, uint64_t count, uint64_t file_size);
  /// Reads a range without verifying any checksum.
  Bytes read_range(uint64_t offset, uint64_t size) const;
  std::vector<size_t> left_to_keep() const;

  /// At most one of these two is set.
  Bytes content_;
  std::shared_ptr<const ReadOnlyFile> file_;
  std::string name_;
  std::vector<Section> sections_;
  /// By the section's number.
  std::map<size_t, Bytes> kept_;
};

/// Gathers sections, without copying them, and then streams the file.
class SectionWriter {
 public:
  /// Returns the section's number.
  size_t add(SectionKind kind, Bytes bytes, Team& team);
  /// Like add(), but reuses the section of an earlier add_shared() call with the same content.
  size_t add_shared(SectionKind kind, Bytes bytes, Team& team);

  uint64_t file_size() const;
  void write(ByteSink sink) const;

 private:
  struct Entry {
    SectionKind kind;
    Bytes bytes;
    std::vector<uint64_t> checksums;
  };

  uint64_t table_size() const;

  std::vector<Entry> sections_;
  std::map<std::vector<uint64_t>, size_t> shared_by_checksums_;
};

}  // namespace ferrule::engine
