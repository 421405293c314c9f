/* A compiler's profile as read from a file. The readers of all formats fill this one value. */
#pragma once

#include "util/container/hash_table.h"
#include "util/process/reply.h"

enum parsed_format {
    PARSED_LLVM,
    PARSED_GCC,
    PARSED_PPROF,
};

/* A top-level function or an inline instance. */
struct parsed_body {
    uint32_t name;
    uint32_t call;     /* Index of its RECORD_INLINED, which precedes the body's own records, or HASH_TABLE_NONE. */
    uint64_t checksum; /* CFG checksum, in a pseudo-probe profile. */
};

enum parsed_record_kind {
    RECORD_COUNT,     /* Has weight. */
    RECORD_CALL_EDGE, /* Has weight, which Go applies to a call of `callee`. */
    RECORD_TARGET,
    RECORD_INLINED,
};

struct parsed_record {
    uint32_t body;
    uint32_t offset, discriminator;
    uint32_t callee; /* Index in `names`; unused in a RECORD_COUNT. */
    enum parsed_record_kind kind;
    double weight; /* 0 in a record of a kind that has none. */
};

enum parsed_byte_order_mark {
    BYTE_ORDER_MARK_NONE,
    BYTE_ORDER_MARK_BEFORE_FUNCTION, /* clang drops that function. */
    BYTE_ORDER_MARK_BEFORE_COMMENT,  /* Or before an empty line. clang refuses the file. */
};

struct parsed_header {
    enum parsed_format format;
    unsigned gcov_version; /* For PARSED_GCC. */
    enum parsed_byte_order_mark byte_order_mark;
    bool is_binary, is_flow_sensitive; /* For PARSED_LLVM. */
    bool has_probes;                   /* For PARSED_LLVM: offsets are pseudo-probe indexes. */
};

/* A zeroed profile is empty. */
struct parsed_profile {
    struct parsed_header header;
    struct string_table names;
    ARRAY(struct parsed_body) bodies;
    ARRAY(struct parsed_record) records; /* In file order. */
};

/* Adds a top-level function, and returns the index of its body. */
uint32_t parsed_profile_add_function(struct parsed_profile *profile, uint32_t name);

/* Adds `call` as a RECORD_INLINED, and returns the index of the new body of `call.callee`. */
uint32_t parsed_profile_add_inline_instance(struct parsed_profile *profile, struct parsed_record call);

void parsed_profile_deinit(struct parsed_profile *profile);

/* Transfer the profile from a worker to a zeroed profile of its parent. */
void parsed_profile_write_reply(const struct parsed_profile *profile, FILE *output);
struct error *parsed_profile_read_reply(struct parsed_profile *profile, struct reply *reply);
