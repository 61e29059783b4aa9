#define IRISFAST_ISA avx2
#include "cpu/simd/avx2.h"

#include "cpu/kernels/table.h"

constinit const irisfast::cpu::KernelTable irisfast::cpu::kAvx2 = avx2::make_kernel_table("avx2");
