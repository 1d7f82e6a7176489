# Looks for FFmpeg's headers, and sets ferrule_has_ffmpeg. FERRULE_VIDEO may be AUTO, ON or OFF.
# Nothing links to its libraries: they are loaded when a video is first opened.
set(FERRULE_VIDEO AUTO CACHE STRING "Read and write video through FFmpeg: AUTO, ON or OFF")
set(ferrule_has_ffmpeg OFF)
if(NOT FERRULE_VIDEO)
  return()
endif()

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(FFMPEG QUIET libavformat>=58.76 libavcodec libavdevice libavutil libswscale)
endif()
if(FFMPEG_FOUND)
  set(ferrule_has_ffmpeg ON)
elseif(FERRULE_VIDEO STREQUAL "AUTO")
  message(STATUS "Video needs the development packages of FFmpeg 4.4 or newer. It is left out.")
else()
  message(FATAL_ERROR "Video needs the development packages of FFmpeg 4.4 or newer.")
endif()
