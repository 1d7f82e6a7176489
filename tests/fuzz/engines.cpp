#include <cstring>

#include "engine/file/checksum.h"
#include "formats/onnx/wire.h"
#include "fuzz/targets.h"

namespace ferrule::fuzz {
namespace {

/// Follows the layout in docs/engine-file.md as far as the file allows.
std::string with_valid_checksums(std::string file) {
  constexpr uint64_t kHeader = 64;
  constexpr uint64_t kChunk = 1 << 20;
  if (file.size() < kHeader) return file;
  const auto number_at = [&](uint64_t offset) {
    uint64_t number = 0;
    std::memcpy(&number, &file[offset], sizeof number);
    return number;
  };
  const auto put_checksum = [&](uint64_t offset, uint64_t first, uint64_t size) {
    const std::string_view part = std::string_view(file).substr(std::min(first, file.size()), size);
    const uint64_t sum = engine::checksum(bytes_of(part));
    std::memcpy(&file[offset], &sum, sizeof sum);
  };
  const uint64_t table_size = std::min(number_at(32), file.size() - kHeader);
  for (uint64_t entry = kHeader; entry + 32 <= kHeader + table_size;) {
    const uint64_t size = number_at(entry + 16);
    if (size > 0) put_checksum(entry + 24, number_at(entry + 8), std::min(size, kChunk));
    entry += size > 0 ? 32 : 24;
  }
  put_checksum(40, kHeader, table_size);
  put_checksum(56, 0, 56);
  return file;
}

std::string file_of_sections(std::string_view message) {
  engine::SectionWriter writer;
  Team alone;
  for (onnx::Fields fields(message); fields.next();) {
    writer.add(static_cast<engine::SectionKind>(fields.number()), {bytes_of(fields.text())}, alone);
  }
  std::string file;
  writer.write([&](std::span<const std::byte> piece) { file += as_text(piece); });
  return file;
}

}  // namespace

void try_engine(std::string_view input) {
  try_to_run(engine::Source(Bytes::from(engine::is_engine_file(bytes_of(input))
                                            ? with_valid_checksums(std::string(input))
                                            : file_of_sections(input))));
}

}  // namespace ferrule::fuzz
