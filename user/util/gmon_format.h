/* Constants of gprof's gmon.out, from glibc's <sys/gmon_out.h>, which musl lacks. */
#pragma once

#define GMON_MAGIC "gmon"

enum {
    GMON_VERSION = 1,
    GMON_HEADER_BYTES = 20, /* The magic, the version, and padding. */
    GMON_DIMENSION_BYTES = 15,
    GMON_TAG_TIME_HIST = 0,
    GMON_TAG_CG_ARC = 1,
};
