/* Saved states, and their form as bytes. */

/* It is followed by a copy of the instance's memory, and is serialized as it stands. */
typedef struct {
    uint64_t kind;     /* Of the model and the interface. */
    uint64_t checksum; /* Of the memory, in serialized form only. */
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

static size_t snapshot_size(const Instance *s) { return sizeof(Snapshot) + s->memory_size; }

static int is_own(const Instance *s, const Snapshot *snapshot) {
    if (!snapshot) return refuse(s, "The FMU state is null.");
    return snapshot->kind == s->kind ||
           refuse(s, "The FMU state is of another model or interface.");
}

/* Overwrite the snapshot given, or make a new one. */
static Snapshot *snapshot_at(const Instance *s, void **place) {
    Snapshot *snapshot = *place;
    if (snapshot) return is_own(s, snapshot) ? snapshot : NULL;
    snapshot = *place = malloc(snapshot_size(s));
    if (snapshot) snapshot->kind = s->kind;
    else refuse(s, "There is not enough memory for an FMU state.");
    return snapshot;
}

static int save(const Instance *s, void **place) {
    Snapshot *snapshot = snapshot_at(s, place);
    if (snapshot) memcpy(snapshot + 1, s->memory, s->memory_size);
    return snapshot != NULL;
}

static int restore(Instance *s, const Snapshot *snapshot) {
    if (!is_own(s, snapshot)) return 0;
    memcpy(s->memory, snapshot + 1, s->memory_size);
    return 1;
}

COLD static int serialize(const Instance *s, const Snapshot *snapshot, void *bytes, size_t size) {
    if (!is_own(s, snapshot)) return 0;
    if (size < snapshot_size(s))
        return refuse(s, "A serialized state takes %lu bytes, not %lu.",
                      (unsigned long)snapshot_size(s), (unsigned long)size);
    const Snapshot head = {s->kind, hash(s->kind, snapshot + 1, s->memory_size)};
    memcpy(bytes, &head, sizeof head);
    memcpy((char *)bytes + sizeof head, snapshot + 1, s->memory_size);
    return 1;
}

COLD static int deserialize(const Instance *s, const void *bytes, size_t size, void **place) {
    Snapshot head;
    if (!bytes || size != snapshot_size(s))
        return refuse(s, "A serialized state of this FMU has %lu bytes, not %lu.",
                      (unsigned long)snapshot_size(s), (unsigned long)size);
    const char *memory = (const char *)bytes + sizeof head;
    memcpy(&head, bytes, sizeof head);
    if (!is_own(s, &head)) return 0;
    if (head.checksum != hash(s->kind, memory, s->memory_size))
        return refuse(s, "The serialized state is damaged.");
    *place = NULL; /* It is only an output, and importers need not clear it. */
    Snapshot *snapshot = snapshot_at(s, place);
    if (snapshot) memcpy(snapshot + 1, memory, s->memory_size);
    return snapshot != NULL;
}
