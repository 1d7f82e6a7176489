# The plug-in's own sources, kernels included, compiled for the host and linked with the stand-in.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(TRANSFORM ferrule_plugin_kernels REPLACE "(.+)" "#include \"\\1\"\n" OUTPUT_VARIABLE lines)
list(JOIN lines "" lines)
set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.cpp)
file(CONFIGURE OUTPUT ${kernels} CONTENT "@lines@" @ONLY)

add_library(ferrule_cuda_standin SHARED ${sources} ${ferrule_plugin_sources} ${kernels})
target_include_directories(ferrule_cuda_standin PRIVATE include .)
target_link_libraries(ferrule_cuda_standin PRIVATE ferrule_cuda_headers ferrule_options)
# Kernels reinterpret memory, unroll loops by CUDA's pragma, and pass packs of 32 bytes by value.
target_compile_options(ferrule_cuda_standin PRIVATE -O2 -fno-strict-aliasing -Wno-unknown-pragmas
                                                    -Wno-psabi)
if(FERRULE_SANITIZE STREQUAL "thread")
  # ThreadSanitizer's record of calls would overflow, as a fiber never returns from its first ones.
  target_compile_options(
    ferrule_cuda_standin PRIVATE $<IF:$<CXX_COMPILER_ID:GNU>,--param=tsan-instrument-func-entry-exit=0,-fno-sanitize-thread-func-entry-exit>)
endif()
# It exports CUDA's functions for the example, but calls its own even where CUDA is loaded too.
set_target_properties(ferrule_cuda_standin PROPERTIES CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_options(ferrule_cuda_standin PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined)
ferrule_unity(ferrule_cuda_standin BY_FOLDER)

# The programs that call CUDA themselves, with the stand-in in its place.
foreach(source examples/enqueue.cpp bench/gpu_time.cpp)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name}_on_standin ${PROJECT_SOURCE_DIR}/${source})
  target_link_libraries(${name}_on_standin PRIVATE ferrule ferrule_cuda_standin ferrule_cuda_headers)
  set_target_properties(${name}_on_standin PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
