# The inside of the WebAssembly module. A native build only describes it, for the linter.
file(GLOB sources CONFIGURE_DEPENDS core/*.cpp)
add_library(ferrule_web OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(ferrule_web PRIVATE .)
target_link_libraries(ferrule_web PUBLIC ferrule_vision ferrule_steps)
ferrule_unity(ferrule_web)
# Each module has one of these two.
add_library(ferrule_web_cpu OBJECT EXCLUDE_FROM_ALL cpu/no_gpu.cpp)
add_library(ferrule_web_gpu OBJECT EXCLUDE_FROM_ALL gpu/buffers.cpp gpu/driver.cpp)
foreach(part cpu gpu)
  target_include_directories(ferrule_web_${part} PRIVATE .)
  target_link_libraries(ferrule_web_${part} PUBLIC ferrule_vision ferrule_webgpu)
endforeach()
if(NOT EMSCRIPTEN)
  return()
endif()

# fmt's compiled part, which its headers carry.
file(CONFIGURE OUTPUT fmt.cpp CONTENT [[
#include <fmt/format-inl.h>
template void fmt::detail::vformat_to(fmt::detail::buffer<char>&, fmt::string_view,
                                      fmt::format_args, fmt::detail::locale_ref);
template char fmt::detail::decimal_point_impl<char>(fmt::detail::locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(fmt::detail::locale_ref)
    -> fmt::detail::thousands_sep_result<char>;
]])
target_sources(ferrule_web PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp)

configure_file(package.json package.json @ONLY)
get_property(layers GLOBAL PROPERTY FERRULE_LAYERS)
list(REMOVE_ITEM layers ferrule_gpu ferrule_webgpu)
set(imports ${CMAKE_CURRENT_SOURCE_DIR}/core/imports.js)
# The functions keep their names until scripts/build-web has sorted them.
foreach(target glue glue-threads glue-webgpu)
  add_executable(${target})
  target_link_libraries(${target} PRIVATE ferrule_web ${layers})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${imports})
  target_link_options(
    ${target} PRIVATE -fwasm-exceptions --no-entry --profiling-funcs --js-library=${imports} -sEXPORT_ES6 -sMODULARIZE
    -sFILESYSTEM=0 -sDYNAMIC_EXECUTION=0 -sWASM_BIGINT -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB
    -sINITIAL_MEMORY=16MB -sSTACK_SIZE=4MB -Wl,--stack-first
    -sEXPORTED_FUNCTIONS=_malloc,_free,_ferrule_call -sINCOMING_MODULE_JS_API=instantiateWasm,wasmMemory,print,printErr)
endforeach()
target_link_libraries(glue PRIVATE ferrule_web_cpu)
target_link_libraries(glue-threads PRIVATE ferrule_web_cpu)
target_link_libraries(glue-webgpu PRIVATE ferrule_web_gpu ferrule_gpu ferrule_webgpu)
set(gpu_imports ${CMAKE_CURRENT_SOURCE_DIR}/gpu/imports.js)
set_property(TARGET glue-webgpu APPEND PROPERTY LINK_DEPENDS ${gpu_imports})
# With exports.js the exports keep their names, by which JavaScript makes the entry suspendable.
target_link_options(glue-webgpu PRIVATE -sEXPORTED_RUNTIME_METHODS=wasmMemory --js-library=${gpu_imports}
                    -lexports.js)
target_link_options(glue PRIVATE -sEXPORTED_RUNTIME_METHODS=wasmMemory)
target_link_options(glue-threads PRIVATE -pthread -Wno-pthreads-mem-growth
                    -sEXPORTED_RUNTIME_METHODS=wasmMemory,PThread -sDEFAULT_PTHREAD_STACK_SIZE=1MB
                    -sPTHREAD_POOL_SIZE=Module.workers)
