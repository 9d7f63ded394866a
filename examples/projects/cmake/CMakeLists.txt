# A program for each API that this machine has. Each warms a rod and checks the result.
#
#   cmake -B build -DSarekc_DIR="$(sarekc cmake-dir)" && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.20)
project(heat CXX)
set(CMAKE_CXX_STANDARD 17)
enable_testing()

find_package(Sarekc REQUIRED)

# OPTIMISE adds fast entries, which the launchers for OpenCL and CUDA take where they apply.
find_package(OpenCL)
if(OpenCL_FOUND)
  add_executable(opencl opencl.cpp)
  sarekc_add_kernels(opencl SOURCES kernels/heat.sarek TARGETS opencl OPTIMISE)
  target_link_libraries(opencl PRIVATE OpenCL::OpenCL)
  add_test(NAME opencl COMMAND opencl)
endif()

find_package(Vulkan)
if(Vulkan_FOUND)
  add_executable(vulkan vulkan.cpp)
  sarekc_add_kernels(vulkan SOURCES kernels/heat.sarek TARGETS vulkan)
  target_link_libraries(vulkan PRIVATE Vulkan::Vulkan)
  add_test(NAME vulkan COMMAND vulkan)
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  add_executable(cuda cuda.cpp)
  sarekc_add_kernels(cuda SOURCES kernels/heat.sarek TARGETS cuda OPTIMISE)
  target_include_directories(cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  add_test(NAME cuda COMMAND cuda)
endif()
