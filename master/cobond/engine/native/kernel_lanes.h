/* Several doubles at once. Each lane rounds as a lone double would, so their number changes no
 * result. The slots are padded to a multiple of four, so no loop has a remainder. */

#ifdef __AVX__
enum { LANES = 4 };
#else
enum { LANES = 2 };
#endif

typedef double Lanes __attribute__((vector_size(8 * LANES), aligned(8)));
typedef int64_t Mask __attribute__((vector_size(8 * LANES), aligned(8)));

#define EACH_BLOCK(j, count) for (ptrdiff_t j = 0, end = (count); j < end; j += LANES)
#define AT(buffers, name, j) (*(Lanes *)((buffers).first + (name) * (buffers).stride + (j)))

/* As a local, this spares a loop from reading the kernel's pointers again after every store. */
typedef struct {
    double *first;
    ptrdiff_t stride;
} Buffers;

static inline Buffers buffers(const Kernel *k)
{
    return (Buffers){k->buffer[0], k->buffer[1] - k->buffer[0]};
}

static inline double lesser(double a, double b) { return b < a ? b : a; }
static inline double greater(double a, double b) { return b > a ? b : a; }

static inline Lanes either(Mask is_first, Lanes first, Lanes second)
{
    return (Lanes)((is_first & (Mask)first) | (~is_first & (Mask)second));
}

#if defined __AVX__
static inline Lanes all(double a) { return (Lanes){a, a, a, a}; }
static inline Lanes least(Lanes a, Lanes b) { return __builtin_ia32_minpd256(b, a); }
static inline Lanes most(Lanes a, Lanes b) { return __builtin_ia32_maxpd256(b, a); }
#else
static inline Lanes all(double a) { return (Lanes){a, a}; }
static inline Lanes least(Lanes a, Lanes b) { return either((Mask)(b < a), b, a); }
static inline Lanes most(Lanes a, Lanes b) { return either((Mask)(b > a), b, a); }
#endif

static inline Lanes size_of(Lanes a) { return (Lanes)((Mask)a & INT64_MAX); }

static inline double greatest_lane(Lanes a)
{
    double found = a[0];
    for (int lane = 1; lane < LANES; lane++) found = greater(found, a[lane]);
    return found;
}

/* `a - a` is NaN unless `a` is finite, so these bits are clear until something is not. */
static inline Mask not_finite(Lanes a) { return (Mask)(a - a); }

static inline int any(Mask bits)
{
    int64_t found = 0;
    for (int lane = 0; lane < LANES; lane++) found |= bits[lane];
    return found != 0;
}
