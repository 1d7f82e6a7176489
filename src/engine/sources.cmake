# What the engine layer needs beyond ferrule_layer. Included from src/CMakeLists.txt.

# A load is mostly checksumming, so that is optimised in every kind of build.
set(checksum_avx2_options -O2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT EMSCRIPTEN)
  list(APPEND checksum_avx2_options -mavx2)
endif()
set_source_files_properties(engine/file/checksum.cpp PROPERTIES COMPILE_OPTIONS -O2
                            SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(engine/file/checksum_avx2.cpp PROPERTIES
                            COMPILE_OPTIONS "${checksum_avx2_options}" SKIP_UNITY_BUILD_INCLUSION ON)

# The key of an engine's cache holds a hash of the library's sources.
file(GLOB_RECURSE hashed CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cpp
     ${PROJECT_SOURCE_DIR}/src/*.h ${PROJECT_SOURCE_DIR}/include/*.h)
list(FILTER hashed EXCLUDE REGEX "/src/(cli|ortapi|tools)/")
list(JOIN hashed "\n" hashed_lines)
set(hashed_list ${CMAKE_CURRENT_BINARY_DIR}/hashed_sources.txt)
set(identity ${CMAKE_CURRENT_BINARY_DIR}/build_identity.cpp)
set(identity_script ${PROJECT_SOURCE_DIR}/cmake/BuildIdentity.cmake)
set(write_identity ${CMAKE_COMMAND} -DLIST=${hashed_list} -DRELEASE=${PROJECT_VERSION}
                   -DOUTPUT=${identity} -P ${identity_script})
file(CONFIGURE OUTPUT ${hashed_list} CONTENT "@hashed_lines@\n" @ONLY)
if(NOT EXISTS ${identity})
  # For tools that read compile_commands.json without a build, as the linter does.
  execute_process(COMMAND ${write_identity} COMMAND_ERROR_IS_FATAL ANY)
endif()
add_custom_command(
  OUTPUT ${identity}
  COMMAND ${write_identity}
  DEPENDS ${hashed} ${hashed_list} ${identity_script}
  COMMENT "Hashing the library's sources"
  VERBATIM)
target_sources(ferrule_engine PRIVATE ${identity})
