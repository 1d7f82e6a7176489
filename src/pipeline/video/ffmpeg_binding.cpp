#include "pipeline/video/ffmpeg_binding.h"

#include <algorithm>

namespace ferrule::stream {
namespace {

/// Never destroyed, since a source may still be opened while the process exits.
std::vector<FfmpegBinding>& registered_bindings() {
  static auto& all = *new std::vector<FfmpegBinding>;
  return all;
}

}  // namespace

FfmpegRegistration::FfmpegRegistration(const FfmpegBinding& binding) {
  registered_bindings().push_back(binding);
  std::ranges::sort(registered_bindings(), std::greater(), &FfmpegBinding::avformat);
}

const std::vector<FfmpegBinding>& ffmpeg_bindings() { return registered_bindings(); }

}  // namespace ferrule::stream
