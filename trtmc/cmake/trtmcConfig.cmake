# find_package(trtmc), from an installed wheel or an exported folder. docs/deployment.md has its use.
if(CMAKE_VERSION VERSION_LESS 3.21)
  message(FATAL_ERROR "trtmc needs CMake 3.21 or newer")
endif()
if(TARGET trtmc::byok)
  return()
endif()
cmake_policy(PUSH)
cmake_policy(VERSION 3.21)
get_filename_component(_trtmc "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

# An exported folder has it, and the wheel has it in the package beside its own.
find_library(TRTMC_TVM_FFI tvm_ffi PATHS "${_trtmc}/lib" "${_trtmc}/../tvm_ffi/lib" NO_DEFAULT_PATH)
if(NOT TRTMC_TVM_FFI)
  set(trtmc_FOUND FALSE)
  set(trtmc_NOT_FOUND_MESSAGE "There is no libtvm_ffi.so by ${_trtmc}; name it as TRTMC_TVM_FFI")
  cmake_policy(POP)
  return()
endif()
add_library(trtmc::tvm_ffi SHARED IMPORTED)
set_target_properties(trtmc::tvm_ffi PROPERTIES
  IMPORTED_LOCATION "${TRTMC_TVM_FFI}"
  IMPORTED_SONAME libtvm_ffi.so)

add_library(trtmc::byok SHARED IMPORTED)
set_target_properties(trtmc::byok PROPERTIES
  IMPORTED_LOCATION "${_trtmc}/lib/libtrtmc_byok_tvm_ffi.so"
  IMPORTED_SONAME libtrtmc_byok_tvm_ffi.so
  IMPORTED_LINK_DEPENDENT_LIBRARIES trtmc::tvm_ffi
  INTERFACE_INCLUDE_DIRECTORIES "${_trtmc}/include")

# The wheel lies in PREFIX/lib/pythonX.Y/site-packages, and its command in PREFIX/bin.
find_program(TRTMC_COMMAND trtmc HINTS "${_trtmc}/../../../../bin")
unset(_trtmc)

# Makes NAME.so with `trtmc compile`. The target's property TRTMC_LIBRARY is its path.
function(trtmc_add_kernel_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SIGNATURE" "SOURCES;ARCHITECTURES;LAUNCHES;OPTIONS;DEPENDS")
  if(NOT arg_SOURCES OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${name} needs SOURCES, and takes SIGNATURE, ARCHITECTURES, LAUNCHES, OPTIONS and DEPENDS")
  endif()
  if(NOT TRTMC_COMMAND)
    message(FATAL_ERROR "${name} needs the trtmc command; run: pip install 'trtmc[cuda]', or set TRTMC_COMMAND")
  endif()
  set(library "${CMAKE_CURRENT_BINARY_DIR}/${name}.so")
  list(TRANSFORM arg_ARCHITECTURES PREPEND "--arch=")
  list(TRANSFORM arg_LAUNCHES PREPEND "--launch=")
  if(DEFINED arg_SIGNATURE)
    # A build tool's command is one line, so the comments go: each from a # that is in no string.
    string(REGEX REPLACE "(([^#'\"]|\"[^\"\n]*\"|'[^'\n]*')*)#[^\n]*" "\\1" signature "${arg_SIGNATURE}\n#")
    string(REGEX REPLACE "[\r\n]" " " signature "${signature}")
    string(REPLACE "$<" "$<1:$><" signature "${signature}")
    string(REPLACE ";" "\\;" signature "${signature}")
    list(APPEND arg_OPTIONS "--signature=${signature}")
  endif()
  if(CMAKE_CXX_COMPILER)
    set(environment "${CMAKE_COMMAND}" -E env "CXX=${CMAKE_CXX_COMPILER}")
  else()
    set(environment)
  endif()
  add_custom_command(
    OUTPUT "${library}"
    COMMAND ${environment} ${TRTMC_COMMAND} compile ${arg_SOURCES} -o "${library}"
            ${arg_ARCHITECTURES} ${arg_LAUNCHES} ${arg_OPTIONS}
    DEPENDS ${arg_SOURCES} ${arg_DEPENDS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Building the kernel library ${name}.so"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${library}")
  set_target_properties(${name} PROPERTIES TRTMC_LIBRARY "${library}")
endfunction()

cmake_policy(POP)
