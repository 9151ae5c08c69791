// Unpacking the numbers of a block of postings. docs/index-format.md describes the bits.
//
// These functions may read 32 bytes past the last number, and write up to the next multiple of 8 numbers.
#include <stdint.h>
#include <string.h>

// One number, plus 1.
static inline int32_t number_at(const uint8_t* bytes, int width, int place) {
  uint64_t word;
  memcpy(&word, bytes + place * width / 8, sizeof word);
  return 1 + (word >> place * width % 8 & ((1ULL << width) - 1));
}

static inline void unpack_plainly(const uint8_t* bytes, int width, int count, int sums, uint32_t total, int32_t* out) {
  for (int i = 0; i < count; i++) {
    total = (sums ? total : 0) + number_at(bytes, width, i);
    out[i] = total;
  }
}

#if defined(__x86_64__)
#include <immintrin.h>

#define WIDEST_FOR_AVX2 25  // such a number lies within 4 bytes, whichever bit it starts at

// Eight numbers take `width` bytes. Each half of a vector loads four, and moves each one's bytes to a lane of its own.
__attribute__((target("avx2")))
static inline void unpack_with_avx2(const uint8_t* bytes, int width, int count, int sums, int32_t total, int32_t* out) {
  const int half = width / 2;
  const __m256i bits = _mm256_mullo_epi16(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(width));
  const __m256i firsts = _mm256_sub_epi32(_mm256_srli_epi32(bits, 3), _mm256_setr_epi32(0, 0, 0, 0, half, half, half, half));
  const __m256i spread = _mm256_setr_epi64x(0x0404040400000000, 0x0C0C0C0C08080808, 0x0404040400000000, 0x0C0C0C0C08080808);
  const __m256i places = _mm256_add_epi8(_mm256_shuffle_epi8(firsts, spread), _mm256_set1_epi32(0x03020100));
  const __m256i shifts = _mm256_and_si256(bits, _mm256_set1_epi32(7)), mask = _mm256_set1_epi32((1 << width) - 1);
  __m256i earlier = _mm256_set1_epi32(total);
  for (int i = 0; i < count; i += 8, bytes += width) {
    __m256i numbers = _mm256_loadu2_m128i((const __m128i*)(bytes + half), (const __m128i*)bytes);
    numbers = _mm256_and_si256(_mm256_srlv_epi32(_mm256_shuffle_epi8(numbers, places), shifts), mask);
    numbers = _mm256_add_epi32(numbers, _mm256_set1_epi32(1));
    if (sums) {
      numbers = _mm256_add_epi32(numbers, _mm256_slli_si256(numbers, 4));
      numbers = _mm256_add_epi32(numbers, _mm256_slli_si256(numbers, 8));
      const __m256i halves = _mm256_shuffle_epi32(numbers, 0xFF);
      numbers = _mm256_add_epi32(numbers, _mm256_permute2x128_si256(halves, halves, 0x08));
      const __m256i own = _mm256_permutevar8x32_epi32(numbers, _mm256_set1_epi32(7));
      numbers = _mm256_add_epi32(numbers, earlier);
      earlier = _mm256_add_epi32(earlier, own);
    }
    _mm256_storeu_si256((__m256i*)(out + i), numbers);
  }
}
#endif

// Write each of `count` numbers plus 1. With `sums`, write their running total instead, which starts from `total`.
static inline void unpack(const uint8_t* bytes, int width, int count, int sums, int32_t total, int32_t* out) {
#if defined(__x86_64__)
  if (width <= WIDEST_FOR_AVX2 && __builtin_cpu_supports("avx2")) {
    unpack_with_avx2(bytes, width, count, sums, total, out);
    return;
  }
#endif
  unpack_plainly(bytes, width, count, sums, total, out);
}
