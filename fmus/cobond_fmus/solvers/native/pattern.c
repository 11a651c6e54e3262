/* The order in which the stiff solver eliminates the states, and where that leaves entries.
 *
 * The order is by minimum degree on the symmetric pattern (Tinney and Walker): the next state is one
 * with the fewest neighbours left, and eliminating it joins these to each other. Of equals, the one
 * that has waited longest goes first. So a chain is eliminated from both ends by turns, and the
 * processor can work on both at once. As in AMD (Amestoy, Davis and Duff), hubs with very many
 * neighbours are set aside, and come last. */

typedef struct {
    int *neighbours, count, capacity;
    int previous, next; /* In the ring of those with as many neighbours. */
    int is_hub, mark, position;
} Vertex;

COLD static int add_neighbour(Vertex *vertex, int other) {
    if (vertex->count == vertex->capacity) {
        const size_t capacity = 2 * (size_t)vertex->capacity + 4;
        int *grown = capacity < INT_MAX ? realloc(vertex->neighbours, capacity * sizeof(int)) : NULL;
        if (!grown) return 0;
        vertex->neighbours = grown, vertex->capacity = (int)capacity;
    }
    vertex->neighbours[vertex->count++] = other;
    return 1;
}

/* Vertex i loses `gone`, and any neighbour that it has twice, and gains the neighbours of `gone`. */
COLD static int inherit_neighbours(Vertex *graph, int i, int gone) {
    Vertex *vertex = &graph[i];
    const Vertex *from = &graph[gone];
    const int had = vertex->count, more = gone == i ? 0 : from->count;
    int done = 1;
    graph[i].mark = graph[gone].mark = 1;
    vertex->count = 0;
    for (int k = 0; done && k < had + more; k++) {
        const int j = k < had ? vertex->neighbours[k] : from->neighbours[k - had];
        if (!graph[j].mark) done = graph[j].mark = add_neighbour(vertex, j);
    }
    for (int k = 0; k < vertex->count; k++) graph[vertex->neighbours[k]].mark = 0;
    graph[i].mark = graph[gone].mark = 0;
    return done;
}

/* The n vertices are followed by the heads of the rings, one for each count of neighbours. */
COLD static void join_ring(Vertex *graph, int n, int i) {
    const int head = n + graph[i].count, last = graph[head].previous;
    graph[i].previous = last, graph[i].next = head;
    graph[last].next = graph[head].previous = i;
}

COLD static void leave_ring(Vertex *graph, int i) {
    graph[graph[i].previous].next = graph[i].next;
    graph[graph[i].next].previous = graph[i].previous;
}

/* Afterwards each vertex has its position, and only its neighbours that come later. */
COLD static int eliminate(Vertex *graph, int n, int *order) {
    int first_hub = n, fewest = 0;
    for (int head = n; head < 2 * n; head++) graph[head].previous = graph[head].next = head;
    for (int i = 0; i < n; i++) {
        if (!inherit_neighbours(graph, i, i)) return 0;
        graph[i].is_hub = graph[i].count > 10 * sqrt(n);
        if (!graph[i].is_hub) {
            join_ring(graph, n, i);
            continue;
        }
        graph[i].count = 0;
        for (int later = first_hub; later < n; later++)
            if (!add_neighbour(&graph[i], order[later])) return 0;
        order[graph[i].position = --first_hub] = i;
    }
    for (int position = 0; position < first_hub; position++) {
        while (graph[n + fewest].next >= n) fewest++;
        const int i = order[position] = graph[n + fewest].next;
        graph[i].position = position;
        leave_ring(graph, i);
        for (int k = 0; k < graph[i].count; k++) {
            const int j = graph[i].neighbours[k];
            if (graph[j].is_hub) continue;
            leave_ring(graph, j);
            if (!inherit_neighbours(graph, j, i)) return 0;
            join_ring(graph, n, j);
            if (graph[j].count < fewest) fewest = graph[j].count;
        }
    }
    return 1;
}

/* The rows lie in the order of elimination, and so do the columns within each. */
COLD static void lay_out_rows(const Vertex *graph, int n, const int *order, CbRow *rows,
                              int *columns) {
    for (int i = 0; i < n; i++)
        for (int k = 0; k < graph[i].count; k++) rows[graph[i].neighbours[k]].diagonal++;
    for (int position = 0, first = 0; position < n; position++) {
        CbRow *row = &rows[order[position]];
        row->first = row->end = first;
        row->diagonal += first;
        first = row->diagonal + 1 + graph[order[position]].count;
    }
    for (int position = 0; position < n; position++) {
        const int i = order[position];
        for (int e = rows[i].first; e < rows[i].diagonal; e++) columns[rows[columns[e]].end++] = i;
        columns[rows[i].end++] = i;
        for (int k = 0; k < graph[i].count; k++) columns[rows[graph[i].neighbours[k]].end++] = i;
    }
}

COLD static int find_entry(const Vertex *graph, const CbPattern *pattern, int i, int j) {
    int low = pattern->rows[i].first, high = pattern->rows[i].end;
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        if (graph[pattern->columns[middle]].position > graph[j].position) high = middle;
        else low = middle;
    }
    return low;
}

#define EACH_SLOPE(m, i, j)                                                                        \
    for (const CbSlopes *run = (m)->slopes; run && run < (m)->slopes + (m)->slope_runs; run++)     \
        for (int left = run->count, i = run->row, j = run->column; left--;                         \
             i += run->row_step, j += run->column_step)

/* Returns the memory that the pattern points into, or NULL if there is not enough. */
COLD static int *make_sparse_pattern(const CbModel *m, CbPattern *pattern) {
    const int n = m->states.count;
    Vertex *graph = calloc(2 * (size_t)n + 1, sizeof *graph);
    int *order = calloc((size_t)n + 1, sizeof(int)), *memory = NULL, done = graph && order;
    size_t slopes = 0, entries = 0;
    EACH_SLOPE(m, i, j) {
        done = done && add_neighbour(&graph[i], j) && add_neighbour(&graph[j], i);
        slopes++;
    }
    done = done && eliminate(graph, n, order);
    for (int i = 0; done && i < n; i++) entries += 1 + 2 * (size_t)graph[i].count;
    if (done && entries + slopes < INT_MAX)
        memory = calloc(4 * (size_t)n + entries + slopes + 1, sizeof(int));
    if (memory) {
        CbRow *rows = (CbRow *)(memory + n);
        int *columns = memory + 4 * (size_t)n, *places = columns + entries;
        const CbPattern made = {(int)entries, memory, rows, columns, (int)slopes, places};
        memcpy(memory, order, (size_t)n * sizeof(int));
        lay_out_rows(graph, n, order, rows, columns);
        EACH_SLOPE(m, i, j) *places++ = find_entry(graph, &made, i, j);
        *pattern = made;
    }
    for (int i = 0; graph && i < n; i++) free(graph[i].neighbours);
    free(graph);
    free(order);
    return memory;
}

/* The columns are left to `measure_jacobian`, so that their memory is touched only if needed. */
COLD static int *make_full_pattern(int n, CbPattern *pattern) {
    if (n && n > INT_MAX / n) return NULL;
    int *order = calloc((size_t)n * (size_t)(n + 4) + 1, sizeof(int));
    if (!order) return NULL;
    CbRow *rows = (CbRow *)(order + n * n + n);
    for (int i = 0; i < n; i++) {
        const CbRow row = {i * n, i * n + i, i * n + n};
        order[i] = i;
        rows[i] = row;
    }
    const CbPattern made = {n * n, order, rows, order + n, 0, NULL};
    *pattern = made;
    return order;
}
