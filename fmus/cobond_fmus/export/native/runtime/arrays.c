/* A model's tables have one row for a whole long array. An instance has one for each element. */

#define LONGEST_INDEX 13 /* Brackets, the digits of an int, and the end of the string. */

/* A copy of `count` rows, with `extra` bytes after them. */
COLD static void *repeat_rows(const void *table, size_t size, int count, const CbArray *array,
                              size_t extra) {
    char *rows = malloc((size_t)count * size + extra);
    for (int row = 0, made = 0; rows && made < count; row++)
        for (int left = array->count && array->row == row ? array++->count : 1; left--; made++)
            memcpy(rows + (size_t)made * size, (const char *)table + (size_t)row * size, size);
    return rows;
}

COLD static CbVariable *write_out_variables(const CbModel *m) {
    size_t letters = 0;
    for (const CbArray *a = m->variables_arrays; a->count; a++)
        letters += (size_t)a->count * (strlen(m->variables[a->row].name) + LONGEST_INDEX + 1);
    CbVariable *all =
        repeat_rows(m->variables, sizeof *all, m->variable_count, m->variables_arrays, letters);
    if (!all) return NULL;
    char *name = (char *)(all + m->variable_count);
    int added = 0;
    for (const CbArray *a = m->variables_arrays; a->count; added += a++->count - 1)
        for (int n = 0; n < a->count; n++) {
            CbVariable *element = &all[a->row + added + n];
            if (a->starts) element->start = a->starts[n];
            element->name = name;
            name += 1 + sprintf(name, "%s[%d]%s", m->variables[a->row].name, n + 1, a->closing);
        }
    return all;
}

COLD static CbSwitch *write_out_switches(const CbModel *m) {
    const CbArray *a = m->switch_table_arrays;
    CbSwitch *all = repeat_rows(m->switch_table, sizeof *all, m->switches.count, a, 0);
    for (int added = 0; all && a->count; added += a++->count - 1)
        for (int n = 0; n < a->count && m->switch_table[a->row].missed; n++)
            all[a->row + added + n].missed += n;
    return all;
}

/* Returns 0 if there is not enough memory. */
COLD static int write_out_arrays(Instance *s) {
    CbModel *m = &s->model;
    const int kinks = m->watched_kinks.count + m->timed_kink_count;
    if (m->variables_arrays && !(m->variables = s->own_variables = write_out_variables(m)))
        return 0;
    if (m->switch_table_arrays && !(m->switch_table = s->own_switches = write_out_switches(m)))
        return 0;
    if (!m->kink_table_arrays) return 1;
    s->own_kinks = repeat_rows(m->kink_table, sizeof(CbKink), kinks, m->kink_table_arrays, 0);
    return (m->kink_table = s->own_kinks) != NULL;
}
