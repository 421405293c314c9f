/*
 * Usage: zstd training|evaluation ROUNDS FILE...
 * Training archives whole files in one call. Evaluation streams them in packets, and packs small
 * messages with a dictionary. Everything is unpacked again and compared.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

enum {
    CAPACITY = 1 << 20,
    PACKET = 24000,
    MESSAGE = 3000,
    DICTIONARY = 32000
};

struct job {
    ZSTD_CCtx *packer;
    ZSTD_DCtx *unpacker;
    size_t size;
    char input[CAPACITY], packed[CAPACITY], unpacked[CAPACITY];
};

static size_t checked(size_t result)
{
    if (ZSTD_isError(result))
        errx(1, "%s", ZSTD_getErrorName(result));
    return result;
}

static void compare(const struct job *job, size_t unpacked_size, size_t start, size_t size)
{
    if (unpacked_size != size || memcmp(job->unpacked, job->input + start, size) != 0)
        errx(1, "the unpacked data differs");
}

static size_t archive(struct job *job, int level)
{
    size_t packed = checked(ZSTD_compressCCtx(job->packer, job->packed, CAPACITY, job->input, job->size, level));

    for (int reader = 0; reader < 3; reader++) {
        size_t size = ZSTD_decompressDCtx(job->unpacker, job->unpacked, CAPACITY, job->packed, packed);

        compare(job, checked(size), 0, job->size);
    }
    return packed;
}

static size_t stream(struct job *job, int level)
{
    ZSTD_outBuffer packed = {job->packed, CAPACITY, 0};
    ZSTD_outBuffer unpacked = {job->unpacked, CAPACITY, 0};
    ZSTD_inBuffer received = {job->packed, 0, 0};

    checked(ZSTD_CCtx_reset(job->packer, ZSTD_reset_session_only));
    checked(ZSTD_CCtx_setParameter(job->packer, ZSTD_c_compressionLevel, level));
    checked(ZSTD_CCtx_setParameter(job->packer, ZSTD_c_checksumFlag, 1));
    for (size_t start = 0; start < job->size; start += PACKET) {
        int last = start + PACKET >= job->size;
        ZSTD_inBuffer packet = {job->input + start, last ? job->size - start : PACKET, 0};

        checked(ZSTD_compressStream2(job->packer, &packed, &packet, last ? ZSTD_e_end : ZSTD_e_flush));
        received.size = packed.pos;
        while (received.pos < received.size)
            checked(ZSTD_decompressStream(job->unpacker, &unpacked, &received));
    }
    compare(job, unpacked.pos, 0, job->size);
    return packed.pos;
}

static size_t send_messages(struct job *job, int level)
{
    size_t total = 0;

    for (size_t start = DICTIONARY; start + MESSAGE <= job->size; start += (size_t)MESSAGE * 3) {
        size_t packed = checked(ZSTD_compress_usingDict(job->packer, job->packed, CAPACITY, job->input + start, MESSAGE,
                                                        job->input, DICTIONARY, level));
        size_t size = checked(ZSTD_decompress_usingDict(job->unpacker, job->unpacked, CAPACITY, job->packed, packed,
                                                        job->input, DICTIONARY));

        compare(job, size, start, MESSAGE);
        total += packed;
    }
    return total;
}

static size_t train(struct job *job)
{
    static const int levels[] = {1, 1, 3, 3, 3, 5, 7, 9};
    size_t total = 0;

    for (size_t index = 0; index < sizeof(levels) / sizeof(*levels); index++)
        total += archive(job, levels[index]);
    return total;
}

static size_t evaluate(struct job *job)
{
    static const int levels[] = {1, 2, 3, 4, 6, 8};
    size_t total = send_messages(job, 3);

    for (size_t index = 0; index < sizeof(levels) / sizeof(*levels); index++)
        total += stream(job, levels[index]);
    return total;
}

static void load(struct job *job, const char *path)
{
    FILE *file = fopen(path, "rb");

    if (!file)
        err(1, "%s", path);
    job->size = fread(job->input, 1, CAPACITY / 2, file);
    fclose(file);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        errx(2, "usage: zstd training|evaluation ROUNDS FILE...");

    size_t (*workload)(struct job *) = strcmp(argv[1], "training") == 0 ? train : evaluate;
    struct job *job = calloc(1, sizeof(*job));

    if (!job)
        err(1, "calloc");
    job->packer = ZSTD_createCCtx();
    job->unpacker = ZSTD_createDCtx();
    for (int index = 3; index < argc; index++) {
        size_t total = 0;

        load(job, argv[index]);
        for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
            total += workload(job);
        printf("%zu\n", total);
    }
    ZSTD_freeCCtx(job->packer);
    ZSTD_freeDCtx(job->unpacker);
    free(job);
    return 0;
}
