// An .npz file is a zip archive of .npy files.
#include <zip.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>

#include "base/check.h"
#include "base/memory.h"
#include "base/read_only_file.h"
#include "formats/npy/npy.h"

namespace ferrule::npy {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using ZipSource = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

void check_archive(bool condition) { require(condition, "the archive is cut off or damaged"); }

/// With its data in memory, libzip can fail to write only for lack of memory.
void check_written(bool condition) {
  if (!condition) fail(ErrorKind::Limit, "there is not enough memory to write the archive");
}

/// The bytes must outlive the source.
ZipSource source_of(std::span<const std::byte> bytes) {
  ZipSource source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr),
                   zip_source_free);
  if (!source) throw std::bad_alloc();
  return source;
}

/// Null if it is not an archive.
Archive open_archive(const ZipSource& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(source.get());  // The archive frees the source too.
  return archive;
}

Tensor read_entry(const Archive& archive, const zip_stat_t& entry) {
  if (entry.encryption_method != ZIP_EM_NONE ||
      (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE)) {
    fail(ErrorKind::Unsupported,
         "it is encrypted, or compressed in a way that numpy.savez_compressed does not use");
  }
  // Deflate cannot compress better than this, so a damaged size is refused before allocating.
  constexpr uint64_t kBestRatio = 1032;
  check_archive(entry.size / kBestRatio <= entry.comp_size);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive.get(), entry.index, 0), zip_fclose);
  check_archive(file != nullptr);
  const std::shared_ptr<void> memory = allocate(entry.size + 1);
  auto* const content = static_cast<std::byte*>(memory.get());
  // libzip compares the checksum only when a read finds the end, so there is room for one more
  // byte.
  uint64_t size = 0;
  for (int64_t count = 1; count > 0 && size <= entry.size; size += count) {
    // Before 1.10, libzip cannot inflate 4 GiB in one call.
    count =
        zip_fread(file.get(), content + size, std::min<uint64_t>(entry.size + 1 - size, 1 << 30));
    require(count >= 0, "it is damaged: {}", zip_file_strerror(file.get()));
  }
  check_archive(size == entry.size);
  return read_npy({content, size});
}

}  // namespace

bool is_npz(std::span<const std::byte> bytes) {
  // The signatures of an entry, and of the end of an empty archive.
  return as_text(bytes).starts_with("PK\x03\x04") || as_text(bytes).starts_with("PK\x05\x06");
}

Arrays read_npz(std::span<const std::byte> bytes) {
  require(is_npz(bytes), "it is not an archive of NumPy arrays (.npz)");
  const Archive archive = open_archive(source_of(bytes), ZIP_RDONLY);
  check_archive(archive != nullptr);
  Arrays arrays;
  uint64_t stored = 0;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    check_archive(zip_stat_index(archive.get(), i, 0, &entry) == 0);
    // Overlapping entries, as in a zip bomb, could exhaust memory.
    check_archive(entry.comp_size <= bytes.size() - stored);
    stored += entry.comp_size;
    std::string_view name = entry.name;
    if (name.ends_with(".npy")) name.remove_suffix(4);
    try {
      arrays.emplace_back(name, read_entry(archive, entry));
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
  AtomicFile file(path);
  if (arrays.empty()) {
    // libzip writes nothing for an empty archive, which is only the record that ends one.
    file.write(bytes_of(std::string("PK\x05\x06").append(18, '\0')));
    file.commit();
    return;
  }
  std::deque<std::string> contents;
  const ZipSource buffer = source_of({});
  Archive archive = open_archive(buffer, ZIP_TRUNCATE);
  check_written(archive != nullptr);
  for (const auto& [name, array] : arrays) {
    std::string& content = contents.emplace_back();
    write_npy(array, [&](std::span<const std::byte> piece) { content += as_text(piece); });
    const ZipSource source = source_of(bytes_of(content));
    const int64_t index = zip_file_add(archive.get(), (name + ".npy").c_str(), source.get(), 0);
    require(index >= 0, "{}: array \"{}\": {}", path, name, zip_strerror(archive.get()));
    zip_source_keep(source.get());  // The archive frees the source too.
    check_written(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  zip_t* const closing = archive.release();
  if (zip_close(closing) != 0) archive.reset(closing);
  check_written(!archive && zip_source_open(buffer.get()) == 0);

  std::vector<std::byte> piece(size_t{1} << 20);
  while (const int64_t count = zip_source_read(buffer.get(), piece.data(), piece.size())) {
    check_written(count > 0);
    file.write(std::span(piece).first(count));
  }
  file.commit();
}

}  // namespace ferrule::npy
