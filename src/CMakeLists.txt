ferrule_layer(base LIBRARIES fmt::fmt Threads::Threads)
ferrule_layer(image USES base LIBRARIES ferrule::jpeg ferrule::spng)
ferrule_layer(graph USES base)
ferrule_layer(formats USES graph LIBRARIES ferrule::protozero ZLIB::ZLIB)
ferrule_layer(ops USES graph image LIBRARIES ferrule::re2)
ferrule_layer(passes USES ops)
ferrule_layer(runtime USES ops)
ferrule_layer(cpu USES passes runtime LIBRARIES hwy::hwy)
ferrule_layer(engine USES formats cpu LIBRARIES ferrule::xxhash nlohmann_json::nlohmann_json)

get_property(layers GLOBAL PROPERTY FERRULE_LAYERS)

add_library(ferrule SHARED)
add_library(ferrule::ferrule ALIAS ferrule)
target_link_libraries(ferrule PRIVATE ${layers})
target_include_directories(ferrule PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                          $<INSTALL_INTERFACE:include>)
target_compile_features(ferrule PUBLIC cxx_std_20)
