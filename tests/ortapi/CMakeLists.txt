# A program written for ONNX Runtime, compiled against its headers and linked to its library, which
# scripts/setup fetches. tests/python/ortapi runs it on that library and on Ferrule's.
set(cache "$ENV{XDG_CACHE_HOME}")
if(NOT cache)
  set(cache $ENV{HOME}/.cache)
endif()
set(release ${cache}/ferrule/onnxruntime/1.24.2)
if(FERRULE_SANITIZE OR NOT EXISTS ${release})
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ortapi_client ${sources})
target_include_directories(ortapi_client SYSTEM PRIVATE ${release}/include/onnxruntime/core/session)
target_link_libraries(ortapi_client PRIVATE ferrule_options GTest::gmock_main ${CMAKE_DL_LIBS}
                                            ${release}/lib/libonnxruntime.so)
# The sanitizer takes over the heap of the whole process, and so checks the library's use of it.
target_compile_options(ortapi_client PRIVATE -O0 -g1 -fsanitize=address)
target_link_options(ortapi_client PRIVATE -fsanitize=address LINKER:--allow-shlib-undefined)
set_target_properties(ortapi_client PROPERTIES SKIP_BUILD_RPATH ON
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
ferrule_unity(ortapi_client)
