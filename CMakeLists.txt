cmake_minimum_required(VERSION 3.24)
project(irisfast LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

option(IRISFAST_PYTHON "Build the Python extension" ON)
set(IRISFAST_CUDA AUTO CACHE STRING "AUTO (if nvcc is found), ON, OFF, or EMULATED (runs the CUDA sources on the CPU, for tests)")
set(IRISFAST_CUDA_TARGETS "80;89;90;100;120" CACHE STRING "Compute capabilities to compile for; those that nvcc does not support are skipped")

file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS csrc/cpu/*.cpp)
list(FILTER cpu_sources EXCLUDE REGEX "/cpu/isa/")

# Only these files are compiled with an instruction set's flags. cpu/isa.cpp dispatches among them at run time.
list(APPEND cpu_sources csrc/cpu/isa/portable.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND cpu_sources csrc/cpu/isa/avx2.cpp csrc/cpu/isa/avx512.cpp csrc/cpu/isa/avx512_zen.cpp)
  set_source_files_properties(csrc/cpu/isa/avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
  set_source_files_properties(csrc/cpu/isa/avx512.cpp csrc/cpu/isa/avx512_zen.cpp PROPERTIES COMPILE_OPTIONS
    "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni;-mavx512vpopcntdq")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND cpu_sources csrc/cpu/isa/neon.cpp)
endif()

add_library(irisfast_cpu STATIC ${cpu_sources})
target_include_directories(irisfast_cpu PUBLIC csrc)
# Contraction into fused multiply-adds would make results depend on the instruction set.
target_compile_options(irisfast_cpu PUBLIC
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno -fno-trapping-math>)

file(GLOB cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu)
if(IRISFAST_CUDA STREQUAL "EMULATED")
  add_subdirectory(tests/native/emulator)
elseif(IRISFAST_CUDA)
  include(csrc/cuda/nvcc.cmake)
endif()

if(IRISFAST_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  target_link_libraries(_core PRIVATE irisfast_cpu)
  if(TARGET irisfast_cuda)
    target_link_libraries(_core PRIVATE irisfast_cuda)
    target_compile_definitions(_core PRIVATE IRISFAST_WITH_CUDA)
  endif()
  install(TARGETS _core DESTINATION irisfast)
endif()
