#include "recording/schema.h"

#define IN_RECORDING(table) offsetof(struct recording, table)
#define COLUMN(name, type, member, kind, limit)                                                                        \
    {                                                                                                                  \
        name, offsetof(struct type, member), sizeof(((struct type *)0)->member), kind, limit                           \
    }
#define NUMBER(name, type, member) COLUMN(name, type, member, COLUMN_NUMBER, 0)
#define ENUM(name, type, member, last) COLUMN(name, type, member, COLUMN_ENUM, last)
#define STRING(name, type, member) COLUMN(name, type, member, COLUMN_STRING, 0)
#define INDEX(name, type, member, table) COLUMN(name, type, member, COLUMN_INDEX, IN_RECORDING(table))
#define OPTIONAL(name, type, member, table) COLUMN(name, type, member, COLUMN_OPTIONAL, IN_RECORDING(table))
#define TABLE(name, table, ...)                                                                                        \
    {                                                                                                                  \
        name, IN_RECORDING(table),                                                                                     \
        {                                                                                                              \
            __VA_ARGS__                                                                                                \
        }                                                                                                              \
    }

/* The quoted names are stored in recordings, and must never change. */
const struct schema_table schema_tables[SCHEMA_TABLES] = {
    TABLE("events", events, STRING("name", recording_event, name), ENUM("kind", recording_event, kind, EVENT_BRANCHES),
          ENUM("precise", recording_event, precise, 3)),
    TABLE("counters", counters, STRING("name", recording_counter, name), NUMBER("value", recording_counter, value)),
    TABLE("labels", labels, STRING("key", recording_label, key), STRING("value", recording_label, value),
          STRING("set", recording_label, set)),
    TABLE("binaries", binaries, ENUM("kind", recording_binary, kind, BINARY_KERNEL_NAMES),
          STRING("identity", recording_binary, build_id), STRING("code_hash", recording_binary, code_hash),
          STRING("name", recording_binary, name), NUMBER("machine", recording_binary, machine),
          ENUM("symbols", recording_binary, symbols, SYMBOLS_LINES), STRING("problem", recording_binary, read_error),
          STRING("soname", recording_binary, soname), NUMBER("first_seen", recording_binary, first_seen),
          NUMBER("last_seen", recording_binary, last_seen), NUMBER("mtime", recording_binary, mtime)),
    TABLE("paths", paths, INDEX("binary", recording_path, binary, binaries), STRING("path", recording_path, path)),
    TABLE("functions", functions, STRING("name", recording_function, name), STRING("file", recording_function, file),
          NUMBER("line", recording_function, line)),
    TABLE("frames", frames, OPTIONAL("outer", recording_frame, outer, frames),
          INDEX("function", recording_frame, function, functions), STRING("file", recording_frame, file),
          NUMBER("line", recording_frame, line)),
    TABLE("locations", locations, NUMBER("address", recording_location, address),
          INDEX("binary", recording_location, binary, binaries), OPTIONAL("frame", recording_location, frame, frames)),
    TABLE("stacks", stacks, OPTIONAL("caller", recording_stack, caller, stacks),
          INDEX("location", recording_stack, location, locations)),
    TABLE("samples", samples, OPTIONAL("stack", recording_sample, stack, stacks), STRING("end", recording_sample, end),
          ENUM("in_kernel", recording_sample, in_kernel, 1), INDEX("event", recording_sample, event, events),
          STRING("command", recording_sample, command), STRING("cgroup", recording_sample, cgroup),
          STRING("labels", recording_sample, labels), ENUM("unpaired", recording_sample, is_unpaired, 1),
          NUMBER("pid", recording_sample, pid), NUMBER("tid", recording_sample, tid),
          STRING("process_command", recording_sample, process_command),
          ENUM("branch_record", recording_sample, has_branch_record, 1),
          NUMBER("weight.count", recording_sample, weight.count),
          NUMBER("weight.period", recording_sample, weight.period)),
    TABLE("runs", ranges, NUMBER("first", recording_range, first), NUMBER("last", recording_range, last),
          NUMBER("target", recording_range, target), INDEX("binary", recording_range, binary, binaries),
          OPTIONAL("target_binary", recording_range, target_binary, binaries),
          INDEX("event", recording_range, event, events), STRING("cgroup", recording_range, cgroup),
          STRING("labels", recording_range, labels), ENUM("branch_record", recording_range, is_branch_record, 1),
          NUMBER("weight.count", recording_range, weight.count),
          NUMBER("weight.period", recording_range, weight.period), NUMBER("half_count", recording_range, half_count),
          NUMBER("mispredicted_period", recording_range, mispredicted_period)),
};

uint64_t schema_get_bound(const struct schema_column *column, const struct recording *recording)
{
    switch (column->kind) {
    case COLUMN_ENUM:
        return column->limit + 1;
    case COLUMN_STRING:
        return recording->strings.count;
    case COLUMN_INDEX:
    case COLUMN_OPTIONAL:
        return schema_table_at(recording, column->limit)->count + (column->kind == COLUMN_OPTIONAL);
    default:
        return (uint64_t)UINT32_MAX + 1;
    }
}
