// The C library's functions that open, look for, list and change files.
//
// Most make their system call themselves. dlsym may allocate, and an allocator may open files as it starts.
#pragma once

#include <dirent.h>
#include <dlfcn.h>
#include <stdarg.h>

#include "log.h"

#define NEXT(name) \
    ({ \
        static void *found; \
        (__typeof__(&observed_##name))(found ? found : (found = dlsym(RTLD_NEXT, #name))); \
    })

// Python would run a module's old bytecode after an edit that kept its size and mtime.
static int is_old_bytecode(int folder, const char *path) {
    const char *cache = strstr(path, "__pycache__/"), *end = strrchr(path, '.');
    if (!cache || !end || strcmp(end, ".pyc") != 0 || !setting(LOG) || is_installed(path)) return 0;
    char source[PATH_MAX];
    const char *name = base_name(path);
    snprintf(source, sizeof source, "%.*s%.*s.py", (int)(cache - path), path, (int)strcspn(name, "."), name);
    struct stat edited, compiled;
    if (status_of(folder, source, &edited, 0) != 0 || status_of(folder, path, &compiled, 0) != 0) return 0;
    note(READ, folder, source, &edited);
    long long seconds = edited.st_ctim.tv_sec - compiled.st_ctim.tv_sec;
    return seconds > 0 || (seconds == 0 && edited.st_ctim.tv_nsec >= compiled.st_ctim.tv_nsec);
}

static int may_open(int folder, const char *path, int flags) {
    if (!path) return 1;
    int writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_CREAT);
    // Emptied, and not removed: the caller may be copying the folder.
    if (!writes && is_old_bytecode(folder, path))
        syscall(SYS_close, syscall(SYS_openat, folder, path, O_WRONLY | O_TRUNC | O_CLOEXEC));
    // With its log, ninja would go by dates, and skip the compilers whose reads we need to see.
    return !((writes || strcmp(base_name(path), ".ninja_log") == 0) && is_refused(folder, path));
}

static int opened(int descriptor, int folder, const char *path, int flags) {
    struct stat status;
    if (descriptor < 0)
        note_failure(folder, path);
    else if (status_of(descriptor, "", &status, AT_EMPTY_PATH) != 0 || !S_ISREG(status.st_mode))
        return descriptor;
    else if ((flags & O_TRUNC) || ((flags & O_CREAT) && status.st_size == 0))
        note(REPLACED, folder, path, NULL);
    else
        note((flags & O_ACCMODE) == O_RDONLY ? READ : UPDATED, folder, path, &status);
    return descriptor;
}

static int open_file(int folder, const char *path, int flags, mode_t mode) {
    if (!may_open(folder, path, flags)) return -1;
    return opened(syscall(SYS_openat, folder, path, flags, mode), folder, path, flags);
}

#define MODE_AFTER(flags) \
    ({ \
        va_list rest; \
        va_start(rest, flags); \
        mode_t mode = (flags & (O_CREAT | __O_TMPFILE)) ? va_arg(rest, mode_t) : 0; \
        va_end(rest); \
        mode; \
    })

REPLACE(int, open, const char *path, int flags, ...) { return open_file(AT_FDCWD, path, flags, MODE_AFTER(flags)); }
REPLACE(int, openat, int at, const char *path, int flags, ...) { return open_file(at, path, flags, MODE_AFTER(flags)); }
REPLACE(int, __open_2, const char *path, int flags) { return open_file(AT_FDCWD, path, flags, 0); }
REPLACE(int, __openat_2, int at, const char *path, int flags) { return open_file(at, path, flags, 0); }
REPLACE(int, creat, const char *path, mode_t mode) {
    return open_file(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}
ALSO(open64, open);
ALSO(openat64, openat);
ALSO(__open64_2, __open_2);
ALSO(__openat64_2, __openat_2);
ALSO(creat64, creat);

static int flags_of(const char *mode) {
    if (mode[0] == 'r') return strchr(mode, '+') ? O_RDWR : O_RDONLY;
    return O_WRONLY | O_CREAT | (mode[0] == 'w' ? O_TRUNC : 0);
}

static FILE *stream_opened(FILE *stream, const char *path, const char *mode) {
    opened(stream ? fileno(stream) : -1, AT_FDCWD, path, flags_of(mode));
    return stream;
}

REPLACE(FILE *, fopen, const char *path, const char *mode) {
    return may_open(AT_FDCWD, path, flags_of(mode)) ? stream_opened(NEXT(fopen)(path, mode), path, mode) : NULL;
}
REPLACE(FILE *, freopen, const char *path, const char *mode, FILE *old) {
    return may_open(AT_FDCWD, path, flags_of(mode)) ? stream_opened(NEXT(freopen)(path, mode, old), path, mode) : NULL;
}
ALSO(fopen64, fopen);
ALSO(freopen64, freopen);

static int looked_up(int result, int folder, const char *path) {
    if (result != 0)
        note_failure(folder, path);
    else if (path && path[0] && !is_installed(path))
        note_lookup(FOUND, folder, path);
    return result;
}

REPLACE(int, fstatat, int at, const char *path, struct stat *status, int flags) {
    return looked_up(syscall(SYS_newfstatat, at, path, status, flags), at, path);
}
REPLACE(int, stat, const char *path, struct stat *status) { return observed_fstatat(AT_FDCWD, path, status, 0); }
REPLACE(int, lstat, const char *path, struct stat *status) {
    return observed_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
// Programs that were built for glibc before 2.33, such as conda's, call these.
REPLACE(int, __xstat, int version, const char *path, struct stat *status) { return observed_stat(path, status); }
REPLACE(int, __lxstat, int version, const char *path, struct stat *status) { return observed_lstat(path, status); }
REPLACE(int, __fxstatat, int version, int at, const char *path, struct stat *status, int flags) {
    return observed_fstatat(at, path, status, flags);
}
ALSO(fstatat64, fstatat);
ALSO(stat64, stat);
ALSO(lstat64, lstat);
ALSO(__xstat64, __xstat);
ALSO(__lxstat64, __lxstat);
ALSO(__fxstatat64, __fxstatat);
REPLACE(int, statx, int at, const char *path, int flags, unsigned mask, void *status) {
    if (!NEXT(statx)) return errno = ENOSYS, -1;
    return looked_up(NEXT(statx)(at, path, flags, mask, status), at, path);
}
REPLACE(int, access, const char *path, int mode) {
    return looked_up(syscall(SYS_faccessat, AT_FDCWD, path, mode), AT_FDCWD, path);
}
REPLACE(int, faccessat, int at, const char *path, int mode, int flags) {
    return looked_up(NEXT(faccessat)(at, path, mode, flags), at, path);
}
REPLACE(int, eaccess, const char *path, int mode) { return looked_up(NEXT(eaccess)(path, mode), AT_FDCWD, path); }
ALSO(euidaccess, eaccess);

// A program that resolves a link goes on with its target, which would hide that the link was moved.
REPLACE(ssize_t, readlinkat, int at, const char *path, char *target, size_t size) {
    ssize_t length = syscall(SYS_readlinkat, at, path, target, size);
    length < 0 ? note_failure(at, path) : note(RESOLVED, at, path, NULL);
    return length;
}
REPLACE(ssize_t, readlink, const char *path, char *target, size_t size) {
    return observed_readlinkat(AT_FDCWD, path, target, size);
}
REPLACE(char *, canonicalize_file_name, const char *path) {
    char *real = NEXT(canonicalize_file_name)(path);
    real ? note(RESOLVED, AT_FDCWD, path, NULL) : note_failure(AT_FDCWD, path);
    return real;
}
REPLACE(char *, realpath, const char *path, char *buffer) {
    // dlsym may give the old version, which needs a buffer.
    if (!buffer) return observed_canonicalize_file_name(path);
    char *real = NEXT(realpath)(path, buffer);
    real ? note(RESOLVED, AT_FDCWD, path, NULL) : note_failure(AT_FDCWD, path);
    return real;
}
REPLACE(char *, __realpath_chk, const char *path, char *buffer, size_t size) { return observed_realpath(path, buffer); }

REPLACE(int, chdir, const char *path) {
    int result = syscall(SYS_chdir, path);
    if (result != 0) note_failure(AT_FDCWD, path);
    return result;
}
REPLACE(DIR *, opendir, const char *path) {
    DIR *folder = NEXT(opendir)(path);
    folder ? note(LISTED, AT_FDCWD, path, NULL) : note_failure(AT_FDCWD, path);
    return folder;
}
REPLACE(DIR *, fdopendir, int descriptor) {
    note(LISTED, descriptor, "", NULL);
    return NEXT(fdopendir)(descriptor);
}

static int changed(int result, enum kind kind, int folder, const char *path) {
    if (result >= 0) note(kind, folder, path, NULL);
    return result;
}

static int is_there(int folder, const char *path) {
    struct stat status;
    return status_of(folder, path, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

// `mkdir -p` of a folder that exists, and `rm -f` of a file that does not, write nothing.
REPLACE(int, mkdirat, int at, const char *path, mode_t mode) {
    if (!is_there(at, path) && is_refused(at, path)) return -1;
    return changed(syscall(SYS_mkdirat, at, path, mode), REPLACED, at, path);
}
REPLACE(int, unlinkat, int at, const char *path, int flags) {
    if (is_there(at, path) && is_refused(at, path)) return -1;
    return changed(syscall(SYS_unlinkat, at, path, flags), REPLACED, at, path);
}
REPLACE(int, remove, const char *path) {
    if (is_there(AT_FDCWD, path) && is_refused(AT_FDCWD, path)) return -1;
    return changed(NEXT(remove)(path), REPLACED, AT_FDCWD, path);
}
REPLACE(int, symlinkat, const char *target, int at, const char *path) {
    return is_refused(at, path) ? -1 : changed(syscall(SYS_symlinkat, target, at, path), REPLACED, at, path);
}
REPLACE(int, linkat, int from_at, const char *from, int at, const char *path, int flags) {
    if (is_refused(at, path)) return -1;
    int result = changed(syscall(SYS_linkat, from_at, from, at, path, flags), REPLACED, at, path);
    // The content is then read under the other name.
    if (result == 0) note_lookup(READ, from_at, from);
    return changed(result, TOUCHED, from_at, from);
}
REPLACE(int, renameat2, int from_at, const char *from, int at, const char *path, unsigned flags) {
    if (is_refused(at, path) || is_refused(from_at, from)) return -1;
    int result = flags ? syscall(SYS_renameat2, from_at, from, at, path, flags)
#ifdef SYS_renameat
                       : syscall(SYS_renameat, from_at, from, at, path);
#else
                       : syscall(SYS_renameat2, from_at, from, at, path, 0);
#endif
    return changed(changed(result, REPLACED, from_at, from), REPLACED, at, path);
}
REPLACE(int, mkdir, const char *path, mode_t mode) { return observed_mkdirat(AT_FDCWD, path, mode); }
REPLACE(int, unlink, const char *path) { return observed_unlinkat(AT_FDCWD, path, 0); }
REPLACE(int, symlink, const char *target, const char *path) { return observed_symlinkat(target, AT_FDCWD, path); }
REPLACE(int, link, const char *from, const char *path) { return observed_linkat(AT_FDCWD, from, AT_FDCWD, path, 0); }
REPLACE(int, rename, const char *from, const char *path) {
    return observed_renameat2(AT_FDCWD, from, AT_FDCWD, path, 0);
}
REPLACE(int, renameat, int from_at, const char *from, int at, const char *path) {
    return observed_renameat2(from_at, from, at, path, 0);
}

REPLACE(int, mkostemps, char *name, int suffix, int flags) {
    return is_refused(AT_FDCWD, name) ? -1 : changed(NEXT(mkostemps)(name, suffix, flags), REPLACED, AT_FDCWD, name);
}
REPLACE(int, mkstemp, char *name) { return observed_mkostemps(name, 0, 0); }
REPLACE(int, mkstemps, char *name, int suffix) { return observed_mkostemps(name, suffix, 0); }
REPLACE(int, mkostemp, char *name, int flags) { return observed_mkostemps(name, 0, flags); }
ALSO(mkostemps64, mkostemps);
ALSO(mkstemp64, mkstemp);
ALSO(mkstemps64, mkstemps);
ALSO(mkostemp64, mkostemp);
REPLACE(char *, mkdtemp, char *name) {
    char *made = is_refused(AT_FDCWD, name) ? NULL : NEXT(mkdtemp)(name);
    note(REPLACED, AT_FDCWD, made, NULL);
    return made;
}

// These change a file's ctime, which must not be taken for somebody's edit.
REPLACE(int, fchmodat, int at, const char *path, mode_t mode, int flags) {
    return changed(NEXT(fchmodat)(at, path, mode, flags), TOUCHED, at, path);
}
REPLACE(int, chmod, const char *path, mode_t mode) { return observed_fchmodat(AT_FDCWD, path, mode, 0); }
REPLACE(int, utimensat, int at, const char *path, const struct timespec *times, int flags) {
    return changed(NEXT(utimensat)(at, path, times, flags), TOUCHED, at, path);
}
REPLACE(int, futimens, int descriptor, const struct timespec *times) {
    return changed(NEXT(futimens)(descriptor, times), TOUCHED, descriptor, "");
}
