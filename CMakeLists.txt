# A thin wrapper for those who build with CMake. Cargo describes the build.
cmake_minimum_required(VERSION 3.20)
project(polyacc VERSION 0.1.0 LANGUAGES NONE)

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where the runtime archive is installed")
include(GNUInstallDirs)

find_program(POLYACC_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
set(POLYACC_TARGET_DIR "${PROJECT_SOURCE_DIR}/target" CACHE PATH "Cargo's target folder")

set(cargo "${CMAKE_COMMAND}" -E env "CARGO_TARGET_DIR=${POLYACC_TARGET_DIR}" "${POLYACC_CARGO}")
set(tools "${POLYACC_TARGET_DIR}/release")
set(runtime "${PROJECT_BINARY_DIR}/runtime")

add_custom_target(polyacc ALL
  COMMAND ${cargo} build --release --workspace --locked
  COMMAND "${tools}/polyacc" runtime -o "${runtime}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

add_custom_target(check-polyacc
  COMMAND ${cargo} xtask test
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

install(PROGRAMS "${tools}/polyacc" "${tools}/polyacc-opt" TYPE BIN)
install(FILES "${runtime}/libpolyacc_runtime.a" TYPE LIB)
install(FILES "${runtime}/polyacc_runtime.h" TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
