/* Stands in for libnvbufsurface or, with JETPACK4, libnvbuf_utils, and for the driver's EGL calls.
 * An image and a resource are both the surface's address. */

#include <stdio.h>
#include <string.h>

#include "surfaces.h"

static Surface *open_image(Surface *s) {
  require(s->is_out && !s->images++, "an image was made twice, or of a surface that is in its pool");
  count(IMAGES);
  return s;
}

static int close_image(Surface *s) {
  require(s->images-- == 1 && !s->registrations, "an image was destroyed twice, or while it was registered");
  count(DESTROYED);
  return 0;
}

#ifdef JETPACK4

int ExtractFdFromNvBuffer(Surface *s, int *fd) {
  count(EXTRACTED);
  *fd = s->fd;
  return 0;
}

int NvReleaseFd(int fd) {
  require(0, "a descriptor was released, through which its element writes every later frame");
  return -1;
}

int NvBufferGetParams(int fd, uint32_t *params) {
  Surface *s = surface_of(fd);
  memset(params, 0, 136);
  params[0] = fd, params[28 / 4] = s->format, params[32 / 4] = 2;
  for (int p = 0; p < 2; p++) {
    params[36 / 4 + p] = s->width >> p, params[52 / 4 + p] = s->height >> p;
    params[68 / 4 + p] = s->pitches[p], params[116 / 4 + p] = s->is_tiled;
  }
  return 0;
}

void *NvEGLImageFromFd(void *display, int fd) { return open_image(surface_of(fd)); }

int NvDestroyEGLImage(void *display, Surface *image) { return close_image(image); }

#else

int NvBufSurfaceAllocate(void) { return -1; }

int NvBufSurfaceMapEglImage(Surface *s, int index) {
  if (has("thor")) return -1;
  *(void **)(s->entry + 312) = open_image(s);
  return 0;
}

int NvBufSurfaceUnMapEglImage(Surface *s, int index) {
  *(void **)(s->entry + 312) = NULL;
  return close_image(s);
}

int NvBufSurfaceMapCudaBuffer(Surface *s, int index) {
  if (!has("thor")) return puts("NvBufSurfaceMapCudaBuffer is not supported on this platform"), -1;
  *(void **)(s->entry + 328) = open_image(s)->memory;
  return 0;
}

int NvBufSurfaceUnMapCudaBuffer(Surface *s, int index) { return close_image(s); }

#endif

int cuGraphicsEGLRegisterImage(Surface **resource, Surface *image, unsigned flags) {
  static int calls;
  if (has("refusing") && __sync_add_and_fetch(&calls, 1) >= 40) return 999;
  require(image->images && !image->registrations++, "what was registered is no fresh image");
  count(REGISTERED);
  *resource = image;
  return 0;
}

int cuGraphicsResourceGetMappedEglFrame(uint32_t *frame, Surface *s, unsigned index, unsigned level) {
  memset(frame, 0, 64);
  memcpy(frame, s->planes, sizeof s->planes);
  frame[24 / 4] = s->width, frame[28 / 4] = s->height, frame[36 / 4] = s->is_tiled ? 0 : s->pitches[0];
  frame[40 / 4] = 2, frame[44 / 4] = 1, frame[48 / 4] = !s->is_tiled;
  return 0;
}

int cuGraphicsUnregisterResource(Surface *s) {
  require(s->registrations-- == 1, "a resource was unregistered twice");
  count(UNREGISTERED);
  return 0;
}
