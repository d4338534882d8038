// Whether any lane of one vector is below the same lane of another.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "common/simd/vector.hpp"

namespace ib::IB_ISA {

template <class V>
IB_INLINE bool any_less(V a, V b) {
#if defined(__AVX512F__)
  if constexpr (sizeof(a[0]) == sizeof(float)) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
  } else {
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
  }
#elif defined(__AVX2__)
  return _mm256_movemask_ps(Vector<float>(a < b));
#elif defined(__x86_64__)
  return _mm_movemask_ps(Vector<float>(a < b));
#else
  return sum_lanes(a < b);
#endif
}

}  // namespace ib::IB_ISA
