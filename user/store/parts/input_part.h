/* The parts of the inputs of `report`, `export` and `merge`. A part is one `recording` file, and is added whole or not
 * at all. */
#pragma once

#include "recording/recording.h"
#include "util/error.h"

enum input_part_kind {
    PART_RECORDING, /* Of an output directory. A failure to read it is an error; other kinds are skipped. */
    PART_INTERVAL,
    PART_OBJECT, /* In a bucket. */
};

enum input_part_state {
    PART_PENDING,
    PART_EXCLUDED, /* By the time range, or in favor of smaller parts. */
    PART_READ,
    PART_FAILED,
};

struct input_part {
    char *name; /* The path of its directory, or its URL. */
    enum input_part_kind kind;
    size_t input_index;
    struct recording_head head;
    uint64_t size; /* Of an object, in bytes. */
    enum input_part_state state;
    bool has_selected_samples; /* Set when it is read. */
};

struct input_parts {
    struct input_part *items;
    size_t count, capacity;
};

/* Points into a struct input_parts. */
struct input_part_list {
    struct input_part **items;
    size_t count, capacity;
};

void input_parts_deinit(struct input_parts *parts);

/* Adds the recording or the intervals of the directory at `path`, with their heads. With `omits_growing`, an
 * interval that `record` is still writing is left out. */
struct error *input_parts_add_directory(struct input_parts *parts, const char *path, bool omits_growing);

/* Fills the freshly initialized `recording` from the local `part`. */
struct error *input_part_read(const struct input_part *part, struct recording *recording);

/* Takes `error`. Returns it if it is fatal; otherwise marks `part` as failed, and logs that it is skipped. */
struct error *input_part_handle_failure(struct input_part *part, struct error *error);
