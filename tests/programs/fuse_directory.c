/* Usage: fuse_directory SOURCE MOUNT_POINT. Serves the files of the directory SOURCE, read-only and in the
 * foreground. SIGSTOP makes it a stalled file system. */
#define FUSE_USE_VERSION 31
#include <errno.h>
#include <fuse3/fuse.h>
#include <unistd.h>

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    return stat(path[1] ? path + 1 : ".", status) ? -errno : 0;
}

static int open_file(const char *path, struct fuse_file_info *file)
{
    file->keep_cache = 1;
    return access(path + 1, R_OK) ? -errno : 0;
}

static int read_file(const char *path, char *data, size_t size, off_t offset, struct fuse_file_info *file)
{
    (void)file;
    int descriptor = open(path + 1, O_RDONLY);
    int count = pread(descriptor, data, size, offset);
    close(descriptor);
    return count < 0 ? -EIO : count;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {.getattr = get_attributes, .open = open_file, .read = read_file};
    if (argc != 3 || chdir(argv[1]))
        return 2;
    struct fuse_args arguments = FUSE_ARGS_INIT(2, ((char *[]){argv[0], "-oallow_other", NULL}));
    struct fuse *fuse = fuse_new(&arguments, &operations, sizeof(operations), NULL);
    return !fuse || fuse_mount(fuse, argv[2]) || fuse_loop(fuse);
}
