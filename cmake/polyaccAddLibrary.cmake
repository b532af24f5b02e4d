# polyacc_add_library(NAME FILE [STATIC | SHARED] [OPTIONS option...])
#
# Makes the library target NAME from an MLIR file. Whatever links it can include NAME.h.
# BUILD_SHARED_LIBS picks the kind if neither is given. OPTIONS go to `polyacc compile`.
function(polyacc_add_library name file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "STATIC;SHARED" "" "OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS OR (arg_STATIC AND arg_SHARED))
    message(FATAL_ERROR
      "usage: polyacc_add_library(NAME FILE [STATIC | SHARED] [OPTIONS option...])")
  endif()

  # The library has no source of its own from which CMake could tell a linker.
  if(CMAKE_C_COMPILER_LOADED)
    set(language C)
  elseif(CMAKE_CXX_COMPILER_LOADED)
    set(language CXX)
  else()
    message(FATAL_ERROR "polyacc_add_library needs a project that enables C or CXX")
  endif()

  get_filename_component(source "${file}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.polyacc")
  set(object "${folder}/${name}.o")
  set(header "${folder}/${name}.h")
  file(MAKE_DIRECTORY "${folder}")
  foreach(product IN ITEMS "${object}" "${header}")
    add_custom_command(OUTPUT "${product}"
      COMMAND polyacc::polyacc compile "${source}" -o "${product}" ${arg_OPTIONS}
      DEPENDS "${source}" "$<TARGET_FILE:polyacc::polyacc>"
      VERBATIM)
  endforeach()

  if(arg_SHARED OR (BUILD_SHARED_LIBS AND NOT arg_STATIC))
    add_library(${name} SHARED "${object}" "${header}")
    # The runtime stays private, and its exit handlers must outlive a dlclose.
    target_link_options(${name} PRIVATE
      "LINKER:--exclude-libs,ALL,-Bsymbolic,--gc-sections,-z,nodelete")
  else()
    add_library(${name} STATIC "${object}" "${header}")
  endif()
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${name} PRIVATE polyacc::runtime)
endfunction()
