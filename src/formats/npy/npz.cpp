// The part of the zip format that .npz files use. libzip is not used because distributions link it
// to OpenSSL: every process would load the 4.7 MB libcrypto, and the wheel would have to carry it.
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/check.h"
#include "base/memory.h"
#include "base/read_only_file.h"
#include "formats/npy/npy.h"

namespace ferrule::npy {
namespace {

constexpr std::string_view kLocalRecord = "PK\x03\x04";
constexpr std::string_view kDirectoryRecord = "PK\x01\x02";
constexpr std::string_view kEndRecord = "PK\x05\x06";
constexpr std::string_view kEnd64Record = "PK\x06\x06";
constexpr std::string_view kEnd64Locator = "PK\x06\x07";

void check_archive(bool condition) { require(condition, "the archive is cut off or damaged"); }

/// Reads a record from front to back, within bounds.
class ZipCursor {
 public:
  explicit ZipCursor(std::string_view bytes, uint64_t offset = 0) : rest_(bytes) { take(offset); }

  bool done() const { return rest_.empty(); }

  std::string_view take(uint64_t size) {
    check_archive(size <= rest_.size());
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number(size_t size) {
    uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  void expect(std::string_view signature) { check_archive(take(signature.size()) == signature); }

 private:
  std::string_view rest_;
};

struct ZipEntry {
  std::string_view name;
  uint64_t flags = 0;
  uint64_t method = 0;
  uint64_t checksum = 0;
  uint64_t stored_size = 0;
  uint64_t size = 0;
  uint64_t offset = 0;
};

/// Returns the bytes of the archive's central directory.
std::string_view find_directory(std::string_view archive) {
  constexpr size_t kEndSize = 22;
  constexpr size_t kLocatorSize = 20;
  check_archive(archive.size() >= kEndSize);
  const size_t end = archive.rfind(kEndRecord, archive.size() - kEndSize);
  check_archive(end != std::string_view::npos);
  const bool is_64 =
      end >= kLocatorSize && archive.substr(end - kLocatorSize).starts_with(kEnd64Locator);
  ZipCursor record(archive, is_64 ? ZipCursor(archive, end - kLocatorSize + 8).number(8) : end);
  record.expect(is_64 ? kEnd64Record : kEndRecord);
  record.take(is_64 ? 36 : 8);  // Versions, disks and counts.
  const uint64_t size = record.number(is_64 ? 8 : 4);
  return ZipCursor(archive, record.number(is_64 ? 8 : 4)).take(size);
}

ZipEntry take_entry(ZipCursor& directory) {
  ZipEntry entry;
  directory.expect(kDirectoryRecord);
  directory.take(4);  // Versions.
  entry.flags = directory.number(2);
  entry.method = directory.number(2);
  directory.take(4);  // Time and date.
  entry.checksum = directory.number(4);
  entry.stored_size = directory.number(4);
  entry.size = directory.number(4);
  const uint64_t name_size = directory.number(2);
  const uint64_t extra_size = directory.number(2);
  const uint64_t comment_size = directory.number(2);
  directory.take(8);  // Disk and attributes.
  entry.offset = directory.number(4);
  entry.name = directory.take(name_size);
  for (ZipCursor extras(directory.take(extra_size)); !extras.done();) {
    const bool is_zip64 = extras.number(2) == 1;
    ZipCursor extra(extras.take(extras.number(2)));
    for (uint64_t* field : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (is_zip64 && *field == UINT32_MAX) *field = extra.number(8);
    }
  }
  directory.take(comment_size);
  return entry;
}

Bytes inflated(std::string_view deflated, uint64_t size) {
  // Deflate cannot compress better than this, so a damaged size is refused before allocating.
  constexpr uint64_t kBestRatio = 1032;
  check_archive(size / kBestRatio <= deflated.size());
  const std::shared_ptr<void> memory = allocate(size);
  auto* const start = static_cast<Bytef*>(memory.get());
  const auto* const input = reinterpret_cast<const Bytef*>(deflated.data());
  z_stream stream{.next_in = input, .next_out = start};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) fail(ErrorKind::Limit, "out of memory");
  int status = Z_OK;
  while (status == Z_OK) {
    // zlib counts in 32 bits.
    stream.avail_in = std::min<uint64_t>(input + deflated.size() - stream.next_in, UINT32_MAX);
    stream.avail_out = std::min<uint64_t>(start + size - stream.next_out, UINT32_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  check_archive(status == Z_STREAM_END && stream.next_out == start + size);
  return {{static_cast<const std::byte*>(memory.get()), static_cast<size_t>(size)}, memory};
}

Bytes content_of_entry(std::string_view archive, const ZipEntry& entry) {
  if ((entry.flags & 1) != 0 || (entry.method != 0 && entry.method != Z_DEFLATED)) {
    fail(ErrorKind::Unsupported,
         "it is encrypted, or compressed in a way that numpy.savez_compressed does not use");
  }
  ZipCursor record(archive, entry.offset);
  record.expect(kLocalRecord);
  record.take(22);  // What the directory has said.
  const uint64_t name_size = record.number(2);
  record.take(name_size + record.number(2));
  const std::string_view stored = record.take(entry.stored_size);
  Bytes content = entry.method == 0 ? Bytes{bytes_of(stored)} : inflated(stored, entry.size);
  require(crc32_z(0, reinterpret_cast<const Bytef*>(content.span.data()), content.span.size()) ==
              entry.checksum,
          "it is damaged: its checksum does not match");
  return content;
}

}  // namespace

bool is_npz(std::span<const std::byte> bytes) {
  return as_text(bytes).starts_with(kLocalRecord) || as_text(bytes).starts_with(kEndRecord);
}

Arrays read_npz(std::span<const std::byte> bytes) {
  require(is_npz(bytes), "it is not an archive of NumPy arrays (.npz)");
  const std::string_view archive = as_text(bytes);
  Arrays arrays;
  uint64_t stored = 0;
  for (ZipCursor directory(find_directory(archive)); !directory.done();) {
    const ZipEntry entry = take_entry(directory);
    // Overlapping entries, as in a zip bomb, could exhaust memory.
    check_archive(entry.stored_size <= archive.size() - stored);
    stored += entry.stored_size;
    std::string_view name = entry.name;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    try {
      arrays.emplace_back(name, read_npy(content_of_entry(archive, entry).span));
    } catch (const Error& error) {
      rethrow_with_context(error, fmt::format("array \"{}\"", name));
    }
  }
  return arrays;
}

Arrays load_npz(const std::string& path) {
  const Bytes bytes = read_file(path);
  try {
    return read_npz(bytes.span);
  } catch (const Error& error) {
    rethrow_with_context(error, path);
  }
}

void save_npz(const Arrays& arrays, const std::string& path) {
  const auto number = [&](uint64_t value, size_t size) {
    require(value >> (8 * size) == 0, "{} would be too large for an .npz file", path);
    return std::string(reinterpret_cast<const char*>(&value), size);
  };
  constexpr uint64_t kVersion = 20;
  constexpr uint64_t kNamesAreUtf8 = 0x800;
  constexpr uint64_t kFirstDate = 0x21;
  AtomicFile file(path);
  std::string directory;
  for (const auto& [name, array] : arrays) {
    std::string content;
    write_npy(array, [&](std::span<const std::byte> piece) { content += as_text(piece); });
    const std::string member = name + ".npy";
    // The local header and the central directory share these fields, from the version needed to the
    // length of the extra field.
    std::string shared = number(kVersion, 2) + number(kNamesAreUtf8, 2) + number(0, 4);
    shared += number(kFirstDate, 2);
    shared += number(crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()), 4);
    shared += number(content.size(), 4) + number(content.size(), 4) + number(member.size(), 4);
    directory += fmt::format("{}{}{}{}{}{}", kDirectoryRecord, number(kVersion, 2), shared,
                             std::string(10, '\0'), number(file.size(), 4), member);
    file.write(bytes_of(fmt::format("{}{}{}", kLocalRecord, shared, member)));
    file.write(bytes_of(content));
  }
  const std::string count = number(arrays.size(), 2);
  directory += fmt::format("{}{}{}{}{}{}{}", kEndRecord, number(0, 4), count, count,
                           number(directory.size(), 4), number(file.size(), 4), number(0, 2));
  file.write(bytes_of(directory));
  file.commit();
}

}  // namespace ferrule::npy
