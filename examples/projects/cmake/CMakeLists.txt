# A particle simulation, with a program for the CPU, and one for each API that this machine has.
#
#   cmake -B build -DCMAKE_BUILD_TYPE=Release -DSarekc_DIR="$(sarekc cmake-dir)"
#   cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.20)
project(gas C CXX)
set(CMAKE_CXX_STANDARD 17)
enable_testing()

find_package(Sarekc REQUIRED)

# gas.sarek imports cells.sarek, so editing either rebuilds the kernels. OPTIMISE adds fast entries, which the launchers
# take where they apply.
function(add_host api)
  add_executable(${api} ${api}.cpp)
  sarekc_add_kernels(${api} SOURCES kernels/gas.sarek TARGETS ${api} OPTIMISE)
  target_link_libraries(${api} PRIVATE ${ARGN})
  add_test(NAME ${api} COMMAND ${api})
endfunction()

add_host(cpu)

find_package(OpenCL)
if(OpenCL_FOUND)
  add_host(opencl OpenCL::OpenCL)
endif()

find_package(Vulkan)
if(Vulkan_FOUND)
  add_host(vulkan Vulkan::Vulkan)
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_host(cuda)
  target_include_directories(cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
endif()
