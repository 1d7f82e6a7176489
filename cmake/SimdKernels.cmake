# ferrule_simd_kernels(NAME [FLAG...])
#
# Compiles src/backends/cpu/kernels/simd for one instruction set, into the namespace NAME. The kernels are
# optimised in every build type: unoptimised, they would be very slow, and would leave copies of
# inline functions for the linker to hand to an older CPU.
function(ferrule_simd_kernels name)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/simd/*.cpp)
  set(target ferrule_kernels_${name})
  add_library(${target} OBJECT ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/layers/cpu)
  target_link_libraries(${target} PRIVATE ferrule_base hwy::hwy)
  target_compile_definitions(
    ${target} PRIVATE FERRULE_TARGET=${name} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES
                      HWY_DISABLE_F16C HWY_IS_DEBUG_BUILD=0)
  # Without contraction, a multiply and an add are fused only where the source says so.
  target_compile_options(${target} PRIVATE -O2 -ffp-contract=off -fno-math-errno ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # On x86, GCC otherwise does not interleave the long dependency chains of different vectors.
    set_source_files_properties(${PROJECT_SOURCE_DIR}/src/backends/cpu/kernels/simd/elementwise.cpp
                                PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
  endif()
  if(FERRULE_SANITIZE MATCHES "undefined")
    # These checks on every unrolled step would take many minutes to compile.
    target_compile_options(${target} PRIVATE -fno-sanitize=undefined
                                             -fno-sanitize-address-use-after-scope)
  endif()
  if(FERRULE_SANITIZE MATCHES "fuzzer")
    # Their branches tell the fuzzer little, and counting them would slow every run.
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  endif()
  ferrule_unity(${target})
  set_property(GLOBAL APPEND PROPERTY FERRULE_LAYERS ${target})
endfunction()
