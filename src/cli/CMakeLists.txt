# The command holds the layers itself: it needs more than the shared library exports, and it starts
# sooner and works from any folder.
file(GLOB sources CONFIGURE_DEPENDS *.cpp vision/*.cpp)
add_executable(ferrule_cli ${sources})
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
include(page/embed.cmake)
ferrule_embed_page(${CMAKE_CURRENT_BINARY_DIR}/page_template.inc)
target_include_directories(ferrule_cli PRIVATE ${PROJECT_SOURCE_DIR}/src
                                               ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ferrule_cli PRIVATE ${layers} CLI11::CLI11 ferrule::yaml)
# Nothing here is hot, and CLI11 and the JSON library are slow to optimise fully.
target_compile_options(ferrule_cli PRIVATE $<$<CONFIG:Release>:-O1>)
ferrule_unity(ferrule_cli)
