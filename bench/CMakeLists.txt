add_executable(ferrule_peak peak.cpp)
target_link_libraries(ferrule_peak PRIVATE ${layers})

add_executable(ferrule_schedule schedule.cpp)
target_link_libraries(ferrule_schedule PRIVATE ${layers})

if(ferrule_has_cuda)
  add_executable(ferrule_gpu_time gpu_time.cpp)
  target_link_libraries(ferrule_gpu_time PRIVATE ferrule CUDA::cudart_static)
endif()
