#define IRISFAST_ISA avx512
#include "cpu/simd/avx512.h"

#include "cpu/kernels/table.h"

constinit const irisfast::cpu::KernelTable irisfast::cpu::kAvx512 = avx512::make_kernel_table("avx512");
