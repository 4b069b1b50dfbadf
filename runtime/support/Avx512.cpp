// Built with -mavx512f, and under the same rules as LineHash.cpp.
#include "runtime/support/HashedCopy.h"

namespace ds::simd {
namespace {

struct Line {
  static constexpr size_t alignment = sizeof(__m512i);

  __m512i words;

  static Line at(const void *bytes) { return {_mm512_loadu_si512(bytes)}; }
  static Line filled(uint32_t value) { return {_mm512_set1_epi64(value)}; }
  void storeTo(void *bytes) const { _mm512_storeu_si512(bytes, words); }
  void streamTo(void *bytes) const {
    _mm512_stream_si512(static_cast<__m512i *>(bytes), words);
  }

  Line operator+(Line other) const {
    return {_mm512_add_epi64(words, other.words)};
  }
  Line operator^(Line other) const { return {words ^ other.words}; }
  Line timesLowHalves(Line other) const {
    return {_mm512_mul_epu32(words, other.words)};
  }
  Line shiftedLeft(int bits) const { return {_mm512_slli_epi64(words, bits)}; }
  Line shiftedRight(int bits) const { return {_mm512_srli_epi64(words, bits)}; }
  Line swappedPairs() const {
    return {_mm512_shuffle_epi32(words, _MM_PERM_BADC)};
  }
};

} // namespace

void copyAndHashByAvx512(LineHash &hash, void *to, const void *from,
                         size_t lines, const void *upcoming, bool streams) {
  copyAndHashBy<Line>(hash, to, from, lines, upcoming, streams);
}

} // namespace ds::simd
