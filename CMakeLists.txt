cmake_minimum_required(VERSION 3.24)
project(tilewright LANGUAGES CXX)

option(TILEWRIGHT_PYTHON "Build the Python extension module" ${SKBUILD})
option(TILEWRIGHT_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/Layers.cmake)

# Lowest layer first. docs/architecture.md says what each one is for.
tl_layer(support)
tl_layer(ir USES support)
tl_layer(arith USES ir)
tl_layer(layout USES arith)
tl_layer(target USES support)
tl_layer(lang USES arith)
tl_layer(analysis USES arith)
tl_layer(passes USES analysis)
tl_layer(sim USES support)

if(TILEWRIGHT_PYTHON)
  add_subdirectory(src/bindings)
endif()

if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
