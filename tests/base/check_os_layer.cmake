# Fails if a source outside src/base/os/posix uses POSIX or Linux directly.
#
# usage: cmake -DROOT=CHECKOUT -P check_os_layer.cmake
cmake_minimum_required(VERSION 3.22)

set(headers "(sys|linux|asm|net|netinet|arpa)/[a-z_0-9/]+" alloca cpuid dirent dlfcn elf endian fcntl
            fnmatch glob iconv langinfo libgen link malloc netdb poll pthread pwd sched semaphore
            signal spawn strings termios unistd)
# glibc's standard C headers declare these too, so the includes alone would not show them.
set(functions _exit clock_gettime fdopen fileno fseeko ftello getpid gmtime_r isatty localtime_r
              memmem mkdtemp mkstemp nanosleep popen "posix_[a-z]+" "pthread_[a-z_]+" realpath
              "sched_[a-z]+" setenv sigaction strcasecmp strdup strerror_r strncasecmp strptime
              strverscmp sysconf timegm unsetenv usleep)
list(JOIN headers "|" headers)
list(JOIN functions "|" functions)
set(patterns "#include <((${headers})\\.h|csignal)>" "(^|[^A-Za-z0-9_.>])(${functions})\\("
             "\"/(proc|sys|dev)[/\"]" "[^A-Za-z0-9_](ssize_t|off_t|pid_t|PATH_MAX)[^A-Za-z0-9_]")

set(sources)
foreach(folder include src python/src web/core)
  file(GLOB_RECURSE found ${ROOT}/${folder}/*.h ${ROOT}/${folder}/*.cpp ${ROOT}/${folder}/*.cu)
  list(APPEND sources ${found})
endforeach()
list(FILTER sources EXCLUDE REGEX "/src/base/os/posix/")
if(NOT sources)
  message(FATAL_ERROR "There are no sources under \"${ROOT}\".")
endif()

foreach(source ${sources})
  file(READ ${source} text)
  foreach(pattern IN LISTS patterns)
    if(text MATCHES "${pattern}")
      message(SEND_ERROR "${source} uses `${CMAKE_MATCH_0}`. Go through src/base/os instead.")
    endif()
  endforeach()
endforeach()
