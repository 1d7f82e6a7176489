#include "engine/file/sections.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/check.h"
#include "base/memory.h"
#include "base/os/pages.h"
#include "base/shapes.h"
#include "engine/file/checksum.h"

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

std::span<const std::byte> chunk_of(std::span<const std::byte> bytes, size_t chunk) {
  const auto rest = bytes.subspan(chunk * kChunkSize);
  return rest.first(std::min<size_t>(rest.size(), kChunkSize));
}

}  // namespace

void written_over(const std::string& name) {
  fail(ErrorKind::File,
       "{} has been written over since it was opened, and the model in it is needed again. Open "
       "the file anew.",
       name);
}

bool is_engine_file(std::span<const std::byte> bytes) {
  // Allow one wrong byte, so that such a file is reported as damaged and not as another format.
  const size_t length = std::min(bytes.size(), kMagic.size());
  size_t wrong = 0;
  for (size_t i = 0; i < length; ++i) wrong += static_cast<char>(bytes[i]) != kMagic[i] ? 1 : 0;
  return length == kMagic.size() ? wrong <= 1 : length > 0 && wrong == 0;
}

SectionReader::SectionReader(Bytes content, std::string name)
    : content_(std::move(content)), name_(std::move(name)) {
  read_header(content_.span.size());
}

SectionReader::SectionReader(std::shared_ptr<const ReadOnlyFile> file, std::string name)
    : file_(std::move(file)), name_(std::move(name)) {
  read_header(file_->size());
}

Bytes SectionReader::read_range(uint64_t offset, uint64_t size) const {
  if (!file_) return {content_.span.subspan(offset, size), content_.owner};
  const std::shared_ptr<void> memory = allocate(size);
  const std::span buffer(static_cast<std::byte*>(memory.get()), static_cast<size_t>(size));
  if (file_->read_at(offset, buffer) != size) changed_while_read(name_);
  return {buffer, memory};
}

void SectionReader::read_header(uint64_t size) {
  FileHeader header{};
  if (size < sizeof header) damaged("it is cut off inside its header");
  std::memcpy(&header, read_range(0, sizeof header).span.data(), sizeof header);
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
  const Bytes table = read_range(sizeof header, header.table_size);
  if (checksum(table.span) != header.table_checksum)
    damaged("its table does not match its checksum");
  read_table(table.span, header.section_count, size);
}

void SectionReader::read_table(std::span<const std::byte> table, uint64_t count,
                               uint64_t file_size) {
  const auto take = [&](void* to, size_t size) {
    if (size > table.size()) damaged("its table is too short");
    std::copy_n(table.data(), size, static_cast<std::byte*>(to));
    table = table.subspan(size);
  };
  uint64_t end = sizeof(FileHeader) + table.size();
  for (uint64_t number = 0; number < count; ++number) {
    TableEntry entry{};
    take(&entry, sizeof entry);
    if (entry.offset < end || entry.offset % kSectionAlignment != 0 || entry.offset > file_size ||
        entry.size > file_size - entry.offset) {
      damaged(fmt::format("section {} is out of place", number));
    }
    end = entry.offset + entry.size;
    Section section{entry.kind, entry.offset, entry.size,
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

std::vector<size_t> SectionReader::find_all(SectionKind kind) const {
  std::vector<size_t> numbers;
  for (size_t number = 0; number < sections_.size(); ++number) {
    if (sections_[number].kind == kind) numbers.push_back(number);
  }
  return numbers;
}

SectionReader::Contents SectionReader::read(std::span<const size_t> numbers, Team& team) const {
  uint64_t room = 0;
  for (const size_t number : numbers) {
    if (file_ && !kept_.contains(number)) room += next_section_offset(sections_[number].size);
  }
  std::shared_ptr<void> block;
  try {
    if (file_) block = numbers.size() > 1 ? allocate_lasting(room) : allocate(room);
  } catch (const Error& error) {
    rethrow_with_context(error, name_);
  }

  struct Chunk {
    /// The section's index in `numbers`.
    size_t position;
    size_t index;
    bool is_sound = false;
  };
  std::vector<Chunk> chunks;
  Contents contents(numbers.size());
  auto* next = static_cast<std::byte*>(block.get());
  for (size_t position = 0; position < numbers.size(); ++position) {
    const Section& section = sections_[numbers[position]];
    if (const auto kept = kept_.find(numbers[position]); kept != kept_.end()) {
      contents[position] = kept->second;
      continue;
    }
    if (file_) {
      contents[position] = Bytes{{next, static_cast<size_t>(section.size)}, block};
      next += next_section_offset(section.size);
    } else if (!content_.span.empty()) {
      contents[position] = read_range(section.offset, section.size);
    } else {
      continue;  // It was damaged when the file was closed.
    }
    for (size_t i = 0; i < section.checksums.size(); ++i) chunks.push_back({position, i});
  }

  // Each chunk is hashed straight after it is copied, while it is in the CPU's cache.
  team.for_each(std::ssize(chunks), [&](int64_t task, int /*thread*/) {
    Chunk& chunk = chunks[task];
    const Section& section = sections_[numbers[chunk.position]];
    const auto bytes = chunk_of(contents[chunk.position]->span, chunk.index);
    if (file_) {
      const std::span buffer(const_cast<std::byte*>(bytes.data()), bytes.size());
      const uint64_t offset = section.offset + uint64_t{chunk.index} * kChunkSize;
      if (file_->read_at(offset, buffer) != buffer.size()) return;
    } else {
      os::prefault(bytes);
    }
    chunk.is_sound = checksum(bytes) == section.checksums[chunk.index];
  });
  for (const Chunk& chunk : chunks) {
    if (!chunk.is_sound) contents[chunk.position].reset();
  }
  return contents;
}

std::optional<Bytes> SectionReader::keep(size_t number, Team& team) {
  std::optional<Bytes> content = read(std::span(&number, 1), team)[0];
  if (content) kept_.emplace(number, *content);
  return content;
}

std::vector<size_t> SectionReader::left_to_keep() const {
  std::vector<size_t> numbers;
  for (size_t number = 0; file_ && number < sections_.size(); ++number) {
    if (!is_cache(sections_[number].kind) && !kept_.contains(number)) numbers.push_back(number);
  }
  return numbers;
}

uint64_t SectionReader::bytes_left_to_keep() const {
  uint64_t bytes = 0;
  for (const size_t number : left_to_keep()) bytes += sections_[number].size;
  return bytes;
}

void SectionReader::keep_all_but_cache(Team& team) {
  const std::vector<size_t> numbers = left_to_keep();
  const Contents contents = read(numbers, team);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (contents[i]) {
      kept_.emplace(numbers[i], *contents[i]);
    } else if (file_->has_changed()) {
      changed_while_read(name_);
    }
  }
  file_.reset();
}

void SectionReader::damaged(std::string_view cause) const {
  if (file_ && file_->has_changed()) written_over(name_);
  fail(ErrorKind::InvalidModel,
       "{} is damaged: {}. Copy it again, or build it again from its model.", name_, cause);
}

size_t SectionWriter::add(SectionKind kind, Bytes bytes, Team& team) {
  std::vector<uint64_t> checksums(chunk_count(bytes.span.size()));
  Entry& section = sections_.emplace_back(Entry{kind, std::move(bytes), std::move(checksums)});
  team.for_each(std::ssize(section.checksums), [&](int64_t chunk, int /*thread*/) {
    section.checksums[chunk] = checksum(chunk_of(section.bytes.span, chunk));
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
  for (const Entry& section : sections_) {
    size += sizeof(TableEntry) + section.checksums.size() * sizeof(uint64_t);
  }
  return size;
}

uint64_t SectionWriter::file_size() const {
  uint64_t end = sizeof(FileHeader) + table_size();
  for (const Entry& section : sections_) {
    end = next_section_offset(end) + section.bytes.span.size();
  }
  return end;
}

void SectionWriter::write(ByteSink sink) const {
  const uint64_t table_end = sizeof(FileHeader) + table_size();
  std::string table;
  uint64_t end = table_end;
  for (const Entry& section : sections_) {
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
  for (const Entry& section : sections_) {
    sink(std::span(kPadding).first(next_section_offset(end) - end));
    sink(section.bytes.span);
    end = next_section_offset(end) + section.bytes.span.size();
  }
}

}  // namespace ferrule::engine
