/* What host.c asks of the operating system, on Linux and macOS. */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>

/* Some libraries look for those that they need in the working directory. */
static void *open_library(const char *path, const char *folder, const char **fault)
{
    const int before = open(".", O_RDONLY | O_CLOEXEC);
    const int has_moved = before >= 0 && chdir(folder) == 0;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *fault = library ? NULL : dlerror();
    const int is_back = !has_moved || fchdir(before) == 0;
    close(before);
    return is_back ? library : NULL;
}

static Function exported(void *library, const char *symbol)
{
    Function function;
    void *address = dlsym(library, symbol);
    memcpy(&function, &address, sizeof function);
    return function;
}

/* An FMU that hangs would otherwise outlive its master. */
static void *follow_master(void *unused)
{
    struct pollfd master = {(int)channel.pipe_in, 0, 0};
    while (poll(&master, 1, -1) < 0) {}
    _exit(1);
    return unused;
}

/* Standard input and output are the pipes. What the FMU prints goes to standard error. */
static bool open_channel(const char *path)
{
    const int file = open(path, O_RDWR | O_CLOEXEC);
    channel = (Channel){.size = (size_t)lseek(file, 0, SEEK_END), .side = HOST,
                        .pipe_in = fcntl(0, F_DUPFD_CLOEXEC, 3),
                        .pipe_out = fcntl(1, F_DUPFD_CLOEXEC, 3)};
    channel.shared = mmap(NULL, channel.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    pthread_t follower;
    return channel.shared != MAP_FAILED && freopen("/dev/null", "r", stdin) && dup2(2, 1) >= 0
           && !pthread_create(&follower, NULL, follow_master, NULL);
}
