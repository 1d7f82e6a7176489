# Third-party libraries: the system's where it has them, else fetched at the releases named here.
include(${CMAKE_CURRENT_LIST_DIR}/Fetch.cmake)

option(FERRULE_FETCH_ALL "Fetch every library, even those that the system has" OFF)
if(NOT FERRULE_FETCH_ALL)
  find_package(CLI11 2.1 QUIET)
  find_package(fmt 8 QUIET)
  find_package(hwy 1.0 QUIET)
  find_package(nlohmann_json 3.10 QUIET)
  find_package(ZLIB 1.2.9 QUIET)
  find_path(CSV_INCLUDE_DIR csv.h)
  find_library(CSV_LIBRARY csv)
  find_package(FastFloat QUIET)
  find_path(PROTOZERO_INCLUDE_DIR protozero/buffer_string.hpp)
  find_path(XXHASH_INCLUDE_DIR xxhash.h)
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(JPEG QUIET IMPORTED_TARGET libjpeg)
    pkg_check_modules(PUGIXML QUIET IMPORTED_TARGET pugixml>=1.10)
    pkg_check_modules(RE2 QUIET IMPORTED_TARGET re2)
    pkg_check_modules(SPNG QUIET IMPORTED_TARGET spng)
    pkg_check_modules(YAML QUIET IMPORTED_TARGET yaml-cpp>=0.6)
    pkg_check_modules(ZIP QUIET IMPORTED_TARGET libzip>=1.5)
  endif()
  if(FERRULE_BUILD_TESTS)
    find_package(GTest QUIET)
  endif()
endif()

if(NOT TARGET ZLIB::ZLIB OR NOT TARGET PkgConfig::JPEG OR NOT TARGET PkgConfig::SPNG
   OR NOT TARGET PkgConfig::ZIP OR NOT CSV_INCLUDE_DIR OR NOT CSV_LIBRARY)
  enable_language(C)
  set(CMAKE_C_VISIBILITY_PRESET hidden)
endif()
find_package(Threads REQUIRED)

if(NOT TARGET CLI11::CLI11)
  ferrule_fetch(cli11 CLIUtils/CLI11 v2.1.2)
  ferrule_fetched_library(CLI11::CLI11 ${cli11_SOURCE_DIR} INCLUDE include)
endif()

if(CSV_INCLUDE_DIR AND CSV_LIBRARY AND NOT FERRULE_FETCH_ALL)
  add_library(ferrule::csv INTERFACE IMPORTED)
  target_include_directories(ferrule::csv INTERFACE ${CSV_INCLUDE_DIR})
  target_link_libraries(ferrule::csv INTERFACE ${CSV_LIBRARY})
else()
  # Release 3.0.3 with later fixes. The repository has no tags.
  ferrule_fetch(libcsv rgamble/libcsv b1d5212831842ee5869d99bc208a21837e4037d5)
  ferrule_fetched_library(ferrule::csv ${libcsv_SOURCE_DIR} INCLUDE . SOURCES libcsv.c)
endif()

if(NOT TARGET FastFloat::fast_float)
  ferrule_fetch(fast_float fastfloat/fast_float v3.9.0)
  ferrule_fetched_library(FastFloat::fast_float ${fast_float_SOURCE_DIR} INCLUDE include)
endif()

if(NOT TARGET fmt::fmt)
  ferrule_fetch(fmt fmtlib/fmt 9.1.0)
  ferrule_fetched_library(fmt::fmt ${fmt_SOURCE_DIR} INCLUDE include SOURCES src/format.cc)
endif()

if(NOT TARGET hwy::hwy)
  ferrule_fetch(highway google/highway 1.0.3)
  ferrule_fetched_library(hwy::hwy ${highway_SOURCE_DIR} INCLUDE .
                          SOURCES hwy/aligned_allocator.cc hwy/per_target.cc hwy/targets.cc)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  ferrule_fetch(json nlohmann/json v3.11.2)
  ferrule_fetched_library(nlohmann_json::nlohmann_json ${json_SOURCE_DIR} INCLUDE include)
endif()

if(NOT TARGET ZLIB::ZLIB)
  ferrule_fetch(zlib madler/zlib v1.3.1)
  ferrule_fetched_library(ZLIB::ZLIB ${zlib_SOURCE_DIR} INCLUDE .
                          SOURCES adler32.c compress.c crc32.c deflate.c inf*.c trees.c zutil.c)
endif()

if(PROTOZERO_INCLUDE_DIR AND NOT FERRULE_FETCH_ALL)
  add_library(ferrule::protozero INTERFACE IMPORTED)
  target_include_directories(ferrule::protozero INTERFACE ${PROTOZERO_INCLUDE_DIR})
else()
  ferrule_fetch(protozero mapbox/protozero v1.7.1)
  ferrule_fetched_library(ferrule::protozero ${protozero_SOURCE_DIR} INCLUDE include)
endif()

if(XXHASH_INCLUDE_DIR AND NOT FERRULE_FETCH_ALL)
  add_library(ferrule::xxhash INTERFACE IMPORTED)
  target_include_directories(ferrule::xxhash INTERFACE ${XXHASH_INCLUDE_DIR})
else()
  ferrule_fetch(xxhash Cyan4973/xxHash v0.8.1)
  ferrule_fetched_library(ferrule::xxhash ${xxhash_SOURCE_DIR} INCLUDE .)
endif()

if(TARGET PkgConfig::JPEG)
  add_library(ferrule::jpeg ALIAS PkgConfig::JPEG)
else()
  ferrule_fetch(jpeg libjpeg-turbo/libjpeg-turbo 2.1.5)
  ferrule_fetched_project(ferrule::jpeg jpeg ${jpeg_SOURCE_DIR}
                          OPTIONS -DENABLE_SHARED=OFF -DWITH_TURBOJPEG=OFF)
endif()

if(TARGET PkgConfig::PUGIXML)
  add_library(ferrule::pugixml ALIAS PkgConfig::PUGIXML)
elseif(NOT WIN32) # Only video needs it.
  ferrule_fetch(pugixml zeux/pugixml v1.13)
  ferrule_fetched_library(ferrule::pugixml ${pugixml_SOURCE_DIR} INCLUDE src SOURCES src/pugixml.cpp)
endif()

if(TARGET PkgConfig::RE2)
  add_library(ferrule::re2 ALIAS PkgConfig::RE2)
else()
  # From 2023 on, RE2 needs Abseil.
  ferrule_fetch(re2 google/re2 2022-06-01)
  ferrule_fetched_library(ferrule::re2 ${re2_SOURCE_DIR} INCLUDE .
                          SOURCES re2/*.cc util/rune.cc util/strutil.cc USES Threads::Threads)
endif()

if(TARGET PkgConfig::SPNG)
  add_library(ferrule::spng ALIAS PkgConfig::SPNG)
else()
  ferrule_fetch(spng randy408/libspng v0.7.3)
  ferrule_fetched_library(ferrule::spng ${spng_SOURCE_DIR} INCLUDE spng SOURCES spng/spng.c
                          USES ZLIB::ZLIB)
endif()

if(TARGET PkgConfig::YAML)
  add_library(ferrule::yaml ALIAS PkgConfig::YAML)
else()
  ferrule_fetch(yaml jbeder/yaml-cpp yaml-cpp-0.7.0)
  ferrule_fetched_library(ferrule::yaml ${yaml_SOURCE_DIR} INCLUDE include SOURCES src/*.cpp)
endif()

if(TARGET PkgConfig::ZIP)
  add_library(ferrule::zip ALIAS PkgConfig::ZIP)
else()
  ferrule_fetch(libzip nih-at/libzip v1.9.2)
  set(options -DLIBZIP_DO_INSTALL=ON)
  foreach(part BUILD_DOC BUILD_EXAMPLES BUILD_REGRESS BUILD_SHARED_LIBS BUILD_TOOLS ENABLE_BZIP2
               ENABLE_COMMONCRYPTO ENABLE_GNUTLS ENABLE_LZMA ENABLE_MBEDTLS ENABLE_OPENSSL
               ENABLE_WINDOWS_CRYPTO ENABLE_ZSTD)
    list(APPEND options -D${part}=OFF)
  endforeach()
  if(zlib_SOURCE_DIR)
    # A static libzip needs only zlib's headers, so the library that is named need not exist yet.
    list(APPEND options -DZLIB_INCLUDE_DIR=${zlib_SOURCE_DIR} -DZLIB_LIBRARY=z)
  endif()
  ferrule_fetched_project(ferrule::zip zip ${libzip_SOURCE_DIR} OPTIONS ${options} USES ZLIB::ZLIB)
endif()

if(FERRULE_BUILD_TESTS AND NOT TARGET GTest::gmock)
  ferrule_fetch(googletest google/googletest release-1.12.1)
  ferrule_fetched_library(
    GTest::gmock ${googletest_SOURCE_DIR}
    INCLUDE googletest googletest/include googlemock googlemock/include
    SOURCES googletest/src/gtest-all.cc googlemock/src/gmock-all.cc USES Threads::Threads)
  ferrule_fetched_library(GTest::gmock_main ${googletest_SOURCE_DIR} INCLUDE googlemock/include
                          SOURCES googlemock/src/gmock_main.cc USES GTest::gmock)
endif()
