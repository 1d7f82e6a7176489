# What `cmake --install` puts in place: the library, its headers, the command, the stand-in for ONNX
# Runtime, and the files that find_package(ferrule) and pkg-config read. python/CMakeLists.txt lays
# out the wheel instead.
if(SKBUILD)
  return()
endif()
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Releases are compatible in source only, so each has a library name of its own.
set_target_properties(ferrule PROPERTIES VERSION ${PROJECT_VERSION})

install(TARGETS ferrule EXPORT ferrule INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ferrule_cli)
if(WIN32)
  install(TARGETS ferrule_ortapi)
else()
  # In a folder of its own, where the loader finds it only when told to.
  install(TARGETS ferrule_ortapi DESTINATION ${CMAKE_INSTALL_LIBDIR}/ferrule)
endif()
if(TARGET ferrule_cuda_plugin)
  install(TARGETS ferrule_cuda_plugin DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ferrule TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

# The headers need only the standard library, so the exported target is the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ferrule)
set(version_file ${PROJECT_BINARY_DIR}/ferruleConfigVersion.cmake)
write_basic_package_version_file(${version_file} COMPATIBILITY SameMajorVersion)
install(EXPORT ferrule NAMESPACE ferrule:: FILE ferruleConfig.cmake DESTINATION ${package_folder})
install(FILES ${version_file} DESTINATION ${package_folder})

# Relative to itself, so that the prefix may be chosen, or moved, later.
file(RELATIVE_PATH prefix_from_pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH header_folder ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/ferrule.pc.in ferrule.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ferrule.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
