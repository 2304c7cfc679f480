# A kernel library and two programs that load kernels. docs/deployment.md has the commands.
cmake_minimum_required(VERSION 3.21)
project(trtmc_example CXX)

find_package(trtmc 0.1 REQUIRED)

trtmc_add_kernel_library(identity_copy_kernel
  SOURCES ../identity_copy_kernel.cc ../identity_copy_kernel.cu
  SIGNATURE "x: fp32[*S] -> y: fp32[*S]")
get_target_property(kernel identity_copy_kernel TRTMC_LIBRARY)

set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
add_executable(load_kernel ../load_kernel.cc)
target_link_libraries(load_kernel PRIVATE trtmc::byok)
add_executable(load_folder load_folder.cc)
target_link_libraries(load_folder PRIVATE trtmc::byok)

install(TARGETS load_kernel load_folder)
install(PROGRAMS "${kernel}" DESTINATION lib)
install(IMPORTED_RUNTIME_ARTIFACTS trtmc::byok trtmc::tvm_ffi LIBRARY DESTINATION lib)

enable_testing()
add_test(NAME loads_the_kernel COMMAND load_kernel "${kernel}" run identity)
add_test(NAME names_a_missing_function COMMAND load_kernel "${kernel}" walk identity)
set_tests_properties(names_a_missing_function PROPERTIES
  PASS_REGULAR_EXPRESSION "has no TVM-FFI function 'walk'")
