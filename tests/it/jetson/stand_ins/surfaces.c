/* Pools of four surfaces, with padded rows, reused descriptors, and poison in each that returns. */

#include "surfaces.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct Pool {
  Surface *surfaces[POOL_SIZE];
  int out, next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t returned = PTHREAD_COND_INITIALIZER;
static Surface *by_fd[4096];
static int counts[COUNTS];

int has(const char *word) { return getenv("STAND_IN") && strstr(getenv("STAND_IN"), word); }

int count(enum Count which) { return __sync_add_and_fetch(&counts[which], 1); }

void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "stand-in: %s\n", what);
  abort();
}

static void write_counts(void) {
  static const char *names[] = {"frames", "copies", "registered", "unregistered", "images", "destroyed", "extracted",
                                "opened", "closed", "poisoned", "pools", "starved", "unbuffered"};
  FILE *file = getenv("STAND_IN_COUNTS") ? fopen(getenv("STAND_IN_COUNTS"), "w") : NULL;
  if (!file) return;
  for (int i = 0; i < COUNTS; i++) fprintf(file, "%c\"%s\": %d", i ? ',' : '{', names[i], counts[i]);
  fputs("}\n", file);
  fclose(file);
}

/* CUDA_MEMCPY2D and CUDA_ARRAY_DESCRIPTOR, so that no CUDA header is needed. */
typedef struct {
  struct { size_t x, y; int type; const void *host; uint64_t device, array; size_t pitch; } from, to;
  size_t width, height;
} PlaneCopy;
typedef struct { size_t width, height; int format, channels; } ArrayShape;
enum { HOST = 1, DEVICE = 2, ARRAY = 3, UNSIGNED_INT8 = 1 };

static void *driver, *context;

#define CU(name, ...) succeed(#name, ((int (*)())dlsym(driver, #name))(__VA_ARGS__))

static void succeed(const char *call, int status) {
  if (status) fprintf(stderr, "stand-in: %s gives %d\n", call, status);
  require(!status, "CUDA failed");
}

static void open_driver(void) {
  if (!has("cuda")) return;
  require(!!(driver = dlopen("libcuda.so.1", RTLD_NOW)), "there is no libcuda.so.1");
  CU(cuInit, 0);
  CU(cuDevicePrimaryCtxRetain, &context, 0);
}

static void enter(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_driver);
  if (driver) CU(cuCtxPushCurrent_v2, context);
}

static void leave(void) {
  void *popped;
  if (driver) CU(cuCtxPopCurrent_v2, &popped);
}

static void allocate(Surface *s) {
  /* The planes differ in pitch, and are not adjacent. */
  for (int p = 0; p < 2; p++) s->pitches[p] = s->is_tiled ? s->width : (s->width / 256 + 1 + p) * 256;
  size_t chroma = s->pitches[0] * s->height + 4096, size = chroma + s->pitches[1] * s->height / 2;
  if (driver && s->is_tiled) {
    for (int p = 0; p < 2; p++) {
      ArrayShape shape = {s->width >> p, s->height >> p, UNSIGNED_INT8, 1 + p};
      CU(cuArrayCreate_v2, &s->planes[p], &shape);
    }
    return;
  }
  if (driver) CU(cuMemAlloc_v2, &s->planes[0], size);
  else s->planes[0] = (uint64_t)calloc(size, 1);
  s->planes[1] = s->planes[0] + chroma;
  s->memory[1] = s->planes[0];
}

static void destroy(Surface *s) {
  enter();
  if (!driver) free((void *)s->planes[0]);
  else if (!s->is_tiled) CU(cuMemFree_v2, s->planes[0]);
  else for (int p = 0; p < 2; p++) CU(cuArrayDestroy, s->planes[p]);
  leave();
  by_fd[s->fd] = NULL;
  close(s->fd);
  count(CLOSED);
  free(s->pixels);
  free(s);
}

/* It waits for no stream that may be reading the surface, as a decoder would not. */
static void upload(Surface *s) {
  enter();
  for (int p = 0; p < 2; p++) {
    const uint8_t *rows = s->pixels + p * s->width * s->height;
    PlaneCopy copy = {{.type = HOST, .host = rows, .pitch = s->width}, {.type = ARRAY}, s->width, s->height >> p};
    if (s->is_tiled) copy.to.array = s->planes[p];
    else copy.to.type = DEVICE, copy.to.device = s->planes[p], copy.to.pitch = s->pitches[p];
    if (driver) CU(cuMemcpy2D_v2, &copy);
    else for (size_t y = 0; y < copy.height; y++) memcpy((uint8_t *)s->planes[p] + y * s->pitches[p], rows + y * s->width, s->width);
  }
  if (driver) CU(cuStreamSynchronize, NULL);
  leave();
}

Pool *pool_new(int width, int height) {
  Pool *pool = calloc(1, sizeof *pool);
  count(POOLS);
  enter();
  for (int i = 0; i < POOL_SIZE; i++) {
    Surface *s = pool->surfaces[i] = calloc(1, sizeof *s);
    *s = (Surface){.width = width, .height = height, .is_tiled = !has("pitch"), .pool = pool};
    s->pixels = malloc(width * height * 3 / 2);
    s->fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    require(s->fd >= 0 && s->fd < 4096, "descriptors have run out");
    by_fd[s->fd] = s;
    count(OPENED);
    allocate(s);
  }
  leave();
  return pool;
}

static void wait_until_at_most(Pool *pool, int out) {
  struct timespec deadline = {time(NULL) + 120, 0};
  while (pool->out > out) require(!pthread_cond_timedwait(&returned, &lock, &deadline), "a surface never came back");
}

void pool_drain(Pool *pool) {
  pthread_mutex_lock(&lock);
  wait_until_at_most(pool, 0);
  pthread_mutex_unlock(&lock);
}

void pool_close(Pool *pool) {
  pthread_mutex_lock(&lock);
  for (int i = 0; i < POOL_SIZE; i++) {
    Surface *s = pool->surfaces[i];
    require(!s->images && !s->registrations, "the pool was freed while CUDA had one of its surfaces");
    if (s->is_out) s->pool = NULL;
    else destroy(s);
  }
  free(pool);
  write_counts();
  pthread_mutex_unlock(&lock);
}

Surface *pool_take(Pool *pool) {
  pthread_mutex_lock(&lock);
  if (pool->out == POOL_SIZE) count(STARVED);
  wait_until_at_most(pool, POOL_SIZE - 1);
  Surface *s;
  do s = pool->surfaces[pool->next++ % POOL_SIZE];
  while (s->is_out);
  s->is_out = 1;
  pool->out++;
  pthread_mutex_unlock(&lock);
  return s;
}

#define PUT(type, bytes, offset, value) (*(type *)((bytes) + (offset)) = (type)(value))

void surface_publish(Surface *s) {
  static const int formats[2][2][2] = {{{6, 7}, {33, 34}}, {{5, 6}, {30, 31}}};
  s->format = formats[has("jetpack4")][s->is_709 ^ has("miscoloured")][s->is_full_range];
  count(FRAMES);
  if (!s->uses++ || !has("stale")) upload(s);
  if (has("jetpack4")) return (void)memset(s->descriptor, 0x5a, sizeof s->descriptor);
  /* batchSize, numFilled, memType and surfaceList. */
  PUT(int, s->descriptor, 4, 1), PUT(int, s->descriptor, 8, 1), PUT(int, s->descriptor, 16, 4);
  PUT(void *, s->descriptor, 24, s->entry);
  /* width, height, pitch, colorFormat, layout, bufferDesc, and planeParams. */
  PUT(int, s->entry, 0, s->width), PUT(int, s->entry, 4, s->height), PUT(int, s->entry, 8, s->pitches[0]);
  PUT(int, s->entry, 12, s->format), PUT(int, s->entry, 16, s->is_tiled), PUT(uint64_t, s->entry, 24, s->fd);
  PUT(int, s->entry, 48, 2);
  for (int p = 0; p < 2; p++) {
    PUT(int, s->entry, 52 + 4 * p, s->width >> p), PUT(int, s->entry, 68 + 4 * p, s->height >> p);
    PUT(int, s->entry, 84 + 4 * p, s->pitches[p]), PUT(int, s->entry, 100 + 4 * p, s->planes[p] - s->planes[0]);
  }
}

void surface_return(void *surface) {
  Surface *s = surface;
  require(!s->images && !s->registrations, "a surface came back while it was open to CUDA");
  memset(s->pixels, 0xa5, s->width * s->height * 3 / 2);
  if (!has("stale")) upload(s), count(POISONED);
  pthread_mutex_lock(&lock);
  s->is_out = 0;
  if (s->pool) s->pool->out--;
  else destroy(s), write_counts();
  pthread_cond_broadcast(&returned);
  pthread_mutex_unlock(&lock);
}

Surface *surface_of(int fd) {
  require(fd >= 0 && fd < 4096 && by_fd[fd] && by_fd[fd]->is_out, "the descriptor is not of a surface that is out");
  return by_fd[fd];
}
