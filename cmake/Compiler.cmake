# Language level, warnings and sanitizers for every target of the project.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The hot loops are hand-written SIMD, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

find_program(FERRULE_CCACHE ccache)
if(FERRULE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let checkouts in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
                                  ${FERRULE_CCACHE})
  set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

# GCC spends up to a quarter of its time collecting its garbage. With memory to spare, it can wait.
cmake_host_system_information(RESULT ferrule_host_mib QUERY TOTAL_PHYSICAL_MEMORY)
cmake_host_system_information(RESULT ferrule_host_cores QUERY NUMBER_OF_LOGICAL_CORES)
math(EXPR ferrule_ample_mib "3500 * ${ferrule_host_cores}")
# Where /proc is missing, CMake counts no cores.
if(ferrule_host_cores GREATER 0 AND ferrule_host_mib GREATER ferrule_ample_mib)
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=1048576>)
endif()

add_library(ferrule_options INTERFACE)
target_compile_options(ferrule_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers
                                                 -Wno-sign-compare)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside std::string, std::optional and std::vector in correct code.
  target_compile_options(ferrule_options INTERFACE -Wno-restrict -Wno-maybe-uninitialized
                                                   -Wno-array-bounds -Wno-stringop-overflow)
endif()
if(FERRULE_WERROR)
  target_compile_options(ferrule_options INTERFACE -Werror)
endif()
if(FERRULE_SANITIZE)
  add_compile_options(-fsanitize=${FERRULE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FERRULE_SANITIZE})
  # Each test program links every layer, which is slow with the default linker on such large code.
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=gold ferrule_has_gold)
  if(ferrule_has_gold AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    add_link_options(-fuse-ld=gold)
  endif()
endif()
