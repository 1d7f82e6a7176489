#include "pipeline/ffmpeg/fetch.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <thread>

#include "base/check.h"
#include "pipeline/ffmpeg/library.h"

namespace ferrule::stream::FERRULE_FFMPEG {

Fetched Fetcher::fetch(const Resource& resource, int attempts) {
  constexpr std::chrono::milliseconds kPause{200};
  while (true) {
    Fetched fetched = fetch_once(resource);
    const bool may_pass = fetched.status < 0 && fetched.status != AVERROR_HTTP_NOT_FOUND &&
                          !resource.address.starts_with("file:");
    if (!may_pass || --attempts == 0 || is_interrupted_()) return fetched;
    std::this_thread::sleep_for(kPause);
  }
}

Fetched Fetcher::fetch_once(const Resource& resource) {
  constexpr int64_t kLargest = 1 << 30;
  constexpr int64_t kBlock = 1 << 16;
  const bool is_file = resource.address.starts_with("file:");
  // A pipe or a device might never end.
  std::error_code ignored;
  if (is_file && !std::filesystem::is_regular_file(resource.address.substr(5), ignored)) {
    return {"", AVERROR(ENOENT)};
  }
  const AVIOInterruptCB interrupt{
      [](void* self) -> int { return static_cast<Fetcher*>(self)->is_interrupted(); }, this};
  FfmpegOptions options;
  options.set("protocol_whitelist", is_file ? "file" : "http,https,httpproxy,tcp,tls");
  options.set("rw_timeout", kRequestMicroseconds);
  if (!cookies_.empty()) options.set("cookies", cookies_.c_str());
  AVIOContext* opened = nullptr;
  Fetched fetched{"", FFMPEG(avio_open2)(&opened, resource.address.c_str(), AVIO_FLAG_READ,
                                         &interrupt, options.get())};
  if (fetched.status < 0) return fetched;
  const Ffmpeg<AVIOContext> input(opened);
  if (!is_file) cookies_ = option_of(*input, "cookies");
  const int64_t reached = FFMPEG(avio_seek)(opened, resource.start, SEEK_SET);
  if (reached < 0) return {"", static_cast<int>(reached)};

  const int64_t wanted = resource.end ? *resource.end - resource.start : INT64_MAX;
  for (int64_t size = 0; size < wanted; size = std::ssize(fetched.bytes)) {
    if (size > kLargest) fail(ErrorKind::Limit, "a segment cannot pass 1 GiB");
    const int64_t block = std::min(kBlock, wanted - size);
    fetched.bytes.resize(size + block);
    const int count = FFMPEG(avio_read)(
        opened, reinterpret_cast<uint8_t*>(fetched.bytes.data()) + size, static_cast<int>(block));
    fetched.bytes.resize(size + std::max(count, 0));
    if (count > 0) continue;
    if (opened->error < 0 || resource.end)
      fetched.status = opened->error < 0 ? opened->error : AVERROR_EOF;
    break;
  }
  return fetched;
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
