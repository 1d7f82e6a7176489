# Fails if a source outside src/base/os uses POSIX, Linux or Windows directly.
#
# usage: cmake -DROOT=CHECKOUT -P check_os_layer.cmake
cmake_minimum_required(VERSION 3.22)

set(headers "(sys|linux|asm|net|netinet|arpa)/[a-z_0-9/]+" alloca cpuid dirent dlfcn elf endian fcntl
            fnmatch glob iconv langinfo libgen link malloc netdb poll pthread pwd sched semaphore
            signal spawn strings termios unistd direct io windows)
# glibc's standard C headers declare these too, so the includes alone would not show them.
set(functions _exit clock_gettime fdopen fileno fseeko ftello getpid gmtime_r isatty localtime_r
              memmem mkdtemp mkstemp nanosleep popen "posix_[a-z]+" "pthread_[a-z_]+" realpath
              "sched_[a-z]+" setenv sigaction strcasecmp strdup strerror_r strncasecmp strptime
              strverscmp sysconf timegm unsetenv usleep)
list(JOIN headers "|" headers)
list(JOIN functions "|" functions)
set(patterns "#include <((${headers})\\.h|csignal)>" "(^|[^A-Za-z0-9_.>])(${functions})\\("
             "\"/(proc|sys|dev)[/\"]" "[^A-Za-z0-9_](ssize_t|off_t|pid_t|PATH_MAX)[^A-Za-z0-9_]")
# MinGW's std::filesystem fails on long paths, and misreads UTF-8. FFmpeg is not used on
# Windows, and the C API's paths are wide there.
set(filesystem_calls "(filesystem|fs)::(canonical|create_[a-z_]+|directory_iterator|equivalent|exists|file_size|is_[a-z_]+|path|remove|rename|(symlink_)?status)\\(")

set(sources)
foreach(folder include src python/src web/core)
  file(GLOB_RECURSE found ${ROOT}/${folder}/*.h ${ROOT}/${folder}/*.cpp ${ROOT}/${folder}/*.cu)
  list(APPEND sources ${found})
endforeach()
list(FILTER sources EXCLUDE REGEX "/src/base/os/(posix/|windows/|cpuid)")
# Modules for glibc's loader, which are built only for Linux.
list(FILTER sources EXCLUDE REGEX "/src/ortapi/loader/")
if(NOT sources)
  message(FATAL_ERROR "There are no sources under \"${ROOT}\".")
endif()

foreach(source ${sources})
  file(READ ${source} text)
  set(refused "${patterns}")
  if(NOT source MATCHES "/pipeline/(ffmpeg/|video/ffmpeg_loader)|/ortapi/slot.h")
    list(APPEND refused "${filesystem_calls}")
  endif()
  foreach(pattern IN LISTS refused)
    if(text MATCHES "${pattern}")
      message(SEND_ERROR "${source} uses `${CMAKE_MATCH_0}`. Go through src/base/os instead.")
    endif()
  endforeach()
endforeach()
