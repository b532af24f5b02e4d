# cmake -B build -DCMAKE_PREFIX_PATH=WHERE_POLYACC_IS_INSTALLED && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(example LANGUAGES C CXX)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)

find_package(polyacc 0.1 REQUIRED)
# OPTIONS are those of `polyacc compile`. Without this one, calls as small as ours stay on the host.
polyacc_add_library(kernels kernels.mlir OPTIONS --min-compute 0)

add_executable(from-c main.c)
target_link_libraries(from-c PRIVATE kernels)

# A shared library holds the runtime too.
polyacc_add_library(exact_kernels kernels.mlir SHARED OPTIONS --fp strict --min-compute 0)

add_executable(from-cpp main.cpp)
target_link_libraries(from-cpp PRIVATE exact_kernels)
