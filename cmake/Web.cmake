# What stands in for Dependencies.cmake, Cuda.cmake and Ffmpeg.cmake under Emscripten.
include(${CMAKE_CURRENT_LIST_DIR}/Fetch.cmake)

# The module is fetched by every visitor, so all but the hot loops are compiled for size.
set(CMAKE_CXX_FLAGS_RELEASE "-Oz -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
# The same objects link with threads and without.
add_compile_options(-msimd128 -mnontrapping-fptoint -fwasm-exceptions -pthread)
add_library(ferrule_no_library INTERFACE)
foreach(library Threads::Threads FastFloat::fast_float ferrule::csv ferrule::jpeg
                ferrule::re2 ferrule::spng ferrule::zip)
  add_library(${library} ALIAS ferrule_no_library)
endforeach()

# The sources that need those libraries, a GPU library, files or samples. web/core/absent.cpp answers for
# them.
set(left_out
    base/os/posix/abort base/os/posix/shared_library base/os/posix/text_decoder formats/csv/ formats/npy/
    formats/images/jpeg formats/images/png ops/text/regex ops/text/tokenizer ops/vision/image_decoder
    quantization/calibration/ backends/gpu/libraries backends/cuda/ backends/webgpu/native/
    engine/build/batched_samples)
# Rare operators, for which the module's budget of a megabyte has no room.
list(APPEND left_out
     ops/generation/ ops/attention/sparse ops/attention/gated_delta_net ops/legacy/forerunners
     ops/math/inverse ops/quant/fp_q4 ops/signal/time_warping ops/tensor/unfold ops/text/murmur_hash
     ops/vision/crop_and_resize)
list(JOIN left_out "|" left_out)
set(ferrule_left_out "/src/(${left_out})")

# ferrule_web_headers(TARGET ENTRY NAME REPOSITORY TAG FOLDER)
#
# Makes TARGET of the system's headers under ENTRY, or else of those in FOLDER of a fetched release.
# They are reached through a link: the rest of the system's headers are for another architecture.
function(ferrule_web_headers target entry name repository tag folder)
  find_path(FERRULE_HEADERS_${name} ${entry} PATHS /usr/local/include /usr/include
            NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  set(found ${FERRULE_HEADERS_${name}})
  if(NOT found)
    ferrule_fetch(${name} ${repository} ${tag})
    set(found ${${name}_SOURCE_DIR}/${folder})
  endif()
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/headers)
  file(CREATE_LINK ${found}/${entry} ${PROJECT_BINARY_DIR}/headers/${entry} SYMBOLIC)
  ferrule_fetched_library(${target} ${PROJECT_BINARY_DIR} INCLUDE headers)
endfunction()

ferrule_web_headers(fmt::fmt fmt fmt fmtlib/fmt 9.1.0 include)
ferrule_web_headers(hwy::hwy hwy highway google/highway 1.0.3 .)
ferrule_web_headers(nlohmann_json::nlohmann_json nlohmann json nlohmann/json v3.11.2 include)
ferrule_web_headers(ferrule::protozero protozero protozero mapbox/protozero v1.7.1 include)
ferrule_web_headers(ferrule::xxhash xxhash.h xxhash Cyan4973/xxHash v0.8.1 .)
# Each of these keeps the C++ library's locales or streams out of the module.
add_compile_definitions(FMT_STATIC_THOUSANDS_SEPARATOR=',' JSON_NO_IO)
