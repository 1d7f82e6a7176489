#include "pipeline/ffmpeg/io_hooks.h"

#include <algorithm>
#include <utility>

#include "pipeline/ffmpeg/dash_manifest.h"
#include "pipeline/ffmpeg/loss_check.h"
#include "pipeline/ffmpeg/peek.h"

namespace ferrule::stream::FERRULE_FFMPEG {

void IoHooks::install(AVFormatContext& container) {
  container.opaque = this;
  open_part_ = std::exchange(container.io_open, open_part);
  close_part_ = std::exchange(container.*kClosePart, close_part);
}

void IoHooks::watch_pipe(AVIOContext& pipe) {
  tap_.emplace(pipe);
  hold_gif(pipe);
  check_first_frame(pipe);
}

int IoHooks::open_part(AVFormatContext* container, AVIOContext** part, const char* address,
                       int flags, AVDictionary** options) {
  auto& self = *static_cast<IoHooks*>(container->opaque);
  if (self.restarts_.restart()) return AVERROR_EOF;
  const int64_t range_end = end_of_range(options);
  const int status = self.open_part_(container, part, address, flags, options);
  // There is no format yet when the source itself is opened.
  const std::string_view format = container->iformat == nullptr ? "" : container->iformat->name;
  const bool is_hls = format == "hls";
  if (status >= 0 && part == &container->pb && !is_file(self.kind_)) self.tap_.emplace(**part);
  const bool is_file_or_http =
      self.kind_ == SourceKind::VideoFile || std::string_view(address).starts_with("http");
  if (status >= 0 && (is_hls || (format.empty() && is_file_or_http))) {
    if (!self.look_into(**part, address, is_hls)) {
      if (part == &container->pb) self.tap_.reset();
      FFMPEG(avio_closep)(part);
      return self.restarts_.restart() || self.manifest_ ? AVERROR_EOF : AVERROR(ENOMEM);
    }
  }
  if (status >= 0 && range_end > 0) {
    const int64_t size = FFMPEG(avio_size)(*part);
    if (size >= 0 && size < range_end) self.state_.note_damage("a part of it is cut off");
  }
  // While it opens, FFmpeg also tries the playlists of renditions that may never be read.
  const bool may_be_unused =
      self.is_opening_ && std::string_view(address).find(".m3u") != std::string_view::npos;
  // FFmpeg finds the next segment of live DASH by asking for it until it is there.
  const bool may_be_early = format == "dash" && (self.is_opening_ || self.state_.is_live);
  if ((is_hls || format == "dash") && !may_be_unused && !may_be_early) self.note_request(status);
  return status;
}

/// FFmpeg also moves silently to the next segment when a body is shorter than its Content-Length.
IoHooks::CloseResult IoHooks::close_part(AVFormatContext* container, AVIOContext* part) {
  auto& self = *static_cast<IoHooks*>(container->opaque);
  if (self.state_.has_segments && part != nullptr && part->error == AVERROR(EIO)) {
    self.state_.note_damage("a part of it is cut off");
  }
  return self.close_part_(container, part);
}

/// Returns whether FFmpeg should go on with the part. An exception must not unwind through FFmpeg.
bool IoHooks::look_into(AVIOContext& part, const char* address, bool may_be_segment) try {
  const std::optional<std::string> text = peek_text(part);
  if (!text) {
    date_watch_.see_part(address, state_.dates);
    may_be_segment ? joins_.see_part(part) : hold_gif(part);
    check_first_frame(part);
    return true;
  }
  if (!may_be_segment && is_recorded_dash(*text, is_file(kind_))) {
    manifest_ = {*text, is_file(kind_) ? address : option_of(part, "location"),
                 option_of(part, "cookies")};
    return false;
  }
  joins_.see_playlist(*text);
  if (!is_file(kind_)) {
    restarts_.see(address, *text);
    date_watch_.see_playlist(address, *text);
  }
  if (may_be_segment && is_false_segment(*text, address)) {
    state_.note_damage(text->empty() ? "a part of it is empty"
                                     : "a part of it is text, and not video");
  }
  return !restarts_.restart();
} catch (const std::bad_alloc&) {
  return false;
}

void IoHooks::check_first_frame(AVIOContext& input) {
  if (has_broken_first_frame(input)) state_.note_damage(kSomeIsMissing);
}

void IoHooks::note_request(int status) {
  const int before = std::exchange(request_error_, std::min(status, 0));
  // A live source that fails for good is reported as lost instead.
  if (state_.is_live ? before < 0 && status >= 0 : status < 0) {
    state_.note_damage("a segment cannot be read: " + ffmpeg_error(std::min(before, status)));
  }
}

}  // namespace ferrule::stream::FERRULE_FFMPEG
