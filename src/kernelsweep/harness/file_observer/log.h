// The observer's log: one entry for each file that a process uses, appended to a file that all its relatives share.
//
// An entry is a kind, the file's signature, a space, the program's name, the absolute path and a NUL. Nothing here
// allocates or locks, since it runs in allocators' start-up, in signal handlers and after vfork.
#pragma once

#include <errno.h>
#include <limits.h>
#include <linux/fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// A function that takes the place of the C library's. The label avoids clashes with its declarations and macros.
#define REPLACE(type, name, ...) \
    __attribute__((visibility("default"))) type observed_##name(__VA_ARGS__) __asm__(#name); \
    type observed_##name(__VA_ARGS__)
#define ALSO(name, same_as) \
    extern __typeof__(observed_##same_as) observed_##name __asm__(#name) \
        __attribute__((alias(#same_as), visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

// As invalidation/observer.py reads them.
enum kind {
    READ = 'r', LOADED = 'l', EXECUTED = 'x', FOUND = 'f', MISSING = 'm', LISTED = 'd', RESOLVED = 's',
    REPLACED = 'w', UPDATED = 'u', TOUCHED = 't', REFUSED = '!',
};

enum { LOG, LIBRARY, READ_ONLY, WRITABLE };
static const char *const variables[] = {
    "KERNELSWEEP_OBSERVER_LOG=", "KERNELSWEEP_OBSERVER_LIBRARY=",
    "KERNELSWEEP_OBSERVER_READ_ONLY=", "KERNELSWEEP_OBSERVER_WRITABLE=",
};
// Whole NAME=value strings. They are copied, since a program may clear its environment.
static char settings[COUNT(variables)][PATH_MAX];

static const char *const system_folders[] = {
    "/proc/", "/sys/", "/etc/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/include/", "/usr/share/",
    "/usr/local/cuda", "/usr/local/include/", "/usr/local/lib/",
};
static const char *const package_folders[] = {"/site-packages/", "/dist-packages/", "/lib/python3."};
static const char *const cache_folders[] = {CACHE_FOLDERS};

static int starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static const char *setting(int which) {
    // Another library's constructor may run before ours.
    for (char **each = settings[LOG][0] ? NULL : environ; each && *each; each++)
        for (size_t n = 0; n < COUNT(variables); n++)
            if (starts_with(*each, variables[n]) && strlen(*each) < PATH_MAX) strcpy(settings[n], *each);
    return settings[which][0] ? settings[which] + strlen(variables[which]) : NULL;
}

static int status_of(int folder, const char *path, struct stat *status, int flags) {
    int error = errno, result = syscall(SYS_newfstatat, folder, path, status, flags);
    errno = error;
    return result;
}

// `whole` has room for PATH_MAX bytes. An empty path stands for the descriptor itself.
static int make_absolute(int folder, const char *path, char *whole) {
    long length = 0;
    if (path[0] != '/') {
        char link[32];
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
        length = folder == AT_FDCWD ? syscall(SYS_getcwd, whole, PATH_MAX) - 1
                                    : syscall(SYS_readlinkat, AT_FDCWD, link, whole, PATH_MAX);
        if (length <= 0 || length >= PATH_MAX - 1 || whole[0] != '/') return 0;
        if (path[0] && length > 1) whole[length++] = '/';
    }
    if (length + strlen(path) >= PATH_MAX) return 0;
    strcpy(whole + length, path);
    return 1;
}

static int is_installed(const char *path) {
    for (size_t n = 0; n < COUNT(system_folders); n++)
        if (starts_with(path, system_folders[n])) return 1;
    for (size_t n = 0; n < COUNT(package_folders); n++)
        if (strstr(path, package_folders[n])) return 1;
    return starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/");
}

static uint64_t recent[1024];

// Keeps the log of a program that opens one file in a loop short. A race between threads costs one more entry.
static int is_repeated(const char *entry) {
    uint64_t hash = 14695981039346656037u;
    for (; *entry; entry++) hash = (hash ^ (unsigned char)*entry) * 1099511628211u;
    return __atomic_exchange_n(&recent[(hash >> 32) % COUNT(recent)], hash, __ATOMIC_RELAXED) == hash;
}

static void note(enum kind kind, int folder, const char *path, const struct stat *status) {
    int error = errno;
    char entry[128 + PATH_MAX];
    // git looks at every tracked file to tell whether any has changed.
    if (path && setting(LOG) && (kind == REFUSED || strcmp(program_invocation_short_name, "git") != 0)) {
        int length = snprintf(entry, 2, "%c", kind);
        if (status)
            length += snprintf(entry + length, 90, "%llu:%lld:%lld", (unsigned long long)status->st_ino,
                               (long long)status->st_size,
                               status->st_ctim.tv_sec * 1000000000LL + status->st_ctim.tv_nsec);
        length += snprintf(entry + length, 32, " %.16s", base_name(program_invocation_short_name));
        if (make_absolute(folder, path, entry + length) && (kind == EXECUTED || !is_installed(entry + length)) &&
            !is_repeated(entry)) {
            // Opened each time, since programs close descriptors that they do not know.
            long log = syscall(SYS_openat, AT_FDCWD, setting(LOG), O_WRONLY | O_APPEND | O_CLOEXEC);
            if (log >= 0) {
                syscall(SYS_write, log, entry, strlen(entry) + 1);
                syscall(SYS_close, log);
            }
        }
    }
    errno = error;
}

static void note_failure(int folder, const char *path) {
    if ((errno == ENOENT || errno == ENOTDIR) && path && path[0]) note(MISSING, folder, path, NULL);
}

// Notes a path as `kind` if there is a file, or as missing if there is nothing. Returns whether there is a file.
static int note_lookup(enum kind kind, int folder, const char *path) {
    struct stat status;
    int exists = status_of(folder, path, &status, 0) == 0, is_file = exists && S_ISREG(status.st_mode);
    if (is_file) note(kind, folder, path, kind == FOUND ? NULL : &status);
    if (!exists) note(MISSING, folder, path, NULL);
    return is_file;
}

// Looks for a name in each folder of a list such as PATH, up to the first that has it.
static void note_search(enum kind kind, const char *name, const char *folders) {
    for (const char *next = folders; next; folders = next + 1) {
        char path[PATH_MAX];
        next = strchr(folders, ':');
        int length = next ? next - folders : (int)strlen(folders);
        int written = snprintf(path, sizeof path, "%.*s%s%s", length, folders, length ? "/" : "", name);
        if (written < PATH_MAX && note_lookup(kind, AT_FDCWD, path)) return;
    }
}

// Ends a build at its first write into the project, before anything has changed. It then starts again in a copy.
static int is_refused(int folder, const char *path) {
    char whole[PATH_MAX];
    if (!path || !setting(READ_ONLY) || !make_absolute(folder, path, whole)) return 0;
    if (!starts_with(whole, setting(READ_ONLY)) || is_installed(whole)) return 0;
    if (setting(WRITABLE) && starts_with(whole, setting(WRITABLE))) return 0;
    for (size_t n = 0; n < COUNT(cache_folders); n++)
        if (strstr(whole + strlen(setting(READ_ONLY)) - 1, cache_folders[n])) return 0;
    note(REFUSED, folder, path, NULL);
    kill(0, SIGKILL);
    errno = EROFS;
    return 1;
}
