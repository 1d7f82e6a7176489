get_property(layers GLOBAL PROPERTY FERRULE_LAYERS)

# All that ctest runs, and no more.
add_custom_target(cpp_tests)

# Optimising a test would take longer than running it. What it tests is optimised as always.
function(ferrule_test_program name)
  add_executable(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE ferrule_test_support ${layers} GTest::gmock_main)
  target_compile_options(${name}_test PRIVATE -O0)
  ferrule_unity(${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  add_dependencies(cpp_tests ${name}_test)
endfunction()

set(system posix)
if(WIN32)
  set(system windows)
endif()
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp support/${system}/*.cpp)
add_library(ferrule_test_support OBJECT ${support_sources})
target_include_directories(ferrule_test_support PUBLIC .)
target_link_libraries(ferrule_test_support PUBLIC ${layers} GTest::gmock)
ferrule_unity(ferrule_test_support)

# One program for each folder, which mirrors src/.
foreach(folder base graph formats ops passes runtime cpu gpu engine text tools vision pipeline)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(WIN32)
    list(FILTER sources EXCLUDE REGEX "/tests/${folder}/posix/")
  endif()
  ferrule_test_program(${folder} ${sources})
endforeach()

# The slowest starts first, so that no core is idle at the end.
set_tests_properties(cpu PROPERTIES COST 100)

foreach(name avx2 avx512)
  if(TARGET ferrule_kernels_${name})
    add_test(NAME ${name}_symbols
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DNAMESPACE=${name}
                     "-DOBJECTS=$<TARGET_OBJECTS:ferrule_kernels_${name}>" -P
                     ${CMAKE_CURRENT_SOURCE_DIR}/cpu/check_symbols.cmake)
  endif()
endforeach()

if(WIN32)
  file(GLOB sources CONFIGURE_DEPENDS windows/*.cpp)
  ferrule_test_program(windows ${sources})
  return()
endif()

# The same cases check the kernels of each GPU back end.
file(GLOB gpu_kernel_tests CONFIGURE_DEPENDS gpu_kernels/*.cpp)

# A Vulkan driver is not built with the sanitizers, and does not free all of its memory.
if(NOT FERRULE_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  file(GLOB sources CONFIGURE_DEPENDS webgpu/*.cpp)
  ferrule_test_program(webgpu ${sources} ${gpu_kernel_tests})
  target_include_directories(webgpu_test PRIVATE webgpu)
  set_tests_properties(webgpu PROPERTIES COST 90 SKIP_RETURN_CODE 77)
endif()

if(ferrule_has_cuda)
  add_subdirectory(cuda/standin)
  # On the stand-in, unless FERRULE_CUDA_LIBRARY names the real plug-in.
  file(GLOB sources CONFIGURE_DEPENDS cuda/*.cpp)
  ferrule_test_program(cuda ${sources} ${gpu_kernel_tests})
  target_include_directories(cuda_test PRIVATE cuda)
  target_compile_definitions(cuda_test PRIVATE STANDIN_PATH="$<TARGET_FILE:ferrule_cuda_standin>")
  target_link_libraries(cuda_test PRIVATE CUDA::cudart_static)
  add_dependencies(cuda_test ferrule_cuda_standin)
  if(NOT FERRULE_SANITIZE)
    # On the real cuDNN, whose heuristics need no GPU.
    ferrule_test_program(cudnn ${CMAKE_CURRENT_SOURCE_DIR}/cuda/cudnn/heuristics_test.cpp
                         ${PROJECT_SOURCE_DIR}/src/backends/cuda/plugin/cudnn_graph.cpp)
    target_link_libraries(cudnn_test PRIVATE ferrule_cuda_headers ${FERRULE_CUDNN})
  endif()
endif()

add_subdirectory(fuzz)
add_subdirectory(ortapi)

add_test(NAME os_layer COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P
                               ${CMAKE_CURRENT_SOURCE_DIR}/base/check_os_layer.cmake)

# Runs folders in the layout of ONNX's backend tests on the reference kernels.
file(GLOB conformance_sources CONFIGURE_DEPENDS conformance/*.cpp)
add_executable(ferrule_conformance ${conformance_sources})
target_include_directories(ferrule_conformance PRIVATE .)
target_link_libraries(
  ferrule_conformance PRIVATE ferrule_base ferrule_graph ferrule_formats ferrule_ops
                              ferrule_passes nlohmann_json::nlohmann_json)
ferrule_unity(ferrule_conformance)

# The benchmarks' helper, which like the tests is only for developers.
add_subdirectory(${PROJECT_SOURCE_DIR}/bench ${PROJECT_BINARY_DIR}/bench)
