// Reads a small file or download whole.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace ferrule::stream::FERRULE_FFMPEG {

/// An HTTP address, or a path after "file:", and the range of its bytes that is meant.
struct Resource {
  std::string address;
  int64_t start = 0;
  std::optional<int64_t> end = std::nullopt;
};

struct Fetched {
  /// The bytes that arrived, even after an error.
  std::string bytes;
  /// FFmpeg's status, which is negative if the bytes are incomplete.
  int status = 0;
};

class Fetcher {
 public:
  /// `cookies` are in FFmpeg's format, and are updated with what servers set.
  Fetcher(std::string cookies, std::function<bool()> is_interrupted)
      : cookies_(std::move(cookies)), is_interrupted_(std::move(is_interrupted)) {}

  /// A request that fails with a possibly transient error is tried up to `attempts` times.
  Fetched fetch(const Resource& resource, int attempts);
  bool is_interrupted() const { return is_interrupted_(); }

 private:
  Fetched fetch_once(const Resource& resource);

  std::string cookies_;
  std::function<bool()> is_interrupted_;
};

}  // namespace ferrule::stream::FERRULE_FFMPEG
