// Run-time choice among the copies of a function in a simd folder, one per instruction set.
//
//   IB_PER_ISA(template <class T> void scale(T* values, Index n));  // in a header, in namespace ib
//   namespace ib::IB_ISA { ... }                                    // in simd/scale.cpp
//   IB_DISPATCH(scale<T>)(values, n);                               // anywhere else
//
// Keep standard containers out of simd folders: the sets would share one copy of their code.
#pragma once

namespace ib {

enum class Isa { baseline, avx2, avx512 };

// The widest set that this processor runs.
Isa best_isa();
// best_isa(), unless INFOBOTTLE_ISA names another. Throws if that one cannot run here.
Isa active_isa();
const char* isa_name(Isa isa);

}  // namespace ib

#define IB_PER_ISA(...) \
  namespace baseline {  \
  __VA_ARGS__;          \
  }                     \
  namespace avx2 {      \
  __VA_ARGS__;          \
  }                     \
  namespace avx512 {    \
  __VA_ARGS__;          \
  }                     \
  static_assert(true)

#ifdef __x86_64__
#define IB_DISPATCH(...)                                                \
  (::ib::active_isa() == ::ib::Isa::avx512 ? &::ib::avx512::__VA_ARGS__ \
   : ::ib::active_isa() == ::ib::Isa::avx2 ? &::ib::avx2::__VA_ARGS__   \
                                           : &::ib::baseline::__VA_ARGS__)
#else
#define IB_DISPATCH(...) (&::ib::baseline::__VA_ARGS__)
#endif
