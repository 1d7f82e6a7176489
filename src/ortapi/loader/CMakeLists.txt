# What puts Ferrule's library in the place of ONNX Runtime's on Linux.
target_sources(ferrule_ortapi PRIVATE bypassed.cpp)

add_library(ferrule_redirect MODULE redirect.cpp static_tls.cpp)
target_link_libraries(ferrule_redirect PRIVATE ferrule_options ${CMAKE_DL_LIBS})
target_compile_options(ferrule_redirect PRIVATE -fno-exceptions -fno-sanitize=all)
target_link_options(ferrule_redirect PRIVATE LINKER:--as-needed -fno-sanitize=all)
set_target_properties(ferrule_redirect PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}/lib)
add_dependencies(ferrule_ortapi ferrule_redirect)

# Programs look for capi/libonnxruntime.so in the Python package, which is in one folder before
# `import onnxruntime` and in another after it. A wheel has no links, so each is an empty library
# that needs the real one.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
function(ferrule_link_to_ortapi name folder way_up)
  add_library(${name} MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE ferrule_ortapi)
  target_link_options(${name} PRIVATE LINKER:--no-as-needed)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME onnxruntime INSTALL_RPATH $ORIGIN/${way_up}/lib
                                           LIBRARY_OUTPUT_DIRECTORY ${package}/${folder})
  add_dependencies(ferrule_ort_links ${name})
  if(SKBUILD)
    install(TARGETS ${name} DESTINATION ferrule/${folder} COMPONENT python)
  endif()
endfunction()
add_custom_target(ferrule_ort_links)
ferrule_link_to_ortapi(ferrule_ort_link ort/capi ../..)
ferrule_link_to_ortapi(ferrule_alias_link ort/_alias/onnxruntime/capi ../../../..)
if(FERRULE_PYTHON)
  # The package's target is made later.
  cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL cmake_language EVAL CODE
                 "if(TARGET ferrule_python)\n add_dependencies(ferrule_python ferrule_ort_links)\n endif()")
endif()

if(SKBUILD)
  install(TARGETS ferrule_redirect DESTINATION ferrule/lib COMPONENT python)
else()
  include(GNUInstallDirs)
  install(TARGETS ferrule_redirect DESTINATION ${CMAKE_INSTALL_LIBDIR}/ferrule)
endif()
