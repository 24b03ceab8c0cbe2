/* Stand-ins for a Jetson's NVMM surfaces. The words in the variable STAND_IN choose their ways:
 *
 *   jetpack4     opaque descriptors, and NV12 rows that overrun; otherwise JetPack 5's
 *   thor         NvBufSurfaceMapCudaBuffer works, and EGL does not
 *   pitch        pitch-linear; otherwise block-linear
 *   cuda         real device memory and arrays; otherwise host memory, where an array is plain rows
 *   stale        CUDA sees only the first picture that each surface held
 *   miscoloured  the descriptor's tag is not what the converter goes by
 *   refusing     registering fails from the 40th time on
 *   hanging      the decoder hangs on any stream
 *   grey         every picture is one flat grey
 *
 * A misuse aborts. As each element stops, the counts go to the file that STAND_IN_COUNTS names. */

#include <stdint.h>

enum { POOL_SIZE = 4 };

typedef struct Pool Pool;

typedef struct {
  /* What mapping the buffer gives, and for an NvBufSurface its list's one entry. */
  uint8_t descriptor[1008], entry[416];
  int width, height, is_709, is_full_range;
  /* NV12 with no padding, as the converter sees it. */
  uint8_t *pixels;
  /* As CUDA sees it: addresses, or arrays. `memory` is as in an NvBufSurfaceCudaBuffer. */
  uint64_t planes[2], memory[2];
  int pitches[2], is_tiled, fd, format;
  int is_out, uses, images, registrations;
  Pool *pool;
} Surface;

enum Count { FRAMES, COPIES, REGISTERED, UNREGISTERED, IMAGES, DESTROYED, EXTRACTED,
             OPENED, CLOSED, POISONED, POOLS, STARVED, UNBUFFERED, COUNTS };

int has(const char *word);
int count(enum Count which);
void require(int condition, const char *what);

Pool *pool_new(int width, int height);
/* Waits until every surface is back. */
void pool_drain(Pool *pool);
void pool_close(Pool *pool);
Surface *pool_take(Pool *pool);
/* Shows the pixels and their tag to CUDA. */
void surface_publish(Surface *surface);
void surface_return(void *surface);
Surface *surface_of(int fd);
