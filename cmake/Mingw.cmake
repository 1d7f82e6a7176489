# The toolchain for building on Debian for 64-bit Windows. FERRULE_WINDOWS_SOURCES is the folder of
# libraries' sources that `scripts/setup windows` fills. Programs run in Wine.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
# Only the variant for POSIX threads has std::thread.
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

set(CMAKE_FIND_ROOT_PATH /usr/x86_64-w64-mingw32)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()

if(FERRULE_WINDOWS_SOURCES)
  file(GLOB source_folders RELATIVE ${FERRULE_WINDOWS_SOURCES} ${FERRULE_WINDOWS_SOURCES}/[a-z]*)
  foreach(source_folder ${source_folders})
    string(TOUPPER ${source_folder} source_name)
    set(FETCHCONTENT_SOURCE_DIR_${source_name} ${FERRULE_WINDOWS_SOURCES}/${source_folder})
  endforeach()
endif()

set(CMAKE_CROSSCOMPILING_EMULATOR wine)
