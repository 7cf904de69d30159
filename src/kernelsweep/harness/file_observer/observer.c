// The observer: a preloaded library that logs which files a build or program uses. This file has the programs that a
// process starts, and the libraries that it loads.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE

#include <link.h>
#include <spawn.h>
#include <sys/auxv.h>

#include "files.h"

_Static_assert(sizeof(long) == 8, "The functions with and without 64 in their names must be the same.");

static const char *const unobservable_programs[] = {UNOBSERVABLE_PROGRAMS};
static pid_t first_pid;

static int note_library(struct dl_phdr_info *library, size_t size, void *unused) {
    if (strchr(library->dlpi_name, '/')) {
        note_lookup(LOADED, AT_FDCWD, library->dlpi_name);
        // The loader's own lookups cannot be seen, and a new library earlier on the path would be taken.
        note_search(LOADED, base_name(library->dlpi_name), getenv("LD_LIBRARY_PATH"));
    }
    return 0;
}

__attribute__((destructor)) static void note_libraries(void) {
    // After a fork, the loader's lock may belong to a thread that is gone.
    if (getpid() == first_pid) dl_iterate_phdr(note_library, NULL);
}

__attribute__((constructor)) static void start(void) {
    first_pid = getpid();
    if (getauxval(AT_EXECFN)) note_lookup(EXECUTED, AT_FDCWD, (const char *)getauxval(AT_EXECFN));
    note_libraries();
}

// A fork that stands for a new process calls this, so that it logs to the file which its own environment names.
__attribute__((visibility("default"))) void kernelsweep_restart_observer(void) {
    memset(settings, 0, sizeof settings);
    memset(recent, 0, sizeof recent);
    start();
}

// Not inlined: dlopen goes by its caller's RUNPATH, so its wrapper must end in a jump and keep nothing on the stack.
__attribute__((noinline)) static void note_before_loading(const char *name) {
    if (name && strchr(name, '/'))
        note_lookup(READ, AT_FDCWD, name);
    else if (name)
        note_search(READ, name, getenv("LD_LIBRARY_PATH"));
}

REPLACE(void *, dlopen, const char *name, int flags) {
    note_before_loading(name);
    return NEXT(dlopen)(name, flags);
}
REPLACE(int, dlclose, void *library) {
    note_libraries();
    return NEXT(dlclose)(library);
}
REPLACE(void, _exit, int code) {
    note_libraries();
    for (;;) syscall(SYS_exit_group, code);
}
ALSO(_Exit, _exit);

static size_t length_of(char *const *list) {
    size_t length = 0;
    while (list && list[length]) length++;
    return length;
}

static int is_unobservable(const char *program) {
    for (size_t n = 0; n < COUNT(unobservable_programs); n++)
        if (strcmp(base_name(program), unobservable_programs[n]) == 0) return 1;
    return 0;
}

// Notes the program, and gives it an environment with the observer in it, even where its parent made a new one.
static char *const *child_environment(const char *program, int searches, char *const *given, char **made,
                                      char *preload) {
    const char *library = setting(LIBRARY), *others = "";
    if (!library || !program) return given;
    if (searches && !strchr(program, '/'))
        note_search(EXECUTED, program, getenv("PATH"));
    else
        note_lookup(EXECUTED, AT_FDCWD, program);

    size_t length = 0;
    for (; given && *given; given++)
        if (starts_with(*given, "LD_PRELOAD="))
            others = *given + strlen("LD_PRELOAD=");
        else if (!starts_with(*given, "KERNELSWEEP_OBSERVER_"))
            made[length++] = *given;
    const char *ours = strstr(others, library), *after = ours ? ours + strlen(library) : "";
    int before = ours ? ours - others - (ours > others) : (int)strlen(others), is_observed = !is_unobservable(program);
    // Ours comes last, since it passes few calls on.
    snprintf(preload, 2 * PATH_MAX, "LD_PRELOAD=%.*s%s%s%s", before, others, after,
             is_observed && (before || *after) ? ":" : "", is_observed ? library : "");
    if (is_observed || before || *after) made[length++] = preload;
    for (size_t n = 0; is_observed && n < COUNT(settings); n++)
        if (settings[n][0]) made[length++] = settings[n];
    made[length] = NULL;
    return made;
}

#define WITH_OBSERVER(program, searches, given) \
    child_environment(program, searches, given, \
                      __builtin_alloca((length_of(given) + COUNT(settings) + 2) * sizeof(char *)), \
                      __builtin_alloca(2 * PATH_MAX))

REPLACE(int, execve, const char *path, char *const *words, char *const *env) {
    return syscall(SYS_execve, path, words, WITH_OBSERVER(path, 0, env));
}
REPLACE(int, execvpe, const char *name, char *const *words, char *const *env) {
    return NEXT(execvpe)(name, words, WITH_OBSERVER(name, 1, env));
}
REPLACE(int, posix_spawn, pid_t *pid, const char *path, void *actions, void *options, char **words, char **env) {
    return NEXT(posix_spawn)(pid, path, actions, options, words, (char **)WITH_OBSERVER(path, 0, env));
}
REPLACE(int, posix_spawnp, pid_t *pid, const char *name, void *actions, void *options, char **words, char **env) {
    return NEXT(posix_spawnp)(pid, name, actions, options, words, (char **)WITH_OBSERVER(name, 1, env));
}
REPLACE(int, execv, const char *path, char *const *words) { return observed_execve(path, words, environ); }
REPLACE(int, execvp, const char *name, char *const *words) { return observed_execvpe(name, words, environ); }

#define WORDS_FROM(first) \
    ({ \
        va_list rest; \
        size_t count = 1; \
        for (va_start(rest, first); va_arg(rest, char *);) count++; \
        va_end(rest); \
        char **words = __builtin_alloca((count + 1) * sizeof(char *)); \
        words[0] = first; \
        va_start(rest, first); \
        for (size_t n = 1; n <= count; n++) words[n] = va_arg(rest, char *); \
        va_end(rest); \
        words; \
    })

REPLACE(int, execl, const char *path, char *first, ...) { return observed_execv(path, WORDS_FROM(first)); }
REPLACE(int, execlp, const char *name, char *first, ...) { return observed_execvp(name, WORDS_FROM(first)); }
