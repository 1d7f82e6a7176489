cmake_minimum_required(VERSION 3.22)
project(ferrule VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "An inference engine for ONNX models")

option(FERRULE_BUILD_TESTS "Build the C++ tests" OFF)
option(FERRULE_UNITY "Compile the sources of each folder together" ON)
option(FERRULE_WERROR "Treat compiler warnings as errors" OFF)
set(FERRULE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Ffmpeg.cmake)
include(cmake/Layer.cmake)
include(cmake/VectorKernels.cmake)

add_subdirectory(src)
include(cmake/Install.cmake)

if(FERRULE_PYTHON)
  add_subdirectory(python)
endif()

if(FERRULE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
endif()
