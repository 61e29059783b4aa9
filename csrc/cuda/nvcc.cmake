# Defines irisfast_cuda, if there is an nvcc that can compile C++20.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_ARCHITECTURES OFF)  # Older CMake versions do not support sm_90a, so the flags are explicit.
  enable_language(CUDA)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake defines this only from 3.25.2.
endif()
if(NOT CMAKE_CUDA_COMPILER OR CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.0)
  if(IRISFAST_CUDA STREQUAL "AUTO")
    message(STATUS "No working nvcc 12.0 or later was found: building without CUDA")
    return()
  endif()
  message(FATAL_ERROR "IRISFAST_CUDA is ${IRISFAST_CUDA}, but no working nvcc 12.0 or later was found: put one on the PATH, or set IRISFAST_CUDA=OFF")
endif()

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE supported_targets)
set(built_for_hopper 0)
set(target_flags)
foreach(target IN LISTS IRISFAST_CUDA_TARGETS)
  if(supported_targets MATCHES "sm_${target}\n")
    if(target EQUAL 90)
      set(target 90a)  # wgmma requires the architecture-specific target.
      set(built_for_hopper 1)
    endif()
    list(APPEND target_flags -gencode=arch=compute_${target},code=sm_${target})
  endif()
endforeach()
if(80 IN_LIST IRISFAST_CUDA_TARGETS)
  list(APPEND target_flags -gencode=arch=compute_80,code=compute_80)  # The driver compiles this PTX for newer GPUs.
endif()

add_library(irisfast_cuda STATIC ${cuda_sources})
set_target_properties(irisfast_cuda PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF
  CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
target_link_libraries(irisfast_cuda PUBLIC irisfast_cpu)
target_compile_definitions(irisfast_cuda PRIVATE IRISFAST_BUILT_FOR_HOPPER=${built_for_hopper})
# --fmad=false keeps scores and sample positions equal to the CPU's.
target_compile_options(irisfast_cuda PRIVATE --fmad=false ${target_flags})
