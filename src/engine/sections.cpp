#include "engine/sections.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/check.h"
#include "base/shapes.h"
#include "engine/checksum.h"

namespace ferrule::engine {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

constexpr std::array<char, 8> kMagic{'\x89', 'F', 'e', 'r', 'r', 'u', 'l', 'e'};
constexpr uint64_t kFormatVersion = 1;
constexpr int64_t kSectionAlignment = 64;
/// Small enough that one large tensor keeps every thread busy.
constexpr int64_t kChunkSize = 1 << 20;

/// The magic, the version and the checksum keep their places in every version of the format.
struct FileHeader {
  std::array<char, 8> magic;
  uint64_t version;
  uint64_t file_size;
  uint64_t section_count;
  uint64_t table_size;
  uint64_t table_checksum;
  uint64_t reserved;
  uint64_t checksum;
};
static_assert(sizeof(FileHeader) == 64);

struct TableEntry {
  SectionKind kind;
  uint64_t offset;
  uint64_t size;
};
static_assert(sizeof(TableEntry) == 24);

template <class T>
std::span<const std::byte> record_bytes(const T& record) {
  return std::as_bytes(std::span(&record, 1));
}

uint64_t header_checksum(const FileHeader& header) {
  return checksum(record_bytes(header).first(offsetof(FileHeader, checksum)));
}

size_t chunk_count(uint64_t size) { return ceil_div(static_cast<int64_t>(size), kChunkSize); }

uint64_t next_section_offset(uint64_t end) {
  return round_up(static_cast<int64_t>(end), kSectionAlignment);
}

std::span<const std::byte> chunk_of(const Section& section, size_t chunk) {
  const auto rest = section.bytes.span.subspan(chunk * kChunkSize);
  return rest.first(std::min<size_t>(rest.size(), kChunkSize));
}

/// Maps the pages in one system call, which is several times cheaper than a fault for each few.
void prefault([[maybe_unused]] std::span<const std::byte> bytes) {
#ifdef MADV_POPULATE_READ
  constexpr size_t kPagesOfOneFault = 16;
  const auto page = static_cast<size_t>(getpagesize());
  if (bytes.size() <= kPagesOfOneFault * page) return;
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % page;
  // Older kernels refuse this, and the pages are then faulted in as they are read.
  madvise(const_cast<std::byte*>(bytes.data()) - lead, lead + bytes.size(), MADV_POPULATE_READ);
#endif
}

}  // namespace

bool is_engine_file(std::span<const std::byte> bytes) {
  // Allowing one wrong byte gets such a file called damaged rather than foreign.
  const size_t length = std::min(bytes.size(), kMagic.size());
  size_t wrong = 0;
  for (size_t i = 0; i < length; ++i) wrong += static_cast<char>(bytes[i]) != kMagic[i] ? 1 : 0;
  return length == kMagic.size() ? wrong <= 1 : length > 0 && wrong == 0;
}

SectionReader::SectionReader(Bytes file, std::string name)
    : file_(std::move(file)), name_(std::move(name)) {
  const size_t size = file_.span.size();
  FileHeader header{};
  if (size < sizeof header) damaged("it is cut off inside its header");
  std::memcpy(&header, file_.span.data(), sizeof header);
  if (header.magic != kMagic || header.checksum != header_checksum(header) || header.version == 0) {
    damaged("its header does not match its checksum");
  }
  if (header.version > kFormatVersion) {
    fail(ErrorKind::Unsupported,
         "{} is an engine of format version {}, and this release reads up to version {}. Upgrade "
         "Ferrule, or build the engine again from its model.",
         name_, header.version, kFormatVersion);
  }
  if (size < header.file_size) {
    damaged(fmt::format("it is cut off after {} of its {} bytes", size, header.file_size));
  }
  if (size > header.file_size) {
    damaged(fmt::format("it has {} bytes where {} were written", size, header.file_size));
  }
  if (header.table_size > size - sizeof header) damaged("its table runs past its end");
  const auto table = file_.span.subspan(sizeof header, header.table_size);
  if (checksum(table) != header.table_checksum) damaged("its table does not match its checksum");
  read_table(table, header.section_count);
}

void SectionReader::read_table(std::span<const std::byte> table, uint64_t count) {
  const auto take = [&](void* to, size_t size) {
    if (size > table.size()) damaged("its table is too short");
    std::copy_n(table.data(), size, static_cast<std::byte*>(to));
    table = table.subspan(size);
  };
  uint64_t end = sizeof(FileHeader) + table.size();
  for (uint64_t number = 0; number < count; ++number) {
    TableEntry entry{};
    take(&entry, sizeof entry);
    if (entry.offset < end || entry.offset % kSectionAlignment != 0 ||
        entry.offset > file_.span.size() || entry.size > file_.span.size() - entry.offset) {
      damaged(fmt::format("section {} is out of place", number));
    }
    end = entry.offset + entry.size;
    Section section{entry.kind,
                    {file_.span.subspan(entry.offset, entry.size), file_.owner},
                    std::vector<uint64_t>(chunk_count(entry.size))};
    take(section.checksums.data(), section.checksums.size() * sizeof(uint64_t));
    sections_.push_back(std::move(section));
  }
}

std::optional<size_t> SectionReader::find(SectionKind kind) const {
  for (size_t number = 0; number < sections_.size(); ++number) {
    if (sections_[number].kind == kind) return number;
  }
  return std::nullopt;
}

std::optional<size_t> SectionReader::find_damaged(std::span<const size_t> numbers,
                                                  Team& team) const {
  struct Chunk {
    size_t section;
    size_t index;
    bool is_sound = false;
  };
  std::vector<Chunk> chunks;
  for (const size_t number : numbers) {
    for (size_t i = 0; i < sections_[number].checksums.size(); ++i) chunks.push_back({number, i});
  }
  team.for_each(std::ssize(chunks), [&](int64_t task, int /*thread*/) {
    Chunk& chunk = chunks[task];
    const Section& section = sections_[chunk.section];
    const auto bytes = chunk_of(section, chunk.index);
    prefault(bytes);
    chunk.is_sound = checksum(bytes) == section.checksums[chunk.index];
  });
  std::optional<size_t> found;
  for (const Chunk& chunk : chunks) {
    if (!chunk.is_sound && (!found || is_cache(sections_[*found].kind))) found = chunk.section;
  }
  return found;
}

void SectionReader::damaged(std::string_view cause) const {
  fail(ErrorKind::InvalidModel,
       "{} is damaged: {}. Copy it again, or build it again from its model.", name_, cause);
}

size_t SectionWriter::add(SectionKind kind, Bytes bytes, Team& team) {
  std::vector<uint64_t> checksums(chunk_count(bytes.span.size()));
  Section& section = sections_.emplace_back(Section{kind, std::move(bytes), std::move(checksums)});
  team.for_each(std::ssize(section.checksums), [&](int64_t chunk, int /*thread*/) {
    section.checksums[chunk] = checksum(chunk_of(section, chunk));
  });
  return sections_.size() - 1;
}

size_t SectionWriter::add_shared(SectionKind kind, Bytes bytes, Team& team) {
  const size_t number = add(kind, std::move(bytes), team);
  const auto [earlier, is_new] = shared_by_checksums_.emplace(sections_[number].checksums, number);
  const auto content = [&](size_t section) { return as_text(sections_[section].bytes.span); };
  if (is_new || content(earlier->second) != content(number)) return number;
  sections_.pop_back();
  return earlier->second;
}

uint64_t SectionWriter::table_size() const {
  uint64_t size = 0;
  for (const Section& section : sections_) {
    size += sizeof(TableEntry) + section.checksums.size() * sizeof(uint64_t);
  }
  return size;
}

uint64_t SectionWriter::file_size() const {
  uint64_t end = sizeof(FileHeader) + table_size();
  for (const Section& section : sections_) {
    end = next_section_offset(end) + section.bytes.span.size();
  }
  return end;
}

void SectionWriter::write(ByteSink sink) const {
  const uint64_t table_end = sizeof(FileHeader) + table_size();
  std::string table;
  uint64_t end = table_end;
  for (const Section& section : sections_) {
    const TableEntry entry{section.kind, next_section_offset(end), section.bytes.span.size()};
    table += as_text(record_bytes(entry));
    table += as_text(std::as_bytes(std::span(section.checksums)));
    end = entry.offset + entry.size;
  }
  FileHeader header{.magic = kMagic,
                    .version = kFormatVersion,
                    .file_size = end,
                    .section_count = sections_.size(),
                    .table_size = table.size(),
                    .table_checksum = checksum(bytes_of(table))};
  header.checksum = header_checksum(header);
  sink(record_bytes(header));
  sink(bytes_of(table));

  static constexpr std::array<std::byte, kSectionAlignment> kPadding{};
  end = table_end;
  for (const Section& section : sections_) {
    sink(std::span(kPadding).first(next_section_offset(end) - end));
    sink(section.bytes.span);
    end = next_section_offset(end) + section.bytes.span.size();
  }
}

}  // namespace ferrule::engine
