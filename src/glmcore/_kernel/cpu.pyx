"""Which instructions this processor has. Built for the baseline, so it is safe to import anywhere."""

cdef extern from *:
    """
    #if defined(_MSC_VER) && defined(_M_X64)
    #include <intrin.h>
    static int supports_avx2(void) {
        int basic[4], extended[4], needed = 1 << 12 | 1 << 27 | 1 << 28;  /* FMA, OSXSAVE, AVX */
        __cpuid(basic, 1);
        __cpuidex(extended, 7, 0);
        return (basic[2] & needed) == needed && (_xgetbv(0) & 6) == 6 && (extended[1] & 1 << 5) != 0;
    }
    #elif defined(__x86_64__)
    #define supports_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #else
    #define supports_avx2() 0
    #endif
    """
    bint supports_avx2()


def has_avx2():
    return supports_avx2()
