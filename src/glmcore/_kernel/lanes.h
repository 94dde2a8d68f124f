/* One register of doubles. The kernel's sums are written in these so that their order is fixed
   and no compiler has to reassociate floating-point additions to vectorise them. */
#include <stdint.h>
#include <string.h>

#if defined(__AVX2__)
#include <immintrin.h>
#define LANES 4
typedef __m256d lanes;
#define lanes_splat _mm256_set1_pd
#define lanes_load _mm256_loadu_pd
#define lanes_load_float(p) _mm256_cvtps_pd(_mm_loadu_ps(p))
#define lanes_gather(p, at) _mm256_setr_pd((p)[(at)[0]], (p)[(at)[1]], (p)[(at)[2]], (p)[(at)[3]])
#define lanes_store _mm256_storeu_pd
#define lanes_add _mm256_add_pd
#define lanes_sub _mm256_sub_pd
#define lanes_mul _mm256_mul_pd
#define lanes_fma _mm256_fmadd_pd
#define lanes_max _mm256_max_pd
#define lanes_min _mm256_min_pd
#define lanes_and _mm256_and_pd
#define prefetch(p) _mm_prefetch((const char *)(p), _MM_HINT_T1)
static inline double lanes_sum(lanes v) {
    __m128d half = _mm_add_pd(_mm256_castpd256_pd128(v), _mm256_extractf128_pd(v, 1));
    return _mm_cvtsd_f64(_mm_add_sd(half, _mm_unpackhi_pd(half, half)));
}
static inline lanes lanes_sums(const lanes *v) { /* the sum of each of LANES registers */
    lanes a = _mm256_add_pd(_mm256_unpacklo_pd(v[0], v[1]), _mm256_unpackhi_pd(v[0], v[1]));
    lanes b = _mm256_add_pd(_mm256_unpacklo_pd(v[2], v[3]), _mm256_unpackhi_pd(v[2], v[3]));
    return _mm256_add_pd(_mm256_permute2f128_pd(a, b, 0x21), _mm256_blend_pd(a, b, 12));
}
static inline lanes lanes_hash(lanes total, lanes x, lanes keys) { /* on the bits, as integers */
    __m256i bits = _mm256_castpd_si256(x), folded = _mm256_xor_si256(bits, _mm256_srli_epi64(bits, 32));
    __m256i product = _mm256_mul_epu32(folded, _mm256_castpd_si256(keys));
    return _mm256_castsi256_pd(_mm256_add_epi64(_mm256_castpd_si256(total), product));
}
static inline void lanes_transpose(lanes *v) {
    lanes a = _mm256_unpacklo_pd(v[0], v[1]), b = _mm256_unpackhi_pd(v[0], v[1]);
    lanes c = _mm256_unpacklo_pd(v[2], v[3]), d = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_insertf128_pd(a, _mm256_castpd256_pd128(c), 1);
    v[1] = _mm256_insertf128_pd(b, _mm256_castpd256_pd128(d), 1);
    v[2] = _mm256_permute2f128_pd(a, c, 0x31);
    v[3] = _mm256_permute2f128_pd(b, d, 0x31);
}

#else /* A pair, which compilers keep in one SSE2 or NEON register. */
#define LANES 2
#if defined(__GNUC__)
typedef double lanes __attribute__((vector_size(16)));
#define LANE(v, i) (v)[i]
#define lanes_add(a, b) ((a) + (b))
#define lanes_sub(a, b) ((a) - (b))
#define lanes_mul(a, b) ((a) * (b))
#define prefetch(p) __builtin_prefetch(p, 0, 2)
#else
typedef struct { double lane[2]; } lanes;
#define LANE(v, i) (v).lane[i]
#define lanes_add(a, b) lanes_of(LANE(a, 0) + LANE(b, 0), LANE(a, 1) + LANE(b, 1))
#define lanes_sub(a, b) lanes_of(LANE(a, 0) - LANE(b, 0), LANE(a, 1) - LANE(b, 1))
#define lanes_mul(a, b) lanes_of(LANE(a, 0) * LANE(b, 0), LANE(a, 1) * LANE(b, 1))
#define prefetch(p) ((void)(p))
#endif
static inline lanes lanes_of(double a, double b) { lanes v; LANE(v, 0) = a; LANE(v, 1) = b; return v; }
static inline lanes lanes_splat(double x) { return lanes_of(x, x); }
static inline lanes lanes_load(const void *p) { lanes v; memcpy(&v, p, sizeof v); return v; }
static inline lanes lanes_load_float(const void *p) { float x[2]; memcpy(x, p, sizeof x); return lanes_of(x[0], x[1]); }
static inline lanes lanes_gather(const double *p, const int32_t *at) { return lanes_of(p[at[0]], p[at[1]]); }
static inline void lanes_store(double *p, lanes v) { memcpy(p, &v, sizeof v); }
static inline lanes lanes_fma(lanes a, lanes b, lanes c) { lanes ab = lanes_mul(a, b); return lanes_add(ab, c); }
static inline lanes lanes_max(lanes a, lanes b) {
    return lanes_of(LANE(a, 0) > LANE(b, 0) ? LANE(a, 0) : LANE(b, 0), LANE(a, 1) > LANE(b, 1) ? LANE(a, 1) : LANE(b, 1));
}
static inline lanes lanes_min(lanes a, lanes b) {
    return lanes_of(LANE(a, 0) < LANE(b, 0) ? LANE(a, 0) : LANE(b, 0), LANE(a, 1) < LANE(b, 1) ? LANE(a, 1) : LANE(b, 1));
}
static inline double lanes_sum(lanes v) { return LANE(v, 0) + LANE(v, 1); }
static inline lanes lanes_and(lanes a, lanes b) {
    uint64_t x[2], y[2];
    memcpy(x, &a, 16);
    memcpy(y, &b, 16);
    x[0] &= y[0], x[1] &= y[1];
    memcpy(&a, x, 16);
    return a;
}
static inline lanes lanes_sums(const lanes *v) { return lanes_of(lanes_sum(v[0]), lanes_sum(v[1])); }
static inline lanes lanes_hash(lanes total, lanes x, lanes keys) {
    uint64_t sums[2], bits[2], key[2];
    memcpy(key, &keys, 16);
    memcpy(sums, &total, 16);
    memcpy(bits, &x, 16);
    for (int i = 0; i < 2; i++) sums[i] += (uint64_t)(uint32_t)(bits[i] ^ bits[i] >> 32) * (uint32_t)key[i];
    memcpy(&total, sums, 16);
    return total;
}
static inline void lanes_transpose(lanes *v) {
    lanes first = lanes_of(LANE(v[0], 0), LANE(v[1], 0));
    v[1] = lanes_of(LANE(v[0], 1), LANE(v[1], 1));
    v[0] = first;
}
#endif
