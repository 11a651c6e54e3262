/* Making and freeing a solver's integrator. */

EXPORT void adapter_free(Solver *solver) {
    Workspace *w = solver->work;
    if (!w) return;
    destroy(w->integrator);
    free(w->loaded);
    free(w->variables);
    free(w->switch_table);
    free(w);
    solver->work = NULL;
}

static CbModel lay_out(const Solver *solver) {
    size_t inputs = 0, n = 0, indicators = 0;
    EACH_FMU(f, solver) {
        f->first_input = inputs, f->first_state = n, f->first_indicator = indicators;
        inputs += f->curved.size, n += f->states.size, indicators += f->indicator_count;
    }
    const int point = (int)(1 + inputs + n), variables = point + (int)n;
    return (CbModel){
        .token = "",
        .variable_count = variables,
        .value_count = variables + (int)indicators,
        .inputs = {1, (int)inputs},
        .states = {1 + (int)inputs, (int)n},
        .discretes = {point, 0},
        .outputs = {point, 0},
        .derivatives = {point, (int)n},
        .indicators = {variables, (int)indicators},
        .switches = {variables, (int)indicators},
        .event_time = -1,
        .rates = evaluate_rates,
        .monitor = evaluate_indicators,
        .rounding = evaluate_rounding,
        .jacobian = evaluate_jacobian,
        .slopes = (const CbSlopes *)solver->slopes,
        .slope_runs = solver->slope_runs,
    };
}

/* To be called once all the FMUs have left Initialization Mode. `names` are those of the values
 * in `v`, for messages. Returns 0 if there is not enough memory. */
EXPORT int adapter_start(Solver *solver, double start, double tolerance, const char **names) {
    CbModel model = lay_out(solver);
    const size_t n = (size_t)model.states.count, point = (size_t)model.derivatives.first;
    const size_t indicators = (size_t)model.switches.count;
    Workspace *w = solver->work = calloc(1, sizeof *w);
    if (!w) return 0;
    w->point_size = (int)point;
    const size_t probes = 3 * (n + indicators), changes = (size_t)solver->colour_count * n;
    size_t entries = 0;
    for (int run = 0; run < model.slope_runs; run++) entries += (size_t)model.slopes[run].count;
    w->loaded = calloc(2 * point + 2 * n + probes + changes + entries, sizeof(double));
    model.variables = w->variables = calloc(point + n, sizeof(CbVariable));
    model.switch_table = w->switch_table = calloc(indicators + 1, sizeof(CbSwitch));
    if (!w->loaded || !w->variables || !w->switch_table) return 0;
    w->kept = w->loaded + point, w->nominals = w->kept + point, w->differences = w->nominals + n;
    w->probes = w->differences + n, w->changes = w->probes + probes;
    w->jacobian = w->changes + changes;
    for (size_t i = 0; i < point + n; i++) w->variables[i].name = names[i];
    for (size_t i = 0; i < indicators; i++)
        w->switch_table[i] = (CbSwitch){"an event indicator", CB_CONDITION, 0, 0, 0};
    w->integrator = create(&model, "", "", 0, solver, (Function)solver->log);
    if (!w->integrator) return 0;
    w->integrator->memory->completed_time = start;
    return set_experiment(w->integrator, 1, tolerance, start, 0, 0);
}
