# Builds with Ferrule's tests, or alone against an installed Ferrule:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(ferrule_examples LANGUAGES CXX)

if(NOT TARGET ferrule::ferrule)
  find_package(ferrule 0.1 REQUIRED)
endif()

foreach(name classify count_cars)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ferrule::ferrule)
endforeach()

find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  add_executable(enqueue enqueue.cpp)
  target_link_libraries(enqueue PRIVATE ferrule::ferrule CUDA::cudart_static)
endif()
