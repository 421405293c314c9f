#include "recording/filter/thread_filter.h"

#include <inttypes.h>

#include "util/log.h"

/* One of --pid and --tid. */
struct id_filter {
    const char *option, *noun;
    const struct hash_table *ids;
    size_t member_offset; /* In struct recording_sample. */
};

struct error *thread_filter_require_ids(const struct sample_selection *selection, const char *option)
{
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, selection->recording->samples)
        if (sample->event == selection->event && (sample->pid || sample->tid))
            return NULL;
    return error_create("%s: the samples of %s have no process or thread IDs; record with --per-thread", option,
                        recording_get_event_name(selection->recording, selection->event));
}

static struct error *check_ids(const struct sample_selection *selection, struct id_filter filter, const char *name)
{
    if (!filter.ids)
        return NULL;
    TRY(thread_filter_require_ids(selection, filter.option));
    CLEANUP(hash_table_deinit) struct hash_table sampled_ids = HASH_TABLE_OF_KEYS(uint32_t);
    uint64_t unidentified_count = 0;
    HASH_TABLE_FOR_EACH (struct recording_sample, sample, selection->recording->samples) {
        if (sample->event != selection->event)
            continue;
        const uint32_t *id = (const void *)((const char *)sample + filter.member_offset);
        if (!*id)
            unidentified_count += sample->weight.count;
        else if (hash_table_find(filter.ids, id) != HASH_TABLE_NONE)
            hash_table_intern(&sampled_ids, id);
    }
    if (!sampled_ids.count)
        return error_create("%s %u%s matches no samples; `report --by %s` lists the sampled IDs", filter.option,
                            *(const uint32_t *)filter.ids->entries, filter.ids->count > 1 ? ",..." : "", filter.noun);
    HASH_TABLE_FOR_EACH (uint32_t, id, *filter.ids)
        if (hash_table_find(&sampled_ids, id) == HASH_TABLE_NONE)
            log_message("%s: %s %u matches no samples", name, filter.option, *id);
    if (unidentified_count)
        log_message("%s: %" PRIu64 " samples have no %s ID, so %s leaves them out", name, unidentified_count,
                    filter.noun, filter.option);
    return NULL;
}

struct error *thread_filter_check(const struct sample_selection *selection, const char *name)
{
    struct id_filter by_process = {"--pid", "process", selection->pids, offsetof(struct recording_sample, pid)};
    struct id_filter by_thread = {"--tid", "thread", selection->tids, offsetof(struct recording_sample, tid)};
    TRY(check_ids(selection, by_process, name));
    return check_ids(selection, by_thread, name);
}
