#define IRISFAST_ISA portable
#include "cpu/simd/portable.h"

#include "cpu/kernels/table.h"

constinit const irisfast::cpu::KernelTable irisfast::cpu::kPortable = portable::make_kernel_table("portable");
