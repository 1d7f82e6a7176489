# cmake -DNM=nm -DNAMESPACE=avx2 -DOBJECTS=FILE[;FILE...] -P check_symbols.cmake
#
# Fails if the kernels of one instruction set define a weak symbol outside their own namespace or
# Highway's for that set. The linker could choose that copy for code that runs on an older CPU.
execute_process(COMMAND ${NM} --defined-only ${OBJECTS} OUTPUT_VARIABLE symbols
                COMMAND_ERROR_IS_FATAL ANY)

string(LENGTH ${NAMESPACE} length)
set(own "7ferrule3cpu${length}${NAMESPACE}")
if(NOT symbols MATCHES "_ZN${own}8kKernelsE")
  message(FATAL_ERROR "${OBJECTS} does not define the table of ${NAMESPACE} kernels")
endif()

set(highway_avx2 "3hwy6N_AVX2")
set(highway_avx512 "3hwy6N_AVX3")
string(REGEX MATCHALL " [WVu] [^\n]+" shared "${symbols}")
# Windows' objects have no weak symbols: each such function has a section that is named after it.
string(REGEX MATCHALL " t \\.text\\$_Z[^\n]+" sections "${symbols}")
list(TRANSFORM sections REPLACE "\\.text\\$" "")
list(APPEND shared ${sections})
list(FILTER shared EXCLUDE REGEX "^ . _ZZ?NK?(${own}|${highway_${NAMESPACE}})")
# A pointer for exception handling, which holds no code.
list(FILTER shared EXCLUDE REGEX "^ . DW\\.ref\\.")
if(shared)
  list(JOIN shared "\n" lines)
  message(FATAL_ERROR "The ${NAMESPACE} kernels define symbols that other code may use:\n${lines}")
endif()
