#include "stream/listing.h"

#include <sys/stat.h>

#include "base/check.h"

namespace ferrule::stream {
namespace {

std::optional<std::pair<uint64_t, uint64_t>> identity_of(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

}  // namespace

void FilesRead::add(const std::string& path) {
  if (const auto identity = identity_of(path)) identities_.insert(*identity);
}

void FilesRead::refuse(const std::string& output) const {
  const auto identity = identity_of(output);
  require(!identity || !identities_.contains(*identity),
          "{} is read, and would be written over. Choose another path for the results", output);
}

}  // namespace ferrule::stream
