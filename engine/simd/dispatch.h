// A file named *.simd.c is compiled for f32 and f64 on each instruction set (IN_KERNELS is 1), and once more for
// everything else in it (IN_KERNELS is 0):
//
//   #if IN_KERNELS
//   KERNEL(scale)(void *x, int64_t count) { ... }         // written with `real`, `vec` and LANES
//   #else
//   KERNEL_TABLE(scale, void *, int64_t);
//   ... DISPATCH(scale, tape, dtype)(x, count); ...
//   #endif
#pragma once

#define INLINE static inline __attribute__((always_inline, unused))

// The instruction sets of this build, slowest first. tools/rules.bzl has the same list.
#if defined(__x86_64__) && defined(WITHOUT_AVX512)
#define EACH_ISA(apply, name) apply(portable, name) apply(avx2, name)
enum { ISA_COUNT = 2 };
#elif defined(__x86_64__)
#define EACH_ISA(apply, name) apply(portable, name) apply(avx2, name) apply(avx512, name)
enum { ISA_COUNT = 3 };
#elif defined(__aarch64__)
#define EACH_ISA(apply, name) apply(portable, name) apply(neon, name)
enum { ISA_COUNT = 2 };
#else
#define EACH_ISA(apply, name) apply(portable, name)
enum { ISA_COUNT = 1 };
#endif

// The symbol of one instance, such as tgi_scale_avx2_f32. A kernel's name is unique in the library.
#define INSTANCE_NAME(name, isa, bits) PASTE_INSTANCE_NAME(name, isa, bits)
#define PASTE_INSTANCE_NAME(name, isa, bits) tgi_##name##_##isa##_f##bits

#ifdef ISA

#define IN_KERNELS 1
// One kernel calls another, in the same instance, as THIS_INSTANCE(name)(...).
#define THIS_INSTANCE(name) INSTANCE_NAME(name, ISA, REAL_BITS)
#define KERNEL(name) void THIS_INSTANCE(name)

#include "engine/simd/vector.h"

#else

#define IN_KERNELS 0
#define DECLARE_INSTANCES(isa, name) name##_type INSTANCE_NAME(name, isa, 32), INSTANCE_NAME(name, isa, 64);
#define LIST_INSTANCES(isa, name) {INSTANCE_NAME(name, isa, 32), INSTANCE_NAME(name, isa, 64)},
#define KERNEL_TABLE(name, ...)          \
  typedef void name##_type(__VA_ARGS__); \
  EACH_ISA(DECLARE_INSTANCES, name)      \
  static name##_type *const name[ISA_COUNT][2] = {EACH_ISA(LIST_INSTANCES, name)}
#define DISPATCH(name, tape, dtype) (name)[(tape)->isa][(dtype) == TG_F64]

#endif
