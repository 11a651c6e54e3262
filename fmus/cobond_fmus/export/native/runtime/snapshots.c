/* Saved states, and their form as bytes. */

/* Followed by a copy of the instance's memory and of its history, and is serialized as it stands. */
typedef struct {
    uint64_t kind;     /* Of the model and the interface. */
    uint64_t size;     /* In bytes, with all that follows. */
    uint64_t checksum; /* Of what follows, in serialized form only. */
} Snapshot;

/* FNV-1a. It catches accidents; it is no defence against a forger. */
static uint64_t hash(uint64_t value, const void *data, size_t size) {
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i++) value = (value ^ bytes[i]) * UINT64_C(0x100000001b3);
    return value;
}

COLD static Instance *choose_interface(Instance *s, int co_simulation) {
    if (!s) return NULL;
    const uint64_t traits[] = {COBOND_FMI, (uint64_t)co_simulation, s->memory_size};
    s->co_simulation = co_simulation;
    s->kind = hash(UINT64_C(0xcbf29ce484222325), s->model.token, strlen(s->model.token));
    s->kind = hash(s->kind, traits, sizeof traits);
    return s;
}

static inline size_t history_size(const Instance *s, int rows) {
    return (size_t)rows * history_width(s) * sizeof(double);
}

static int is_own(const Instance *s, const Snapshot *snapshot) {
    if (!snapshot) return refuse(s, "The FMU state is null.");
    return snapshot->kind == s->kind ||
           refuse(s, "The FMU state is of another model or interface.");
}

/* Overwrite the snapshot given, or make a new one. */
static Snapshot *snapshot_at(const Instance *s, void **place, size_t size) {
    Snapshot *snapshot = *place;
    if (snapshot && !is_own(s, snapshot)) return NULL;
    if (snapshot && snapshot->size == size) return snapshot;
    if (!(snapshot = realloc(snapshot, size))) {
        refuse(s, "There is not enough memory for an FMU state.");
        return NULL;
    }
    snapshot->kind = s->kind;
    snapshot->size = size;
    return *place = snapshot;
}

static int save(const Instance *s, void **place) {
    const size_t history = history_size(s, s->memory->history_rows);
    Snapshot *snapshot = snapshot_at(s, place, sizeof(Snapshot) + s->memory_size + history);
    if (!snapshot) return 0;
    memcpy(snapshot + 1, s->memory, s->memory_size);
    if (history) memcpy((char *)(snapshot + 1) + s->memory_size, s->history, history);
    return 1;
}

static int restore(Instance *s, const Snapshot *snapshot) {
    if (!is_own(s, snapshot)) return 0;
    const int rows = ((const Memory *)(snapshot + 1))->history_rows;
    if (rows) {
        if (!reserve_history(s, rows)) return refuse(s, "There is not enough memory for a delay.");
        memcpy(s->history, (const char *)(snapshot + 1) + s->memory_size, history_size(s, rows));
    }
    memcpy(s->memory, snapshot + 1, s->memory_size);
    return 1;
}

COLD static int serialize(const Instance *s, const Snapshot *snapshot, void *bytes, size_t size) {
    if (!is_own(s, snapshot)) return 0;
    if (size < snapshot->size)
        return refuse(s, "A serialized state takes %lu bytes, not %lu.",
                      (unsigned long)snapshot->size, (unsigned long)size);
    const size_t rest = (size_t)snapshot->size - sizeof *snapshot;
    const Snapshot head = {s->kind, snapshot->size, hash(s->kind, snapshot + 1, rest)};
    memcpy(bytes, &head, sizeof head);
    memcpy((char *)bytes + sizeof head, snapshot + 1, rest);
    return 1;
}

COLD static int deserialize(const Instance *s, const void *bytes, size_t size, void **place) {
    Snapshot head;
    const size_t least = sizeof head + s->memory_size;
    if (!bytes || size < least || (size > least && !s->model.delayed.count))
        return refuse(s, "A serialized state of this FMU has %lu bytes, not %lu.",
                      (unsigned long)least, (unsigned long)size);
    const char *memory = (const char *)bytes + sizeof head;
    memcpy(&head, bytes, sizeof head);
    if (!is_own(s, &head)) return 0;
    if (head.size != size || head.checksum != hash(s->kind, memory, size - sizeof head))
        return refuse(s, "The serialized state is damaged.");
    *place = NULL; /* It is only an output, and importers need not clear it. */
    Snapshot *snapshot = snapshot_at(s, place, size);
    if (!snapshot) return 0;
    Memory *saved = memcpy(snapshot + 1, memory, size - sizeof head);
    /* The state may be of another run. This one's importer has set up its own experiment. */
    if (s->memory->mode & RUNNING)
        saved->tolerance = s->memory->tolerance, saved->stop_time = s->memory->stop_time;
    return 1;
}
