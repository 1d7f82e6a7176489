add_executable(ferrule_peak peak.cpp)
target_link_libraries(ferrule_peak PRIVATE ${layers})
