# Lets the installed package run on an older libstdc++ than the one that it is built with.
add_library(ferrule_portable OBJECT EXCLUDE_FROM_ALL condition_wait.cpp)
target_link_options(ferrule_portable INTERFACE
                    LINKER:--wrap=_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE)
if(NOT SKBUILD)
  return()
endif()

# Only a shared libstdc++ has symbol versions.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles(
  "#include \"${CMAKE_CURRENT_SOURCE_DIR}/condition_wait.cpp\"
   int main() { first_condition_wait(nullptr, nullptr); }" ferrule_has_first_condition_wait)
if(ferrule_has_first_condition_wait)
  foreach(target ferrule ferrule_cli ferrule_ortapi)
    target_link_libraries(${target} PRIVATE ferrule_portable)
  endforeach()
endif()
