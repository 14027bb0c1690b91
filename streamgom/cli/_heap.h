/* A page fresh from the system costs a fault, so the program reuses pages and asks for huge ones. */
#include <Python.h>

#ifdef __GLIBC__
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>

enum { HAS_GLIBC = 1, MIB = 1 << 20, HUGE_PAGE = 2 * MIB };

static void keep_freed_memory(int arenas) {
    mallopt(M_TRIM_THRESHOLD, 128 * MIB);
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_ARENA_MAX, arenas);
}

/* Gives the first huge page in the range. */
static char *advise_huge_pages(char *start, size_t size) {
    char *first = start + -(uintptr_t)start % HUGE_PAGE;
    madvise(first, (start + size - first) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return first;
}

/* Leaves a hole in the heap, which takes no memory until it is used. The pieces are too small to
 * be mapped apart, and the last one stays, or the heap would shrink again. */
static void put_heap_on_huge_pages(void) {
    enum { PIECE = 30 * MIB, PIECES = 24 };
    char *volatile pieces[PIECES];
    int count = 0;
    while (count < PIECES && (pieces[count] = malloc(PIECE))) count++;
    if (count > 1 && pieces[0] < pieces[count - 1])
        advise_huge_pages(pieces[0], pieces[count - 1] - pieces[0]);
    for (int piece = 0; piece < count - 1; piece++) free(pieces[piece]);
}

static PyObjectArenaAllocator usual;
static char *next_arena, *arenas_end;

/* Python also asks here for its small stacks of frames. It gives both back with munmap. */
static void *new_arena(void *context, size_t size) {
    if (size != MIB || next_arena == arenas_end) return usual.alloc(context, size);
    return (next_arena += size) - size;
}

static void put_objects_on_huge_pages(void) {
    enum { SIZE = 64 * MIB };
    char *pages = mmap(0, SIZE + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (pages == MAP_FAILED) return;
    next_arena = advise_huge_pages(pages, SIZE + HUGE_PAGE);
    arenas_end = next_arena + SIZE;
    PyObject_GetArenaAllocator(&usual);
    PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){usual.ctx, new_arena, usual.free});
}
#else
enum { HAS_GLIBC = 0 };
static void keep_freed_memory(int arenas) {}
static void put_heap_on_huge_pages(void) {}
static void put_objects_on_huge_pages(void) {}
#endif
