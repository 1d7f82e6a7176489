# The library that stands in for ONNX Runtime's. It holds the layers itself, so that it works under
# any name and in any folder.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_ortapi SHARED ${sources})
target_include_directories(ferrule_ortapi PRIVATE ${PROJECT_SOURCE_DIR}/src)
ferrule_unity(ferrule_ortapi)

if(WIN32)
  target_sources(ferrule_ortapi PRIVATE onnxruntime.def)
  ferrule_link_unexported(ferrule_ortapi ${engine_layers})
  set_target_properties(ferrule_ortapi PROPERTIES OUTPUT_NAME onnxruntime)
  return()
endif()
target_link_libraries(ferrule_ortapi PRIVATE ${engine_layers})

# A linked program names the version node of the very release that it was linked to, and the loader
# wants that node to exist. The three functions are in none of them, and so satisfy all.
set(nodes "FERRULE { local: _Z*; };\nVERS_1.0 {};\n")
# The range runs far ahead, as the table does.
foreach(minor RANGE 99)
  foreach(patch RANGE 9)
    string(APPEND nodes "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "@nodes@" @ONLY)

# Where the wheel has it, with the CUDA plug-in one folder up.
set(package ${PROJECT_BINARY_DIR}/python/ferrule)
if(TARGET ferrule_cuda_plugin)
  file(MAKE_DIRECTORY ${package})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/libferrule_cuda.so ${package}/libferrule_cuda.so SYMBOLIC)
endif()

# It stays after dlclose: its threads, and the values that a program never released, need its code.
target_link_options(ferrule_ortapi PRIVATE LINKER:--version-script=${version_script}
                    LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(
  ferrule_ortapi
  PROPERTIES OUTPUT_NAME onnxruntime
             SOVERSION 1
             LINK_DEPENDS ${version_script}
             LIBRARY_OUTPUT_DIRECTORY ${package}/lib)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_subdirectory(loader)
endif()
