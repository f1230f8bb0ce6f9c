/* A library to preload, which makes SQLite behave as other builds do, or pauses it.

   RESERVED_BYTES  how many bytes to reserve at the end of each page of a new file
   FIRST_PRAGMAS   SQL to run on each new connection, in place of a build's defaults
   PAUSE_IF        a file; while it exists, a checkpoint creates PAUSED and waits for it to go
*/
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define FCNTL_RESERVE_BYTES 38
#define WAL_CHECKPOINT_LOCK 121 /* its offset in the -shm file */

static void *in_sqlite(const char *name) {
    return dlsym(dlopen("libsqlite3.so.0", RTLD_NOW), name);
}

int sqlite3_open_v2(const char *path, void **db, int flags, const char *vfs) {
    int (*open_v2)(const char *, void **, int, const char *) = in_sqlite("sqlite3_open_v2");
    int (*control)(void *, const char *, int, void *) = in_sqlite("sqlite3_file_control");
    int (*exec)(void *, const char *, void *, void *, void *) = in_sqlite("sqlite3_exec");
    int code = open_v2(path, db, flags, vfs);
    if (!code && getenv("RESERVED_BYTES")) {
        int bytes = atoi(getenv("RESERVED_BYTES"));
        control(*db, "main", FCNTL_RESERVE_BYTES, &bytes);
    }
    struct stat status;
    const char *(*file_of)(void *, const char *) = in_sqlite("sqlite3_db_filename");
    if (!code && getenv("FIRST_PRAGMAS") && !stat(file_of(*db, "main"), &status) && !status.st_size)
        exec(*db, getenv("FIRST_PRAGMAS"), 0, 0, 0);
    return code;
}

/* SQLite's WAL-reset bug needs a pause just after a checkpoint has taken its lock. */
static int locking(int file, int command, struct flock *lock) {
    int (*real)(int, int, void *) = dlsym(RTLD_NEXT, "fcntl");
    int code = real(file, command, lock);
    const char *signal = getenv("PAUSE_IF");
    if (signal && command == F_SETLK && lock->l_type == F_WRLCK
        && lock->l_start == WAL_CHECKPOINT_LOCK && !code && !access(signal, F_OK)) {
        close(open("PAUSED", O_CREAT | O_WRONLY, 0600));
        while (!access(signal, F_OK))
            usleep(1000);
    }
    return code;
}

/* A build calls one or the other, by the C library that it was made for. */
#define WRAP(name)                                           \
    int name(int file, int command, ...) {                   \
        va_list rest;                                        \
        va_start(rest, command);                             \
        struct flock *lock = va_arg(rest, struct flock *);   \
        va_end(rest);                                        \
        return locking(file, command, lock);                 \
    }
WRAP(fcntl)
WRAP(fcntl64)
