#define IRISFAST_ISA neon
#include "cpu/simd/neon.h"

#include "cpu/kernels/table.h"

constinit const irisfast::cpu::KernelTable irisfast::cpu::kNeon = neon::make_kernel_table("neon");
