# Measures the machine that it is built on, so unlike the library it is compiled for that alone.
add_executable(ferrule_peak peak.cpp)
target_compile_options(ferrule_peak PRIVATE -O2 -march=native -ffp-contract=fast)
target_link_libraries(ferrule_peak PRIVATE ferrule_options Threads::Threads)
