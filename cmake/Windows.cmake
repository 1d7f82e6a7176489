# How every target is compiled and linked for Windows, with MinGW.
if(NOT MINGW)
  message(FATAL_ERROR "Only MinGW can build for Windows. Run scripts/build-windows on Debian.")
endif()

# Video and the GPU back ends are left out. src/backends/absent answers for the latter.
set(FERRULE_CUDA OFF CACHE STRING "" FORCE)
set(FERRULE_VIDEO OFF CACHE STRING "" FORCE)
set(ferrule_left_out "/src/backends/gpu/libraries")
# The system's packages are for Linux.
set(FERRULE_FETCH_ALL ON CACHE BOOL "" FORCE)

add_compile_definitions(SPNG_STATIC)
add_compile_definitions(_WIN32_WINNT=0x0A00)
# GCC cannot align the stack to more than 16 bytes here, yet spills AVX registers with aligned moves
# (GCC bug 54412), so the assembler turns them into unaligned ones, which are no slower.
add_compile_options(-Wa,-muse-unaligned-vector-move -Wa,-mbig-obj)
# Otherwise every unit, even one for AVX-512, emits all the inline functions of exported classes.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-keep-inline-dllexport>)
# No DLL of MinGW's is needed, and the same sources give the same file.
add_link_options(-static LINKER:--no-insert-timestamp)
# Programs and their threads get Linux's 8 MiB of stack.
string(APPEND CMAKE_EXE_LINKER_FLAGS " -Wl,--stack,8388608")
set(CMAKE_SHARED_LIBRARY_PREFIX "")

# MinGW's own mathematics runs on the x87 unit. That is several times slower, and its precision is
# a setting of each thread, so a result could depend on which thread computed it.
set(math_exports "")
foreach(name acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
             fma fmod llrint llround log log10 log1p log2 lrint lround nearbyint pow remainder rint
             round sin sinh tan tanh trunc)
  string(APPEND math_exports "${name}\n${name}f\n")
endforeach()
set(math_library ${PROJECT_BINARY_DIR}/libucrt_math.a)
file(CONFIGURE OUTPUT ucrt_math.def
     CONTENT "LIBRARY api-ms-win-crt-math-l1-1-0.dll\nEXPORTS\n@math_exports@" @ONLY)
if(${PROJECT_BINARY_DIR}/ucrt_math.def IS_NEWER_THAN ${math_library})
  execute_process(COMMAND ${CMAKE_DLLTOOL} --input-def ucrt_math.def --output-lib libucrt_math.a
                  WORKING_DIRECTORY ${PROJECT_BINARY_DIR} COMMAND_ERROR_IS_FATAL ANY)
endif()
string(PREPEND CMAKE_CXX_STANDARD_LIBRARIES "\"${math_library}\" ")

# ferrule_link_unexported(TARGET OBJECT_LIBRARY...)
#
# Links the objects without the directives by which they export the C++ API from ferrule.dll.
function(ferrule_link_unexported target)
  set(archive ${target}_objects)
  add_library(${archive} STATIC)
  target_link_libraries(${archive} PRIVATE ${ARGN})
  add_custom_command(TARGET ${archive} POST_BUILD VERBATIM
                     COMMAND ${CMAKE_OBJCOPY} --remove-section=.drectve $<TARGET_FILE:${archive}>)
  target_link_libraries(${target} PRIVATE -Wl,--whole-archive ${archive} -Wl,--no-whole-archive)
  foreach(library ${ARGN})
    foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
      set_property(TARGET ${target} APPEND PROPERTY ${property}
                   $<TARGET_PROPERTY:${library},INTERFACE_${property}>)
    endforeach()
    target_include_directories(${target} SYSTEM PRIVATE
                               $<TARGET_PROPERTY:${library},INTERFACE_SYSTEM_INCLUDE_DIRECTORIES>)
  endforeach()
endfunction()
