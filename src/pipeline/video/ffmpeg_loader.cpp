#include "pipeline/video/ffmpeg_loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <stdexcept>

#include "base/check.h"
#include "base/os/shared_library.h"
#include "base/os/system.h"

namespace ferrule::stream {
namespace {

/// A version of FFmpeg that may be installed in a folder. With no folder, the system searches.
struct FfmpegPlace {
  FfmpegBinding binding;
  std::filesystem::path folder;

  std::string file(std::string_view library, int version) const {
    const std::string name = os::library_file_name(library, version);
    std::error_code ignored;
    return std::filesystem::exists(folder / name, ignored) ? (folder / name).string() : name;
  }
};

/// Looking a symbol up in these also searches their dependencies, avcodec and avutil.
struct LoadedFfmpeg {
  FfmpegPlace place;
  os::SharedLibrary avformat;
  os::SharedLibrary swscale;
};

/// Those that the user names, and then the one beside the program, as in a conda environment. The
/// system searches them too, but would rather give a newer FFmpeg of its own than an older one
/// from these.
std::vector<std::filesystem::path> preferred_library_folders() {
  std::vector<std::filesystem::path> folders;
  const char* given = std::getenv("LD_LIBRARY_PATH");  // NOLINT(concurrency-mt-unsafe)
  std::istringstream list(given == nullptr ? "" : given);
  for (std::string folder; std::getline(list, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  const std::filesystem::path program = os::program_path();
  if (!program.empty()) folders.push_back(program.parent_path().parent_path() / "lib");
  return folders;
}

/// In order of preference. One that the process uses already comes first, as it costs nothing.
std::vector<FfmpegPlace> ffmpeg_places() {
  std::vector<FfmpegPlace> places;
  for (const FfmpegBinding& binding : ffmpeg_bindings()) {
    const std::string avutil = os::library_file_name("avutil", binding.avutil);
    if (!os::is_library_loaded(avutil)) continue;
    const std::filesystem::path file =
        os::file_containing(os::SharedLibrary(avutil).symbol("avutil_version"));
    places.push_back({binding, file.parent_path()});
  }
  for (const std::filesystem::path& folder : preferred_library_folders()) {
    for (const FfmpegBinding& binding : ffmpeg_bindings()) {
      std::error_code ignored;
      const std::string avformat = os::library_file_name("avformat", binding.avformat);
      if (std::filesystem::exists(folder / avformat, ignored)) places.push_back({binding, folder});
    }
  }
  for (const FfmpegBinding& binding : ffmpeg_bindings()) places.push_back({binding, {}});
  return places;
}

/// Throws std::runtime_error with the loader's message.
LoadedFfmpeg load_ffmpeg_from(const FfmpegPlace& place) {
  constexpr int kLogQuiet = -8;
  const FfmpegBinding& binding = place.binding;
  const bool is_shared_with_program =
      os::is_library_loaded(os::library_file_name("avutil", binding.avutil));
  const os::SharedLibrary avformat(place.file("avformat", binding.avformat));
  void* set_log_level = avformat.symbol("av_log_set_level");
  if (set_log_level == nullptr) throw std::runtime_error("its libavformat is not FFmpeg's");
  if (!is_shared_with_program) reinterpret_cast<void (*)(int)>(set_log_level)(kLogQuiet);
  return {place, avformat, os::SharedLibrary(place.file("swscale", binding.swscale))};
}

/// Such as "5, 6 or 7".
std::string supported_ffmpeg_releases() {
  std::string text;
  const std::vector<FfmpegBinding>& bindings = ffmpeg_bindings();
  for (size_t i = bindings.size(); i-- > 0;) {
    text += fmt::format("{}{}", bindings[i].release(), i > 1 ? ", " : i == 1 ? " or " : "");
  }
  return text;
}

LoadedFfmpeg load_first_ffmpeg() {
  if (ffmpeg_bindings().empty()) {
    fail(ErrorKind::Unsupported,
         "this build of Ferrule has no video, and no pictures but JPEG and PNG. {}",
         os::kIsWindows
             ? "Convert the file to those first, or use Ferrule for Linux"
             : "Install FFmpeg's development packages, as scripts/setup does, and build it again");
  }
  std::vector<std::string> causes;
  for (const FfmpegPlace& place : ffmpeg_places()) {
    try {
      return load_ffmpeg_from(place);
    } catch (const std::runtime_error& error) {
      // The loader names the file by its path if it has found it.
      const std::string name = os::library_file_name("avformat", place.binding.avformat);
      if (std::string_view(error.what()).starts_with(name + ':')) continue;
      std::string cause =
          fmt::format("FFmpeg {} cannot be loaded ({})", place.binding.release(), error.what());
      if (std::ranges::find(causes, cause) == causes.end()) causes.push_back(std::move(cause));
    }
  }
  if (causes.empty()) causes.emplace_back("no such version is installed");
  fail(ErrorKind::Unsupported,
       "video, and pictures other than JPEG and PNG, need the shared libraries of FFmpeg {}, but "
       "{}. Install them, as the package ffmpeg of apt or conda does, or build Ferrule from source "
       "for the version that you have",
       supported_ffmpeg_releases(), fmt::to_string(fmt::join(causes, ", and ")));
}

/// Never destroyed, since a source may still be read while the process exits.
const LoadedFfmpeg& loaded_ffmpeg() {
  static const LoadedFfmpeg& loaded = *new LoadedFfmpeg(load_first_ffmpeg());
  return loaded;
}

}  // namespace

const FfmpegBinding& load_ffmpeg() { return loaded_ffmpeg().place.binding; }

void* ffmpeg_symbol(const char* name) {
  for (const os::SharedLibrary& library : {loaded_ffmpeg().avformat, loaded_ffmpeg().swscale}) {
    if (void* symbol = library.symbol(name)) return symbol;
  }
  fail(ErrorKind::Unsupported, "the installed FFmpeg lacks {}", name);
}

void load_ffmpeg_devices() {
  const FfmpegPlace& place = loaded_ffmpeg().place;
  [[maybe_unused]] static const bool is_loaded = [&] {
    try {
      const os::SharedLibrary library(place.file("avdevice", place.binding.avdevice));
      reinterpret_cast<void (*)()>(library.symbol("avdevice_register_all"))();
      return true;
    } catch (const std::runtime_error& error) {
      fail(ErrorKind::Unsupported,
           "a camera needs the libavdevice of FFmpeg {}, which cannot be loaded ({}). Install it",
           place.binding.release(), error.what());
    }
  }();
}

}  // namespace ferrule::stream
