# The command is flags and printing: its include path has only the public API, src/base and its own
# headers. It links the layers statically, so that it starts sooner and works from any folder.
file(GLOB sources CONFIGURE_DEPENDS *.cpp vision/*.cpp)
add_library(ferrule_commands OBJECT ${sources})
set(view ${PROJECT_BINARY_DIR}/layers/cli)
file(MAKE_DIRECTORY ${view})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/cli SYMBOLIC)
target_include_directories(ferrule_commands PUBLIC ${view})
target_link_libraries(ferrule_commands PUBLIC ferrule_base CLI11::CLI11 nlohmann_json::nlohmann_json)
ferrule_unity(ferrule_commands)

add_executable(ferrule_cli)
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(WIN32)
  target_link_libraries(ferrule_cli PRIVATE ferrule_commands)
  ferrule_link_unexported(ferrule_cli ${layers})
else()
  target_link_libraries(ferrule_cli PRIVATE ferrule_commands ${layers})
endif()

# Nothing here is hot, and CLI11 and the JSON library are slow to optimise fully.
target_compile_options(ferrule_commands PRIVATE $<$<CONFIG:Release>:-O1>)
