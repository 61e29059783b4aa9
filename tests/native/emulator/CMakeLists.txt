# Compiles the CUDA sources as C++, against the emulator headers in this directory.
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
add_library(irisfast_cuda STATIC ${cuda_sources} fibers.cpp runtime.cpp)
target_include_directories(irisfast_cuda BEFORE PRIVATE .)
target_link_libraries(irisfast_cuda PUBLIC irisfast_cpu)
target_compile_definitions(irisfast_cuda PRIVATE IRISFAST_BUILT_FOR_HOPPER=1)
# With _FORTIFY_SOURCE, longjmp aborts when it switches stacks.
target_compile_options(irisfast_cuda PRIVATE -O2 -U_FORTIFY_SOURCE -fno-strict-aliasing -Wno-unknown-pragmas)
