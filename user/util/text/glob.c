#include "util/text/glob.h"

#include <fnmatch.h>
#include <string.h>

bool glob_matches_name(const char *glob, const char *name)
{
    const char *closing_bracket = strchr(glob, ']');
    bool is_bracketed_name = *glob == '[' && closing_bracket && !closing_bracket[1];
    return strcmp(glob, name) == 0 || (!is_bracketed_name && fnmatch(glob, name, 0) == 0);
}
