/* Reading a mapped page that its file no longer has raises SIGBUS, which would end the process.
 * In a watched range, the handler puts zeros there instead and leaves a mark. */
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>

#ifndef MAP_POPULATE
#define MAP_POPULATE 0
#endif

enum { MOST_WATCHED = 4096 };

typedef struct {
    char *volatile start;
    volatile size_t size;
    volatile sig_atomic_t torn;
} Watched;

static Watched watched[MOST_WATCHED];
static int watches;
static struct sigaction earlier_handler;

static void on_bus_error(int number, siginfo_t *info, void *context) {
    for (Watched *range = watched; range < watched + MOST_WATCHED; range++) {
        if ((uintptr_t)info->si_addr - (uintptr_t)range->start >= range->size) continue;
        range->torn = 1;
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
        if (mmap(range->start, range->size, PROT_READ, flags, -1, 0) != MAP_FAILED) return;
    }
    sigaction(SIGBUS, &earlier_handler, NULL);
    raise(SIGBUS);
}

/* The caller holds the GIL. NULL if too many ranges are watched. */
static Watched *watch(char *start, size_t size) {
    if (watches == MOST_WATCHED) return NULL;
    struct sigaction handler = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, replaced;
    sigaction(SIGBUS, &handler, &replaced);
    if (replaced.sa_sigaction != on_bus_error) earlier_handler = replaced;
    Watched *range = watched;
    while (range->size) range++;
    range->start = start;
    range->torn = 0;
    range->size = size;
    watches++;
    return range;
}

/* The caller holds the GIL. The last watch puts the earlier handler back, unless the program has
 * set another since. */
static void unwatch(Watched *range) {
    range->size = 0;
    if (--watches) return;
    struct sigaction current;
    sigaction(SIGBUS, NULL, &current);
    if (current.sa_sigaction == on_bus_error) sigaction(SIGBUS, &earlier_handler, NULL);
}
