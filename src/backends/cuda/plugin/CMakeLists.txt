# The plug-in holds CUDA's runtime, and needs the driver, cuBLASLt and cuDNN only when it is loaded.
add_library(ferrule_cuda_plugin MODULE ${ferrule_plugin_sources} ${ferrule_plugin_kernels})
target_link_libraries(ferrule_cuda_plugin PRIVATE ferrule_cuda_headers ${FERRULE_CUBLASLT}
                                                  ${FERRULE_CUDNN})
target_compile_options(ferrule_cuda_plugin PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size>)
if(FERRULE_WERROR)
  target_compile_options(ferrule_cuda_plugin PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()
target_link_options(ferrule_cuda_plugin PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
set_target_properties(
  ferrule_cuda_plugin
  PROPERTIES OUTPUT_NAME ferrule_cuda
             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
             CUDA_RUNTIME_LIBRARY Static
             INSTALL_RPATH_USE_LINK_PATH ON)
ferrule_unity(ferrule_cuda_plugin BY_FOLDER)
