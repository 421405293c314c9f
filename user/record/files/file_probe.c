#include "record/files/file_probe.h"

#include <errno.h>
#include <sys/socket.h>

#include "util/file.h"

enum {
    MAX_DESCRIPTORS = 2
};

union control_buffer {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MAX_DESCRIPTORS * sizeof(int))];
};

struct error *file_probe_create_sockets(struct file_probe *probe)
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, probe->sockets)
               ? error_system("cannot create a socket for a worker")
               : NULL;
}

/* The process may have mapped something else at that address since, or its ID may have been reused. */
static struct error *verify_file(const struct file_probe *probe, int descriptor, struct file_probe_result *result)
{
    if (!file_status_get(descriptor, &result->status))
        return error_system("cannot read the file's attributes");
    TRY(sampler_identify_file(probe->sampler, probe->slot, descriptor, &result->ring_event));
    if (!probe->expected_file)
        return NULL;
    const struct inode_key *actual = &result->ring_event.inode_key, *expected = &probe->expected_file->inode_key;
    bool unchanged =
        actual->change_time == expected->change_time ||
        memcmp(&result->ring_event.mtime_size, &probe->expected_file->mtime_size, sizeof(struct file_mtime_size)) == 0;
    if (actual->device == expected->device && actual->inode == expected->inode &&
        actual->generation == expected->generation && unchanged)
        return NULL;
    return error_create("the file was replaced before it could be opened");
}

/* Once its process is gone, only the file's name is known. Most programs and libraries lie beside others. */
static struct error *search_directories(const struct file_probe *probe, int *descriptor,
                                        struct file_probe_result *result)
{
    ARRAY_FOR_EACH (directory, *probe->directories) {
        AUTO_FREE char *path = concat(*directory, probe->expected_file->name, NULL);
        /* The sampled user may choose what lies there, and merely opening some files has effects. */
        AUTO_CLOSE int pinned = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct file_status status;
        if (pinned < 0 || !file_status_get(pinned, &status) || status.inode != probe->expected_file->inode_key.inode ||
            status.size != probe->expected_file->mtime_size.size)
            continue;
        AUTO_CLOSE int candidate = file_reopen_regular(pinned);
        AUTO_ERROR struct error *mismatch = candidate < 0 ? NULL : verify_file(probe, candidate, result);
        if (candidate >= 0 && !mismatch) {
            *descriptor = TAKE_DESCRIPTOR(candidate);
            return NULL;
        }
    }
    return error_create("the sampled process ended, or unmapped the file, before the file could be opened");
}

static struct error *open_file(const struct file_probe *probe, int *descriptor, struct file_probe_result *result)
{
    if (!probe->file)
        return search_directories(probe, descriptor, result);
    *descriptor = pinned_file_open(probe->file);
    if (*descriptor < 0 && (errno == EACCES || errno == EPERM))
        return error_create("not permitted to open the file; that takes CAP_DAC_READ_SEARCH");
    return *descriptor < 0 ? error_system("cannot open the file") : verify_file(probe, *descriptor, result);
}

/* Returns -1 unless the copy has the bytes that `expected` describes. */
static int make_copy(int directory, int source, const struct file_status *expected)
{
    if (directory < 0 || !file_has_space_for_copy(directory, source))
        return -1;
    AUTO_CLOSE int copy = openat(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    struct file_status status;
    bool complete = copy >= 0 && file_copy(copy, source) && file_status_get(source, &status) &&
                    file_status_has_same_content(expected, &status);
    return complete ? TAKE_DESCRIPTOR(copy) : -1;
}

static struct error *send_result(int socket, struct file_probe_result *result)
{
    int descriptors[MAX_DESCRIPTORS] = {result->original, result->copy};
    size_t size = (result->copy < 0 ? 1 : 2) * sizeof(int);
    union control_buffer control = {.bytes = {0}};
    control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), descriptors, size);
    struct msghdr message = {.msg_iov = &(struct iovec){result, sizeof(*result)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(size)};
    return sendmsg(socket, &message, MSG_NOSIGNAL) < 0
               ? error_system("cannot send the file's descriptor to the main process")
               : NULL;
}

struct error *file_probe_run(const struct file_probe *probe, int *descriptor, char **path)
{
    struct file_probe_result result = {0};
    TRY(open_file(probe, descriptor, &result));
    *path = file_get_path(*descriptor);
    AUTO_CLOSE int copy = make_copy(probe->copy_directory, *descriptor, &result.status);
    AUTO_CLOSE int pinned_original = file_reopen(*descriptor, O_PATH),
                   pinned_copy = copy < 0 ? -1 : file_reopen(copy, O_PATH);
    result.original = pinned_original;
    result.copy = pinned_copy;
    TRY(send_result(probe->sockets[1], &result));
    if (copy >= 0) {
        close(*descriptor);
        *descriptor = file_reopen_regular(copy);
    }
    return NULL;
}

bool file_probe_receive(int socket, struct file_probe_result *result)
{
    union control_buffer control;
    struct msghdr message = {.msg_iov = &(struct iovec){result, sizeof(*result)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != sizeof(*result) || !CMSG_FIRSTHDR(&message))
        return false;
    int descriptors[MAX_DESCRIPTORS] = {-1, -1};
    memcpy(descriptors, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    result->original = descriptors[0];
    result->copy = descriptors[1];
    return true;
}
