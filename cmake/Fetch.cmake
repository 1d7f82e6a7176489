# Builds libraries that the system lacks from pinned sources. For a build without a network, set
# FETCHCONTENT_SOURCE_DIR_<NAME> to a copy of each.
include(FetchContent)

# ferrule_fetch(NAME REPOSITORY TAG)
#
# Downloads a release from GitHub and sets NAME_SOURCE_DIR. Its own CMake files are not used: they
# would add options, tests and install rules to this project.
function(ferrule_fetch name repository tag)
  string(TOUPPER ${name} upper_name)
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper_name})
    message(NOTICE "No usable ${name} is installed: fetching ${repository} ${tag}")
  endif()
  set(is_shallow ON)
  if(tag MATCHES "^[0-9a-f]+$")
    set(is_shallow OFF) # A shallow clone cannot reach a commit by its hash.
  endif()
  FetchContent_Declare(
    ${name}
    GIT_REPOSITORY https://github.com/${repository}.git
    GIT_TAG ${tag}
    GIT_SHALLOW ${is_shallow}
    SOURCE_SUBDIR unused)
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# ferrule_fetched_library(TARGET FOLDER INCLUDE folder... [SOURCES pattern...] [USES target...])
#
# Makes TARGET of files under FOLDER; without SOURCES, of headers only.
function(ferrule_fetched_library target folder)
  cmake_parse_arguments(LIBRARY "" "" "INCLUDE;SOURCES;USES" ${ARGN})
  string(MAKE_C_IDENTIFIER fetched_${target} name)
  list(TRANSFORM LIBRARY_INCLUDE PREPEND ${folder}/)
  if(LIBRARY_SOURCES)
    list(TRANSFORM LIBRARY_SOURCES PREPEND ${folder}/)
    file(GLOB sources ${LIBRARY_SOURCES})
    add_library(${name} STATIC EXCLUDE_FROM_ALL ${sources})
    target_compile_options(${name} PRIVATE -w)
    target_link_libraries(${name} PUBLIC ${LIBRARY_USES})
    target_include_directories(${name} SYSTEM PUBLIC ${LIBRARY_INCLUDE})
  else()
    add_library(${name} INTERFACE)
    target_include_directories(${name} SYSTEM INTERFACE ${LIBRARY_INCLUDE})
  endif()
  add_library(${target} ALIAS ${name})
endfunction()

# ferrule_fetched_project(TARGET LIBRARY FOLDER [OPTIONS option...] [USES target...])
#
# Makes TARGET of the static library libLIBRARY.a, which is built by its own CMake project. That is
# for a library that generates its headers when it is configured.
function(ferrule_fetched_project target library folder)
  cmake_parse_arguments(FETCHED "" "" "OPTIONS;USES" ${ARGN})
  include(ExternalProject)
  set(prefix ${PROJECT_BINARY_DIR}/_deps/${library})
  set(archive ${prefix}/lib/lib${library}.a)
  if(CMAKE_TOOLCHAIN_FILE)
    list(APPEND FETCHED_OPTIONS -DCMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE})
  endif()
  ExternalProject_Add(
    fetched_${library}_build
    SOURCE_DIR ${folder}
    PREFIX ${prefix}
    CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX=${prefix}
               -DCMAKE_INSTALL_LIBDIR:PATH=${prefix}/lib -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER}
               -DCMAKE_C_VISIBILITY_PRESET=hidden -DCMAKE_POLICY_DEFAULT_CMP0063=NEW
               -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DCMAKE_POSITION_INDEPENDENT_CODE=ON
               ${FETCHED_OPTIONS}
    BUILD_BYPRODUCTS ${archive})
  file(MAKE_DIRECTORY ${prefix}/include)
  ferrule_fetched_library(${target} ${prefix} INCLUDE include)
  get_target_property(name ${target} ALIASED_TARGET)
  target_link_libraries(${name} INTERFACE ${archive} ${FETCHED_USES})
  add_dependencies(${name} fetched_${library}_build)
endfunction()
