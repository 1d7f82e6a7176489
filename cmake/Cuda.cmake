# Looks for CUDA 13 with cuBLAS and cuDNN 9, and sets ferrule_has_cuda. FERRULE_CUDA may be AUTO, ON
# or OFF.
set(FERRULE_CUDA AUTO CACHE STRING "Build the CUDA plug-in: AUTO, ON or OFF")
set(ferrule_has_cuda OFF)
if(NOT FERRULE_CUDA)
  return()
endif()

find_package(CUDAToolkit 13 QUIET)
if(CUDAToolkit_FOUND)
  find_path(FERRULE_CUDNN_HEADERS cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS}
            PATH_SUFFIXES include)
  # NVIDIA's Python wheels have only the numbered names.
  find_library(FERRULE_CUDNN NAMES libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib)
  find_library(FERRULE_CUBLASLT NAMES libcublasLt.so.13 HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(FERRULE_CUDNN_HEADERS)
  # Fused attention came with 9.13.
  file(STRINGS ${FERRULE_CUDNN_HEADERS}/cudnn_graph.h cudnn_is_recent REGEX SDPA_FWD_DESCRIPTOR)
endif()
if(NOT (CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE AND cudnn_is_recent AND FERRULE_CUDNN
        AND FERRULE_CUBLASLT))
  string(CONCAT need "The CUDA plug-in needs nvcc 13 on the PATH, cuBLAS, and cuDNN 9.13 (name its "
                     "folder in CMAKE_PREFIX_PATH).")
  if(FERRULE_CUDA STREQUAL "AUTO")
    message(STATUS "${need} It is left out.")
    return()
  endif()
  message(FATAL_ERROR "${need}")
endif()
set(ferrule_has_cuda ON)

# What the plug-in, and the stand-in that tests use for it, are compiled from and with.
file(GLOB ferrule_plugin_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cuda/plugin/*.cpp)
file(GLOB ferrule_plugin_kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cuda/plugin/kernels/*.cu)
add_library(ferrule_cuda_headers INTERFACE)
target_include_directories(
  ferrule_cuda_headers INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/layers/base
                                 ${PROJECT_BINARY_DIR}/layers/gpu ${PROJECT_BINARY_DIR}/layers/cuda)
target_include_directories(ferrule_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS}
                                                                 ${FERRULE_CUDNN_HEADERS})

# A sanitizer's build tests the stand-in alone.
if(FERRULE_SANITIZE)
  return()
endif()
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
if(NOT CMAKE_CUDA_ARCHITECTURES)
  # Newer GPUs compile the PTX that is embedded for the last of these.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  # It does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
