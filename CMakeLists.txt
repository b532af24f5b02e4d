# Builds, tests and installs polyacc for those who use CMake. Cargo describes the build.
cmake_minimum_required(VERSION 3.20)

file(STRINGS Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(polyacc VERSION ${version} LANGUAGES NONE)

set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where the runtime archive and the package are installed")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

find_program(POLYACC_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
set(POLYACC_TARGET_DIR "${PROJECT_SOURCE_DIR}/target" CACHE PATH "Cargo's target folder")

set(cargo "${CMAKE_COMMAND}" -E env "CARGO_TARGET_DIR=${POLYACC_TARGET_DIR}" "${POLYACC_CARGO}")
set(tools "${POLYACC_TARGET_DIR}/release")
set(made "${PROJECT_BINARY_DIR}/made")

add_custom_target(polyacc ALL
  COMMAND ${cargo} build --release --workspace --locked
  COMMAND "${tools}/polyacc" runtime -o "${made}"
  COMMAND "${tools}/polyacc" completions bash > "${made}/polyacc"
  COMMAND "${tools}/polyacc" completions zsh > "${made}/_polyacc"
  COMMAND "${tools}/polyacc" completions fish > "${made}/polyacc.fish"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

add_custom_target(check-polyacc
  COMMAND ${cargo} xtask test
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/polyacc")
configure_package_config_file(cmake/polyaccConfig.cmake.in "${made}/polyaccConfig.cmake"
  INSTALL_DESTINATION "${package}"
  PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file("${made}/polyaccConfigVersion.cmake"
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(PROGRAMS "${tools}/polyacc" "${tools}/polyacc-opt" "${tools}/polyacc-cc" "${tools}/polyacc-fortran" TYPE BIN)
install(PROGRAMS "${tools}/polyacc-cxx" TYPE BIN RENAME polyacc-c++)
install(FILES "${made}/libpolyacc_runtime.a" TYPE LIB)
install(FILES "${made}/polyacc_runtime.h" TYPE INCLUDE)
install(FILES "${made}/polyaccConfig.cmake" "${made}/polyaccConfigVersion.cmake"
  cmake/polyaccAddLibrary.cmake DESTINATION "${package}")
install(FILES "${made}/polyacc" DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install(FILES "${made}/_polyacc" DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
install(FILES "${made}/polyacc.fish" DESTINATION "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC
  REGEX "/(target|build|__pycache__|Cargo\\.lock)$" EXCLUDE)
