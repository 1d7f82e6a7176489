// Reading and writing video. FFmpeg does it, and is loaded when it is first needed. Without
// it, the functions here throw an Unsupported error that gives the remedy.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ferrule/picture.h"
#include "ferrule/tensor.h"
#include "pipeline/sources/addresses.h"

namespace ferrule::stream {

/// How long a camera may be silent before it counts as lost.
constexpr double kSilentSeconds = 5;

/// What is known about an open video source. Reading it keeps this up to date.
struct VideoState {
  /// A live playlist has restarted. `listed` is the seconds of video that it had when that was
  /// seen.
  struct Restart {
    double listed;
  };

  /// Times from HLS's EXT-X-PROGRAM-DATE-TIME, in seconds since 1970. A run of segments starts with
  /// the first that is read, and after each discontinuity.
  struct Dates {
    std::optional<double> end_of_earlier_run;
    std::optional<double> start_of_run;
    /// The end of the latest segment that was opened.
    std::optional<double> end;
  };

  bool is_live = false;
  /// True for HLS and DASH, whose frames come in bursts from a server that keeps them for a while.
  bool has_segments = false;
  /// FFmpeg fetches a segment of live DASH again when the next is not there yet.
  bool repeats_segments = false;
  double frame_rate = 0;
  /// As in Source, for the latest frame.
  double pixel_aspect = 1;
  /// Why some of what was read may be wrong or missing; empty if nothing is known to be.
  std::string damage;
  /// Set if the reader ended because its playlist restarted.
  std::optional<Restart> restart;
  Dates dates;

  /// Keeps only the first cause.
  void note_damage(const std::string& cause) {
    if (damage.empty()) damage = cause;
  }
};

class VideoReader : public VideoState {
 public:
  struct Timed {
    Picture picture;
    /// In seconds, from wherever the source starts counting; empty if the source gives no time.
    std::optional<double> time;
  };

  virtual ~VideoReader() = default;

  /// Returns nothing at the end. For a live playlist, that may mean ended or stalled, and only
  /// opening it again tells which. Throws if the source is lost, or on interruption.
  virtual std::optional<Timed> read() = 0;
};

/// Waits end early once `is_interrupted` returns true. Errors do not name the source. A live
/// playlist is read from near its end, unless `is_from_start`.
std::unique_ptr<VideoReader> open_video(const std::string& source, SourceKind kind, int threads,
                                        std::function<bool()> is_interrupted,
                                        bool is_from_start = false);

/// The zeros that must follow a file, since decoders read a little past its end.
constexpr size_t kDecoderPadding = 64;

/// How to interpret a fourth channel.
enum class Alpha { None, Straight, Premultiplied };

/// Decodes a picture file with FFmpeg's decoder of this name, as RGB on white.
Picture decode_picture(std::string_view padded_file, const char* decoder_name, Alpha alpha);

/// The file has ".partial" before its extension until it is finished.
class VideoWriter {
 public:
  virtual ~VideoWriter() = default;

  /// Takes a frame of height x width x RGB, and letterboxes it to the size of the first frame.
  virtual void write(const Tensor& rgb, double timestamp) = 0;
  virtual void finish() = 0;
};

/// Throws if the extension is not that of a video file. Nothing is written before the first frame.
std::unique_ptr<VideoWriter> make_video_writer(const std::string& path, double frame_rate,
                                               double pixel_aspect = 1);

}  // namespace ferrule::stream
