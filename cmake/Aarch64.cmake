# The toolchain for building on Debian or Ubuntu for 64-bit Arm. Arm's libraries are looked for under
# FERRULE_ARM_ROOT, which scripts/test-arm fills; its programs run in qemu.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES FERRULE_ARM_ROOT)
set(CMAKE_FIND_ROOT_PATH ${FERRULE_ARM_ROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${FERRULE_ARM_ROOT}/usr/include/aarch64-linux-gnu)
set(arm_libraries ${FERRULE_ARM_ROOT}/usr/lib/aarch64-linux-gnu)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${FERRULE_ARM_ROOT})
set(ENV{PKG_CONFIG_LIBDIR} ${arm_libraries}/pkgconfig:${FERRULE_ARM_ROOT}/usr/share/pkgconfig)

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu
                                  -E LD_LIBRARY_PATH=${arm_libraries}
                                  -E GCONV_PATH=${arm_libraries}/gconv)
