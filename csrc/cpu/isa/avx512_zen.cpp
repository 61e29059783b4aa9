// The AVX-512 kernels, tuned for AMD cores, which have four vector adders and two multipliers.
#define IRISFAST_ISA avx512_zen
#define IRISFAST_SPARE_ADDERS
#include "cpu/simd/avx512.h"

#include "cpu/kernels/table.h"

constinit const irisfast::cpu::KernelTable irisfast::cpu::kAvx512Zen =
    avx512_zen::make_kernel_table("avx512-zen");
