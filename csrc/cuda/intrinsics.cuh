// Contains everything that is not plain C++: kernel launches, shared memory and PTX. The test emulator
// replaces this file.
//
// Fragments, in 32-bit words, with g = lane / 4 and t = lane % 4. They are the same for bits and for bytes:
//   a: (row g, word t), (g + 8, t), (g, t + 4), (g + 8, t + 4)
//   b: (column g, word t), (g, t + 4)
//   c: (row g, column 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1), and so on for each 8 columns
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#if defined(__CUDA_ARCH__) && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define IRISFAST_HAS_WGMMA 0
#else
#define IRISFAST_HAS_WGMMA 1
#endif

namespace irisfast::cuda {

template <class... Parameters, class... Arguments>
void enqueue_kernel(void (*kernel)(Parameters...), dim3 grid, int threads, int shared_bytes,
                    cudaStream_t stream, Arguments... arguments) {
  kernel<<<grid, threads, shared_bytes, stream>>>(arguments...);
}

template <class T>
__device__ __forceinline__ T* get_shared_memory() {
  extern __shared__ __align__(128) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}

// Correctly rounded division and square root for bit counts and their ratios. These are the Newton steps of
// `/` and sqrtf without their branch for extreme exponents, which would prevent a thread from overlapping
// consecutive scores.
struct CountMath {
  __device__ __forceinline__ static float divide(float a, float b) {
    float inverse = 0;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b));
    inverse = fmaf(fmaf(-b, inverse, 1.0F), inverse, inverse);
    const float quotient = a * inverse;
    return fmaf(fmaf(-b, quotient, a), inverse, quotient);
  }
  __device__ __forceinline__ static float square_root(float x) {
    float inverse = 0;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    const float estimate = x * inverse;
    return fmaf(fmaf(-estimate, estimate, x), 0.5F * inverse, estimate);
  }
};

// Returns `sum` plus the dot product of four int16 taps and four unsigned bytes.
__device__ __forceinline__ int dot_quad(int first_taps, int last_taps, unsigned pixels, int sum) {
  asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(first_taps), "r"(pixels));
  asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(last_taps), "r"(pixels));
  return sum;
}

// c (16 x 8) += popcount(a & b) over 256 bits.
__device__ __forceinline__ void mma_bits(int* c, const uint4& a, const uint2& b) {
  asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, "
      "%9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

// c (16 x 8) += a . b over 32 signed bytes.
__device__ __forceinline__ void mma_bytes(int* c, const uint4& a, const uint2& b) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
      "%1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

#if IRISFAST_HAS_WGMMA

// Describes 128 columns of 256 bits in shared memory. Column j has words 0 to 3 at start[j] and words 4 to 7
// at start[half + j].
class SharedOperand {
 public:
  __device__ __forceinline__ SharedOperand(const uint4* start, int half)
      : low_(static_cast<unsigned>(__cvta_generic_to_shared(start)) / 16 | half << 16) {}
  __device__ __forceinline__ SharedOperand operator+(int columns) const {
    SharedOperand result = *this;
    result.low_ += columns;
    return result;
  }
  // The descriptor selects no swizzling and a stride of 8 * 16 bytes between groups of 8 columns.
  __device__ __forceinline__ std::uint64_t descriptor() const { return std::uint64_t{8} << 32 | low_; }

 private:
  unsigned low_;
};

// Makes this thread's ordinary stores to shared memory visible to wgmma, after the next barrier.
__device__ __forceinline__ void fence_shared_memory_for_wgmma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

#define IRISFAST_8(c, i)                                                                      \
  "+r"(c[i]), "+r"(c[i + 1]), "+r"(c[i + 2]), "+r"(c[i + 3]), "+r"(c[i + 4]), "+r"(c[i + 5]), \
      "+r"(c[i + 6]), "+r"(c[i + 7])
#define IRISFAST_64(c)                                                                         \
  IRISFAST_8(c, 0), IRISFAST_8(c, 8), IRISFAST_8(c, 16), IRISFAST_8(c, 24), IRISFAST_8(c, 32), \
      IRISFAST_8(c, 40), IRISFAST_8(c, 48), IRISFAST_8(c, 56)

// The a fragments are asm operands, so that they are computed before the fence. Writing them later would
// serialise the products.
__device__ __forceinline__ void wgmma_begin(uint4& a, uint4& b, uint4& c) {
  asm volatile("wgmma.fence.sync.aligned;"
               : "+r"(a.x), "+r"(a.y), "+r"(a.z), "+r"(a.w), "+r"(b.x), "+r"(b.y), "+r"(b.z), "+r"(b.w),
                 "+r"(c.x), "+r"(c.y), "+r"(c.z), "+r"(c.w)::"memory");
}

// c (64 x 128, 16 rows to each of four warps) += popcount(a & b) over 256 bits, between begin and finish.
__device__ __forceinline__ void wgmma_bits(int (&c)[64], const uint4& a, SharedOperand b) {
  asm volatile(
      "{ .reg .pred add; setp.eq.u32 add, 0, 0;"
      "wgmma.mma_async.sync.aligned.m64n128k256.s32.b1.b1.and.popc {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
      "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
      "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
      "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
      "}, {%64, %65, %66, %67}, %68, add; }"
      : IRISFAST_64(c)
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b.descriptor()));
}

// Waits for the products. The accumulators are asm operands, so that the compiler cannot read them earlier.
__device__ __forceinline__ void wgmma_finish(int (&first)[64], int (&second)[64]) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : IRISFAST_64(first), IRISFAST_64(second)::"memory");
}

#undef IRISFAST_64
#undef IRISFAST_8

#endif

}  // namespace irisfast::cuda
