#include "report/cost_scale.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "store/intervals.h"

#define LIVE_COUNTER "target.live_nanoseconds"

/* An interval's name in releases without LIVE_COUNTER. A single recording's name has no milliseconds. */
#define LEGACY_INTERVAL_PATTERN "profile-[0-9]*-[0-9]*.[0-9][0-9][0-9]"

static bool is_live(const struct report *report)
{
    if (recording_get_counter(report->selection->recording, LIVE_COUNTER))
        return true;
    if (!report->locator->directory)
        return false;
    AUTO_FREE char *path = realpath(report->locator->directory, NULL);
    if (path && fnmatch(LEGACY_INTERVAL_PATTERN, lbasename(path), 0) == 0)
        return true;
    AUTO_CLOSE int directory = open(report->locator->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory >= 0 && intervals_exist(directory);
}

bool cost_scale_compares_builds(const struct report *report)
{
    return report->baseline->selection->recording == report->selection->recording;
}

struct cost_scale cost_scale_choose(const struct report *report)
{
    uint64_t before = report->baseline->selection->recording->duration, after = report->selection->recording->duration;
    if (!before || !after || cost_scale_compares_builds(report))
        return (struct cost_scale){0};
    return (struct cost_scale){is_live(report) || is_live(report->baseline), (double)after / before};
}

double cost_scale_get_divisor(struct cost_scale scale)
{
    return scale.by_rate ? scale.duration_ratio : 1;
}

double cost_scale_get_ratio(struct cost_scale scale, struct weight before, struct weight after)
{
    return (double)after.period / before.period / cost_scale_get_divisor(scale);
}
