# Looks for FFmpeg's headers. FERRULE_VIDEO may be AUTO, ON or OFF. Nothing links to its libraries:
# they are loaded when a video is first opened.
set(FERRULE_VIDEO AUTO CACHE STRING "Read and write video through FFmpeg: AUTO, ON or OFF")
set(FERRULE_FFMPEG_HEADERS "" CACHE STRING
    "Include folders of FFmpeg's other major versions, to support beside the system's")

# The major versions that were found. Each has its include folders in ferrule_ffmpeg_headers_N.
set(ferrule_ffmpeg_releases "")

# Compiles src/pipeline/ffmpeg once for each major version, as a layer with a namespace of its own.
function(ferrule_ffmpeg_layers)
  foreach(release ${ferrule_ffmpeg_releases})
    set(name ffmpeg_${release})
    ferrule_layer(${name} FOLDER pipeline/ffmpeg USES pipeline LIBRARIES ferrule::pugixml)
    target_compile_definitions(ferrule_${name} PRIVATE FERRULE_FFMPEG=${name}
                               INTERFACE FERRULE_HAS_FFMPEG)
    target_include_directories(ferrule_${name} SYSTEM BEFORE
                               PRIVATE ${ferrule_ffmpeg_headers_${release}})
  endforeach()
endfunction()

# The first headers of a major version are the ones that are used.
macro(ferrule_add_ffmpeg avformat_major)
  math(EXPR release "${avformat_major} - 54")
  if(NOT release IN_LIST ferrule_ffmpeg_releases)
    list(APPEND ferrule_ffmpeg_releases ${release})
    set(ferrule_ffmpeg_headers_${release} ${ARGN})
  endif()
endmacro()

if(NOT FERRULE_VIDEO)
  return()
endif()

foreach(folder ${FERRULE_FFMPEG_HEADERS})
  file(GLOB headers ${folder}/libavformat/version*.h)
  set(lines "")
  foreach(header ${headers})
    file(STRINGS ${header} line REGEX "^#define LIBAVFORMAT_VERSION_MAJOR")
    string(APPEND lines "${line}")
  endforeach()
  if(NOT IS_ABSOLUTE ${folder} OR NOT lines MATCHES "[0-9]+")
    message(FATAL_ERROR "FERRULE_FFMPEG_HEADERS takes the absolute paths of folders that hold "
                        "libavformat/version.h, and ${folder} is not one.")
  endif()
  ferrule_add_ffmpeg(${CMAKE_MATCH_0} ${folder})
endforeach()

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(FFMPEG QUIET libavformat>=58.76 libavcodec libavdevice libavutil libswscale)
endif()
if(FFMPEG_FOUND)
  string(REGEX MATCH "^[0-9]+" major ${FFMPEG_libavformat_VERSION})
  ferrule_add_ffmpeg(${major} ${FFMPEG_INCLUDE_DIRS})
endif()

if(ferrule_ffmpeg_releases)
  list(JOIN ferrule_ffmpeg_releases ", " releases)
  message(STATUS "Video is built for FFmpeg ${releases}.")
elseif(FERRULE_VIDEO STREQUAL "AUTO")
  message(STATUS "Video needs the development packages of FFmpeg 4.4 or newer. It is left out.")
else()
  message(FATAL_ERROR "Video needs the development packages of FFmpeg 4.4 or newer.")
endif()
