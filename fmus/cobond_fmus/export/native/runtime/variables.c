/* Getting and setting variables, and their directional derivatives. */

COLD static int refuse_reference(const Instance *s, unsigned reference) {
    return refuse(s, "There is no variable with the value reference %u.", reference);
}

/* This FMU's variables are all of one type, so only an empty request for another is sound. */
COLD static int other_type(const Instance *s, size_t count, const char *call) {
    return s && (count == 0 || refuse(s, "%s: all variables are 64-bit floats.", call));
}

/* The switches follow whatever the importer sets, or it could not solve a loop through them. That
 * is only a preview, and fires nothing. An importer that handles events sees no switch move
 * between them, nor before it has handled the one that a step ended on. */
static int previews(const Instance *s) {
    const int mode = s->memory->mode;
    if (mode == STEP) return !s->returns_at_events;
    if (mode != EVENT) return mode == INITIALIZATION || mode == INSTANTIATED;
    for (int i = 0; i < s->model.switches.count; i++)
        if (must_flip(s, i, s->z)) return 0;
    return 1;
}

static int evaluate_for_importer(Instance *s, CbEvaluate *evaluate, double *out) {
    const CbModel *m = &s->model;
    const int mode = s->memory->mode;
    const int preview = m->switches.count && previews(s);
    int done = 1;
    if (preview) {
        copy(s->switches_before, switches(s), m->switches.count);
        done = update_switches(s);
    }
    if (done && m->delayed.count && !s->memory->history_rows) done = start_delays(s);
    /* Not fatal: an importer that iterates may try other inputs. */
    if (done && !evaluate(s, s->v, out)) done = refuse(s, UNSOLVED, s->v[0], s->unsolved->names);
    if (preview) copy(switches(s), s->switches_before, m->switches.count);
    s->memory->mode = mode;
    return done;
}

/* Outputs and derivatives are evaluated only when asked for, and each without the other. */
static inline int calculate(Instance *s, unsigned slot) {
    const CbModel *m = &s->model;
    const int group = within(m->derivatives, slot) ? DERIVATIVES : OUTPUTS;
    if (s->memory->calculated & group) return 1;
    if (group == OUTPUTS) {
        if (!evaluate_for_importer(s, m->calculate, s->v)) return 0;
    } else {
        if (!evaluate_for_importer(s, m->rates, s->stages)) return 0;
        copy(s->v + m->derivatives.first, s->stages, m->states.count);
    }
    s->memory->calculated |= group;
    return 1;
}

/* In model exchange, take each watched kink's present smooth piece as the one to stay in. A knot
 * that has just been passed is moved back by the noise, so that resting on it raises no events. */
static int enter_pieces(Instance *s) {
    const double *z = s->kink_new;
    if (!s->model.watched_kinks.count) return 1;
    if (!evaluate_for_importer(s, s->model.kinks, s->kink_new)) return 0;
    measure_kink_noise(s, z);
    for (int i = 0; i < s->model.watched_kinks.count; i++) {
        const double above = next_knot(s, i, z[i], 1);
        s->kink_high[i] = larger(above, z[i] + s->kink_noise[i]);
        s->kink_low[i] = smaller(next_knot(s, i, above, 0), z[i] - s->kink_noise[i]);
    }
    return 1;
}

/* The kinks' indicators, each positive within its piece, and the next timed kink's time. */
COLD static int calculate_kinks(Instance *s) {
    const CbRange kinks = s->model.watched_kinks;
    const double *z = s->kink_new;
    if (!kink_value_count(&s->model)) return 1;
    if (!evaluate_for_importer(s, s->model.kinks, s->kink_new)) return 0;
    for (int i = 0; i < kinks.count; i++) {
        const double margin = smaller(z[i] - s->kink_low[i], s->kink_high[i] - z[i]);
        s->v[kinks.first + i] = s->co_simulation || !isfinite(margin) ? 1 : margin + 1e-100;
    }
    if (s->model.timed_kink_count) s->v[kinks.first + kinks.count] = next_kink_time(s, z);
    return 1;
}

static inline int get_values(Instance *s, const unsigned *references, size_t count,
                             double *values) {
    for (size_t i = 0; i < count; i++) {
        const unsigned slot = references[i];
        if (slot >= (unsigned)s->model.watched_kinks.first) {
            if (slot >= (unsigned)s->model.variable_count) return refuse_reference(s, slot);
            if (!calculate_kinks(s)) return 0;
        } else if (slot >= (unsigned)s->model.outputs.first && !calculate(s, slot)) {
            return 0;
        }
        values[i] = s->v[slot];
    }
    return 1;
}

COLD static int may_set(const Instance *s, unsigned slot, double value) {
    const CbModel *m = &s->model;
    int modes = INSTANTIATED | INITIALIZATION;
    if (slot >= (unsigned)m->variable_count) return refuse_reference(s, slot);
    if (within(m->inputs, slot)) return 1;
    const CbVariable *variable = &m->variables[slot];
    if (slot == 0 || slot >= (unsigned)m->outputs.first)
        return refuse(s, "%s is calculated, and cannot be set.", variable->name);
    if (isnan(variable->start) && (s->memory->mode & modes))
        return refuse(s, "%s starts from a value that is computed from parameters. Set those.",
                      variable->name);
    if (within(m->parameters, slot)) modes |= EVENT | STEP;
    if (within(m->states, slot) && !s->co_simulation) modes |= EVENT | CONTINUOUS_TIME;
    /* Beyond the standard, co-simulation takes new states and discretes between steps. */
    if (slot >= (unsigned)m->states.first && s->co_simulation) modes |= EVENT | STEP;
    if (!(s->memory->mode & modes))
        return refuse(s, "%s cannot be set %s.", variable->name, mode_name(s->memory->mode));
    if (isnan(value)) return refuse(s, "%s must be a number, not NaN.", variable->name);
    if (value < variable->minimum)
        return refuse(s, "%s is %.15g, but must be at least %.15g.", variable->name, value,
                      variable->minimum);
    if (value > variable->maximum)
        return refuse(s, "%s is %.15g, but must be at most %.15g.", variable->name, value,
                      variable->maximum);
    if (value <= variable->above && isfinite(variable->above))
        return refuse(s, "%s is %.15g, but must be above %.15g.", variable->name, value,
                      variable->above);
    return 1;
}

/* Either all values are set, or none. */
COLD static int set_any_values(Instance *s, const unsigned *references, size_t count,
                               const double *values) {
    for (size_t i = 0; i < count; i++)
        if (!may_set(s, references[i], values[i])) return 0;
    for (size_t i = 0; i < count; i++) s->v[references[i]] = values[i];
    if (s->memory->mode & (INSTANTIATED | INITIALIZATION)) s->model.start(s, s->v, s->v);
    s->memory->calculated = 0;
    skip_past_ticks(s);
    return 1;
}

/* Returns 0, with nothing set, unless all are inputs. */
static inline int set_inputs(Instance *s, const unsigned *references, size_t count,
                             const double *values) {
    const CbRange inputs = s->model.inputs;
    double *v = s->v;
    if (count == 1 && within(inputs, *references)) {
        v[*references] = *values;
    } else {
        for (size_t i = 0; i < count; i++)
            if (!within(inputs, references[i])) return 0;
        for (size_t i = 0; i < count; i++) v[references[i]] = values[i];
    }
    s->memory->calculated = 0;
    return 1;
}

static int check_derivative(const Instance *s, const unsigned *unknowns, size_t unknown_count,
                            const unsigned *knowns, size_t known_count) {
    const CbModel *m = &s->model;
    for (size_t i = 0; i < known_count; i++) {
        if (knowns[i] >= (unsigned)m->variable_count) return refuse_reference(s, knowns[i]);
        if (knowns[i] >= (unsigned)m->outputs.first)
            return refuse(s, "%s is calculated, so nothing has a derivative with respect to it.",
                          m->variables[knowns[i]].name);
    }
    for (size_t i = 0; i < unknown_count; i++) {
        if (unknowns[i] >= (unsigned)m->variable_count) return refuse_reference(s, unknowns[i]);
        if (unknowns[i] < (unsigned)m->states.first)
            return refuse(s, "%s is not calculated, so it has no directional derivative.",
                          m->variables[unknowns[i]].name);
    }
    return 1;
}

static int directional_derivative(Instance *s, const unsigned *unknowns, size_t unknown_count,
                                  const unsigned *knowns, size_t known_count, const double *seed,
                                  double *sensitivity) {
    const CbModel *m = &s->model;
    if (!check_derivative(s, unknowns, unknown_count, knowns, known_count)) return 0;
    memset(s->d, 0, (size_t)m->variable_count * sizeof *s->d);
    for (size_t i = 0; i < known_count; i++) s->d[knowns[i]] += seed[i];
    if (!evaluate_for_importer(s, m->tangent, s->d)) return 0;
    for (size_t i = 0; i < unknown_count; i++) sensitivity[i] = s->d[unknowns[i]];
    return 1;
}
