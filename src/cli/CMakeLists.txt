# The command holds the layers itself: it needs more than the shared library exports, and it starts
# sooner and works from any folder.
file(GLOB sources CONFIGURE_DEPENDS *.cpp vision/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(ferrule_commands OBJECT ${sources})
include(page/embed.cmake)
ferrule_embed_page(${CMAKE_CURRENT_BINARY_DIR}/page_template.inc)
target_include_directories(ferrule_commands PUBLIC ${PROJECT_SOURCE_DIR}/src
                           PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ferrule_commands PUBLIC ${layers} CLI11::CLI11)
ferrule_unity(ferrule_commands)

add_executable(ferrule_cli main.cpp)
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
target_link_libraries(ferrule_cli PRIVATE ferrule_commands ${layers})

# Nothing here is hot, and CLI11 and the JSON library are slow to optimise fully.
foreach(target ferrule_commands ferrule_cli)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
