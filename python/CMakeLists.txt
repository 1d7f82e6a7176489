# The Python package. The target ferrule_python leaves an importable copy in <build>/python, and
# the install component "python" is the content of the wheel.
if(FERRULE_SANITIZE AND FERRULE_PYTHON STREQUAL "AUTO")
  return()  # An ordinary Python cannot load a module that is built with sanitizers.
endif()

if(NOT Python_EXECUTABLE AND NOT DEFINED ENV{VIRTUAL_ENV}
   AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
# From Python 3.12 on, pip's build has the component for the stable ABI, and nanobind then uses it.
find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(Python_FOUND)
  # Asked afresh each time: pip builds in an environment that is new on every run.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import nanobind, numpy; print(nanobind.cmake_dir(), numpy.get_include(), sep=';')"
    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT folders)
  string(CONCAT need "The Python package needs Python 3.10 or newer with its headers, nanobind and "
                     "numpy. Choose an interpreter with -DPython_EXECUTABLE=PATH.")
  if(FERRULE_PYTHON STREQUAL "AUTO")
    message(STATUS "${need} It is left out.")
    return()
  endif()
  message(FATAL_ERROR "${need}")
endif()
list(GET folders 0 nanobind_DIR)
list(GET folders 1 numpy_headers)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/ferrule)

# ferrule_python_module(NAME FOLDER source...)
function(ferrule_python_module name folder)
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN ferrule ${ARGN})
  target_include_directories(${name} PRIVATE src ${PROJECT_BINARY_DIR}/layers/base)
  target_include_directories(${name} SYSTEM PRIVATE ${numpy_headers})
  target_link_libraries(${name} PRIVATE ferrule_options)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder} UNITY_BUILD ON)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
ferrule_python_module(ferrule_python ${package} ${sources})
target_link_libraries(ferrule_python PRIVATE ferrule)
set_target_properties(ferrule_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH $ORIGIN)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Conda's Python has an RPATH to its environment's libraries, which the loader ignores for a module
  # that has a RUNPATH. The module would then load the system's libstdc++, which is too old for the
  # environment's SciPy and FFmpeg. So whatever Python loads gets an RPATH too.
  foreach(target ferrule_python ferrule_ort_link ferrule_alias_link)
    target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  endforeach()
  add_subdirectory(portable)
endif()

# The alias for onnxruntime has an egg-info folder, as a wheel drops any dist-info but its own.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ferrule
     ferrule/*.py ferrule/*.pyi ferrule/py.typed ferrule/PKG-INFO)
foreach(script ${scripts})
  get_filename_component(parent ${package}/${script} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ferrule/${script} ${package}/${script} SYMBOLIC)
endforeach()
# The command comes with the package: `python -m ferrule` starts it.
add_dependencies(ferrule_python ferrule_cli ferrule_ortapi)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin/ferrule ${package}/ferrule SYMBOLIC)

# An installed package finds wgpu-native beside itself. A build's programs find it through this link.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util; print(importlib.util.find_spec('wgpu').origin)"
  OUTPUT_VARIABLE wgpu_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(wgpu_package AND NOT SKBUILD)
  get_filename_component(wgpu_package ${wgpu_package} DIRECTORY)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  file(CREATE_LINK ${wgpu_package}/resources/libwgpu_native-release.so
       ${PROJECT_BINARY_DIR}/lib/libwgpu_native.so SYMBOLIC)
endif()

if(FERRULE_BUILD_TESTS)
  # The tests' oracle. It has its own copy of the operators, which the library does not export.
  ferrule_python_module(_ferrule_interpreter ${CMAKE_CURRENT_BINARY_DIR}
                        ${PROJECT_SOURCE_DIR}/tests/python/interpreter.cpp src/arrays.cpp
                        src/values.cpp)
  target_link_libraries(_ferrule_interpreter PRIVATE ferrule_base ferrule_graph
                                                     ferrule_formats ferrule_ops ferrule_passes)
  add_dependencies(ferrule_python _ferrule_interpreter)
endif()

if(SKBUILD)
  install(TARGETS ferrule_python ferrule ferrule_cli DESTINATION ferrule COMPONENT python)
  install(TARGETS ferrule_ortapi DESTINATION ferrule/lib COMPONENT python)
  if(TARGET ferrule_cuda_plugin)
    add_dependencies(ferrule_python ferrule_cuda_plugin)
    # Where pip puts NVIDIA's wheels, so that the command and the C library find them too.
    set_property(TARGET ferrule_cuda_plugin APPEND PROPERTY INSTALL_RPATH
                 $ORIGIN/../nvidia/cu13/lib $ORIGIN/../nvidia/cudnn/lib)
    install(TARGETS ferrule_cuda_plugin DESTINATION ferrule COMPONENT python)
  endif()
endif()
