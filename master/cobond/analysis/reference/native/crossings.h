/* The first zero crossing in a step. CVODE's own search would miss one that is soon reversed. */

#define MAX_DEPTH 48     /* Of subdivisions, which by then have reached the time's resolution. */
#define MAX_SPLITS 20000 /* In one step. An indicator that needs more is noise. */
#define SAFETY 8         /* An indicator is at most this many times as far from its chord as seen. */
/* Where a span is sampled: unevenly, so that no symmetry or period hides a crossing. */
static const double NODES[2] = {0.309, 0.637};

/* Bring the FMU to a time within CVODE's last step. */
static int interpolate(Solver *s, double local) {
    return !s->CVodeGetDky(s->method, local, 0, s->between) &&
           load(s, to_time(s, local), s->N_VGetArrayPointer(s->between));
}

/* Each is positive until its event is due. */
static int get_margins(Solver *s, double local, double *margins) {
    if (!interpolate(s, local) || s->fmi3GetEventIndicators(s->fmu, margins, s->indicator_count))
        return 0;
    for (size_t i = 0; i < s->indicator_count; i++)
        margins[i] = isfinite(margins[i]) ? s->side[i] * margins[i] : 1;
    return 1;
}

static int any_negative(const Solver *s, const double *margins) {
    for (size_t i = 0; i < s->indicator_count; i++)
        if (margins[i] < 0) return 1;
    return 0;
}

/* Whether a margin surely stays positive, or surely crosses zero just once. */
static int is_resolved(double first, double second, double third, double last) {
    const double change = last - first;
    const double deviation = SAFETY * fmax(fabs(second - first - NODES[0] * change),
                                           fabs(third - first - NODES[1] * change));
    if (last < 0) return deviation <= -change / 2;
    return second > 0 && third > 0 && deviation <= (first + last) / 2;
}

typedef enum { CLEAR, CROSSED, LOST } Scan;

/* Scan from `a` to `b`, where the margins are `first` and `last`. If one crosses zero, `crossing`
 * becomes the instant just after that. */
static Scan scan(Solver *s, double a, const double *first, double b, const double *last, int depth,
                 double *crossing) {
    const size_t count = s->indicator_count;
    const double span = s->p->end - s->p->start;
    const double resolution = DBL_EPSILON * fmax(fabs(s->origin) + b, 1e-3 * span);
    double *second = s->margins + 2 * count * (size_t)(depth + 1), *third = second + count;
    if (b - a > resolution && depth < MAX_DEPTH) {
        const double times[] = {a, a + NODES[0] * (b - a), a + NODES[1] * (b - a), b};
        const double *margins[] = {first, second, third, last};
        if (!get_margins(s, times[1], second) || !get_margins(s, times[2], third)) return LOST;
        for (size_t i = 0; i < count; i++) {
            if (is_resolved(first[i], second[i], third[i], last[i])) continue;
            Scan found = ++s->splits > MAX_SPLITS ? LOST : CLEAR;
            for (int k = 0; k < 3 && found == CLEAR; k++)
                found = scan(s, times[k], margins[k], times[k + 1], margins[k + 1], depth + 1,
                             crossing);
            return found;
        }
    }
    if (!any_negative(s, last)) return CLEAR;
    while (b - a > resolution) {
        const double middle = a + (b - a) / 2;
        if (!get_margins(s, middle, second)) return LOST;
        *(any_negative(s, second) ? &b : &a) = middle;
    }
    *crossing = b;
    return CROSSED;
}

/* Scan CVODE's last step, and bring its end, `reached`, forward to the first crossing. */
static Scan scan_step(Solver *s, double *reached) {
    double *first = s->margins, *last = first + s->indicator_count;
    if (!s->indicator_count) return CLEAR;
    if (!get_margins(s, *reached, last)) return LOST;
    s->splits = 0;
    const Scan found = scan(s, s->local, first, *reached, last, 0, reached);
    memcpy(first, last, s->indicator_count * sizeof *first);
    return found;
}
