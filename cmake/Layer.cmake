# ferrule_layer(NAME [FOLDER path] [WITHOUT subfolder...] [USES layer...] [LIBRARIES target...]
#               [BY_FOLDER])
#
# Makes the object library ferrule_NAME of every source under src/NAME, or under src/FOLDER. Its
# include path holds only its own files and those of the layers that it uses, so an include that
# goes against the layering does not compile. Layers are object libraries because operators and
# back ends register themselves, and a linker would drop them from an archive.
function(ferrule_layer name)
  cmake_parse_arguments(LAYER "BY_FOLDER" "FOLDER" "WITHOUT;USES;LIBRARIES" ${ARGN})
  if(NOT LAYER_FOLDER)
    set(LAYER_FOLDER ${name})
  endif()
  set(folder ${PROJECT_SOURCE_DIR}/src/${LAYER_FOLDER})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  set(visible ${LAYER_FOLDER})
  if(LAYER_WITHOUT)
    file(GLOB visible CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src ${folder}/*)
  endif()
  foreach(subfolder ${LAYER_WITHOUT})
    list(FILTER sources EXCLUDE REGEX "/src/${LAYER_FOLDER}/${subfolder}/")
    list(REMOVE_ITEM visible ${LAYER_FOLDER}/${subfolder})
  endforeach()
  list(FILTER sources EXCLUDE REGEX "/kernels/simd/") # See SimdKernels.cmake.
  list(FILTER sources EXCLUDE REGEX "/cuda/plugin/") # A library of its own.
  if(ferrule_left_out)
    list(FILTER sources EXCLUDE REGEX "${ferrule_left_out}")
  endif()
  if(NOT sources)
    set(sources ${PROJECT_BINARY_DIR}/empty.cpp)
    file(CONFIGURE OUTPUT ${sources} CONTENT "")
  endif()
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(REMOVE_RECURSE ${view})
  foreach(path ${visible})
    get_filename_component(parent ${view}/${path} DIRECTORY)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${path} ${view}/${path} SYMBOLIC)
  endforeach()

  add_library(ferrule_${name} OBJECT ${sources})
  target_include_directories(ferrule_${name} PUBLIC ${view} ${PROJECT_SOURCE_DIR}/include)
  list(TRANSFORM LAYER_USES PREPEND ferrule_)
  target_link_libraries(ferrule_${name} PUBLIC ferrule_options ${LAYER_USES} ${LAYER_LIBRARIES})
  if(LAYER_BY_FOLDER)
    ferrule_unity(ferrule_${name} BY_FOLDER)
  else()
    ferrule_unity(ferrule_${name})
  endif()
  set_property(GLOBAL APPEND PROPERTY FERRULE_LAYERS ferrule_${name})
endfunction()

# ferrule_unity(TARGET [BY_FOLDER])
#
# With FERRULE_UNITY, compiles the target's sources as one unit, which halves a clean build: most
# of a small file's time goes on the standard headers. Names local to a file must therefore differ
# within its target. BY_FOLDER makes a unit of each folder, for a large target that changes often.
function(ferrule_unity target)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    set(group ${target})
    if("BY_FOLDER" IN_LIST ARGN)
      get_filename_component(folder ${source} DIRECTORY)
      file(RELATIVE_PATH group ${PROJECT_SOURCE_DIR} ${folder})
      string(MAKE_C_IDENTIFIER ${group} group)
    endif()
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${FERRULE_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()
