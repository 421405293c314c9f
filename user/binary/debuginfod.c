#include "binary/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>

#ifdef HAVE_LIBDEBUGINFOD
#include <elfutils/debuginfod.h>
#endif

#define LOAD(function) ((__typeof__(&(function)))dlsym(library, #function))

bool debuginfod_is_enabled(void)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    return servers && *servers;
}

const char *debuginfod_get_failure_hint(void)
{
#if defined(STATIC_BUILD)
    return " (DEBUGINFOD_URLS is ignored: the static executable cannot load libdebuginfod)";
#elif defined(HAVE_LIBDEBUGINFOD)
    return " (DEBUGINFOD_URLS gave nothing: see why with DEBUGINFOD_VERBOSE=1; libdebuginfod must be installed)";
#else
    return " (DEBUGINFOD_URLS is ignored: install libdebuginfod-dev and rebuild bpfsampleprof)";
#endif
}

/* libdebuginfod is loaded on demand because it links libcurl, which would slow the start of every command. */
int debuginfod_fetch(const char *build_id, enum debuginfod_file file)
{
#ifdef HAVE_LIBDEBUGINFOD
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
    if (!library)
        return -1;
    __auto_type begin = LOAD(debuginfod_begin);
    __auto_type end = LOAD(debuginfod_end);
    __auto_type find =
        file == DEBUGINFOD_DEBUG_FILE ? LOAD(debuginfod_find_debuginfo) : LOAD(debuginfod_find_executable);
    debuginfod_client *client = begin && end && find ? begin() : NULL;
    if (!client)
        return -1;
    /* A length of 0 means that the build ID is a hexadecimal string. */
    int descriptor = find(client, (const unsigned char *)build_id, 0, NULL);
    end(client);
    return descriptor;
#else
    (void)build_id, (void)file;
    return -1;
#endif
}
