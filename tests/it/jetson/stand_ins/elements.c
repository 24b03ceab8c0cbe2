/* Stand-ins for nvv4l2decoder, nvarguscamerasrc and nvvidconv, with the faults of NVIDIA's own.
 * The camera shows the H.264 file that STAND_IN_CAMERA names, and is lost at its end. */

#include <gst/base/gstbasetransform.h>
#include <gst/video/video.h>
#include <stdio.h>
#include <string.h>

#include "surfaces.h"

#define PACKAGE "stand-ins"
#define NVMM "video/x-raw(memory:NVMM),format=NV12"

static void add_pad(gpointer class, const char *name, GstPadDirection direction, const char *caps) {
  gst_element_class_add_pad_template(class, gst_pad_template_new(name, direction, GST_PAD_ALWAYS, gst_caps_from_string(caps)));
}

static void describe(gpointer class, const char *kind, const char *input, const char *output) {
  gst_element_class_set_static_metadata(class, "Stand-in", kind, "-", "-");
  if (input) add_pad(class, "sink", GST_PAD_SINK, input);
  add_pad(class, "src", GST_PAD_SRC, output);
}

/* What the two transforms keep. */
typedef struct {
  GstBaseTransform parent;
  GstVideoInfo input, output;
  Pool *pool;
  int sensor;
  /* The size of the converter's own surface, which is made once. */
  int width, height;
} Transform;

/* The other pad's caps with the same size and rate. They never name a colorimetry. */
static GstCaps *other_caps(GstBaseTransform *self, GstPadDirection side, GstCaps *caps, GstCaps *filter) {
  GstCaps *template = gst_pad_get_pad_template_caps(side == GST_PAD_SINK ? self->srcpad : self->sinkpad);
  GstCaps *other = gst_caps_new_empty();
  const char *fields[] = {"width", "height", "framerate", "pixel-aspect-ratio"};
  for (guint i = 0; i < gst_caps_get_size(caps); i++) {
    GstCaps *one = gst_caps_copy(template);
    for (int f = 0; f < 4; f++) {
      const GValue *value = gst_structure_get_value(gst_caps_get_structure(caps, i), fields[f]);
      if (value) gst_caps_set_value(one, fields[f], value);
    }
    gst_caps_append(other, one);
  }
  return filter ? gst_caps_intersect(other, filter) : other;
}

static gboolean read_caps(GstBaseTransform *base, GstCaps *input, GstCaps *output) {
  Transform *self = (Transform *)base;
  return gst_video_info_from_caps(&self->input, input) && gst_video_info_from_caps(&self->output, output);
}

/* tonvmm: the end of the decoder and of the camera. */

static gboolean close_pool(GstBaseTransform *base) {
  Transform *self = (Transform *)base;
  if (self->pool) pool_close(self->pool);
  self->pool = NULL;
  return TRUE;
}

static gboolean resize_pool(GstBaseTransform *base, GstCaps *input, GstCaps *output) {
  Transform *self = (Transform *)base;
  GstVideoInfo before = self->input;
  if (!read_caps(base, input, output)) return FALSE;
  if (self->pool && before.width == self->input.width && before.height == self->input.height) return TRUE;
  if (self->pool) pool_drain(self->pool);
  close_pool(base);
  self->pool = pool_new(self->input.width, self->input.height);
  return TRUE;
}

static GstFlowReturn take_surface(GstBaseTransform *base, GstBuffer *input, GstBuffer **output) {
  Surface *s = pool_take(((Transform *)base)->pool);
  gsize size = has("jetpack4") ? sizeof s->descriptor : 64;
  *output = gst_buffer_new_wrapped_full(0, s, size, 0, size, s, surface_return);
  gst_buffer_copy_into(*output, input, GST_BUFFER_COPY_FLAGS | GST_BUFFER_COPY_TIMESTAMPS, 0, -1);
  return GST_FLOW_OK;
}

static Surface *surface_in(GstBuffer *buffer) {
  GstMapInfo map;
  gst_buffer_map(buffer, &map, GST_MAP_READ);
  gst_buffer_unmap(buffer, &map);
  return (Surface *)map.data;
}

static GstFlowReturn fill_surface(GstBaseTransform *base, GstBuffer *input, GstBuffer *output) {
  Transform *self = (Transform *)base;
  Surface *s = surface_in(output);
  GstVideoFrame frame;
  gst_video_frame_map(&frame, &self->input, input, GST_MAP_READ);
  for (int c = 0; c < 3; c++) {
    int shift = c > 0;
    for (int y = 0; y < s->height >> shift; y++) {
      const guint8 *from = GST_VIDEO_FRAME_COMP_DATA(&frame, c) + y * GST_VIDEO_FRAME_COMP_STRIDE(&frame, c);
      guint8 *to = s->pixels + (shift * s->height + y) * s->width + (c == 2);
      for (int x = 0; x < s->width >> shift; x++) to[x << shift] = from[x];
    }
  }
  gst_video_frame_unmap(&frame);
  s->is_709 = self->input.colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_BT709;
  s->is_full_range = self->input.colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255;
  if (has("grey")) {
    memset(s->pixels, 77 + self->sensor, s->width * s->height);
    memset(s->pixels + s->width * s->height, 128, s->width * s->height / 2);
  }
  surface_publish(s);
  return GST_FLOW_OK;
}

static gboolean keep_own_pool(GstBaseTransform *base, GstQuery *query) { return TRUE; }

static void tonvmm_class(gpointer class, gpointer unused) {
  GstBaseTransformClass *transform = class;
  describe(class, "Filter/Video", "video/x-raw,format=I420", NVMM);
  transform->transform_caps = other_caps;
  transform->set_caps = resize_pool;
  transform->decide_allocation = keep_own_pool;
  transform->prepare_output_buffer = take_surface;
  transform->transform = fill_surface;
  transform->stop = close_pool;
}

/* nvvidconv */

static gboolean copy_size(GstBaseTransform *base, GstPadDirection side, GstCaps *caps, gsize size, GstCaps *other, gsize *result) {
  *result = ((Transform *)base)->output.size;
  return TRUE;
}

/* Component c of a pixel in BT.601 of limited range, whatever the surface's tag. */
static guint8 retagged(const Surface *s, int c, int x, int y) {
  const guint8 *chroma = s->pixels + (s->height + y / 2) * s->width + x / 2 * 2;
  float kr = s->is_709 ? 0.2126f : 0.299f, kb = s->is_709 ? 0.0722f : 0.114f, span = s->is_full_range ? 255 : 224;
  float luma = s->pixels[y * s->width + x];
  luma = s->is_full_range ? luma / 255 : (luma - 16) / 219;
  float r = luma + 2 * (1 - kr) * (chroma[1] - 128) / span, b = luma + 2 * (1 - kb) * (chroma[0] - 128) / span;
  luma = 0.299f * r + 0.587f * (luma - kr * r - kb * b) / (1 - kr - kb) + 0.114f * b;
  float value = c == 0 ? 16 + 219 * luma : 128 + 224 * (c == 1 ? (b - luma) / 1.772f : (r - luma) / 1.402f);
  return CLAMP(value + 0.5f, 0, 255);
}

static GstFlowReturn copy_out(GstBaseTransform *base, GstBuffer *input, GstBuffer *output) {
  Transform *self = (Transform *)base;
  const Surface *s = surface_in(input);
  if (!self->width) self->width = s->width, self->height = s->height;
  GstMapInfo map;
  gst_buffer_map(output, &map, GST_MAP_WRITE);
  for (int c = 0; c < 3; c++) {
    int shift = c > 0, step = GST_VIDEO_INFO_COMP_PSTRIDE(&self->output, c), stride = GST_VIDEO_INFO_COMP_STRIDE(&self->output, c);
    if (step == 2 && has("jetpack4")) stride = GST_ROUND_UP_8(s->width);
    gsize offset = GST_VIDEO_INFO_COMP_OFFSET(&self->output, c);
    for (int y = 0; y < s->height; y += 1 + shift) {
      for (int x = 0; x < s->width; x += 1 + shift) {
        gsize at = offset + (y >> shift) * stride + (x >> shift) * step;
        if (at >= map.size) require(0, "nvvidconv wrote past the buffer's end");
        /* The frame was scaled to the first size, and is copied out as if it had its own. */
        gboolean is_inside = x < self->width && y < self->height;
        map.data[at] = is_inside ? retagged(s, c, x * s->width / self->width, y * s->height / self->height) : 0;
      }
    }
  }
  gst_buffer_unmap(output, &map);
  count(COPIES);
  return GST_FLOW_OK;
}

static void converter_class(gpointer class, gpointer unused) {
  GstBaseTransformClass *transform = class;
  describe(class, "Filter/Converter/Video", NVMM, "video/x-raw,format={NV12,I420}");
  transform->transform_caps = other_caps;
  transform->set_caps = read_caps;
  transform->transform_size = copy_size;
  transform->transform = copy_out;
}

/* What the two bins keep. */
typedef struct {
  GstBin parent;
  GstCaps *caps;
  gboolean has_started, needs_keyframe, hangs;
} Device;

static GstPad *expose(gpointer self, gpointer class, GstElement *inner, const char *name) {
  GstPadTemplate *template = gst_element_class_get_pad_template(class, name);
  GstPad *pad = gst_ghost_pad_new_from_template(name, gst_element_get_static_pad(inner, name), template);
  gst_element_add_pad(self, pad);
  return pad;
}

static GstElement *wrap(gpointer self, const char *chain) {
  GstElement *inner = gst_parse_bin_from_description(chain, TRUE, NULL);
  gst_bin_add(self, inner);
  return inner;
}

/* nvv4l2decoder */

static GstPadProbeReturn mind_stream(GstPad *pad, GstPadProbeInfo *info, gpointer device) {
  Device *self = device;
  if (info->type & GST_PAD_PROBE_TYPE_BUFFER) {
    if (self->hangs || has("hanging")) fputs("stand-in: the decoder hangs\n", stderr);
    while (self->hangs || has("hanging")) g_usleep(100000);
    self->has_started = TRUE;
    self->needs_keyframe &= GST_BUFFER_FLAG_IS_SET(info->data, GST_BUFFER_FLAG_DELTA_UNIT);
    return self->needs_keyframe ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
  }
  if (GST_EVENT_TYPE(info->data) == GST_EVENT_GAP) self->hangs |= !self->has_started;
  if (GST_EVENT_TYPE(info->data) != GST_EVENT_CAPS) return GST_PAD_PROBE_OK;
  GstCaps *caps;
  gst_event_parse_caps(info->data, &caps);
  const char *profile = gst_structure_get_string(gst_caps_get_structure(caps, 0), "profile");
  self->hangs |= profile && g_str_has_prefix(profile, "high-");
  self->needs_keyframe = self->caps && !gst_caps_is_equal(self->caps, caps);
  gst_caps_replace(&self->caps, caps);
  /* Surfaces are tagged from the bitstream alone. */
  caps = gst_caps_copy(caps);
  gst_structure_remove_field(gst_caps_get_structure(caps, 0), "colorimetry");
  gst_event_unref(info->data);
  info->data = gst_event_new_caps(caps);
  gst_caps_unref(caps);
  /* Its last line is unfinished, as C's buffer may cut one anywhere. */
  printf("Opening in BLOCKING MODE \nNvMMLiteOpen : Block : BlockType = 261 ");
  fflush(stdout);
  return GST_PAD_PROBE_OK;
}

static void decoder(GTypeInstance *instance, gpointer class) {
  GstElement *inner = wrap(instance, "avdec_h264 max-threads=1 ! tonvmm");
  expose(instance, class, inner, "src");
  expose(instance, class, inner, "sink");
  gst_pad_add_probe(gst_element_get_static_pad(inner, "sink"), GST_PAD_PROBE_TYPE_DATA_DOWNSTREAM, mind_stream, instance, NULL);
}

static void disable_dpb(GObject *object, guint id, const GValue *value, GParamSpec *property) {
  if (g_value_get_boolean(value) && !((Device *)object)->has_started) count(UNBUFFERED);
}

static void decoder_class(gpointer class, gpointer unused) {
  describe(class, "Codec/Decoder/Video", "video/x-h264,stream-format=byte-stream,alignment=au;video/x-av1", NVMM);
  G_OBJECT_CLASS(class)->set_property = disable_dpb;
  g_object_class_install_property(class, 1, g_param_spec_boolean("disable-dpb", "", "", FALSE, G_PARAM_WRITABLE));
}

/* nvarguscamerasrc */

static GstPadProbeReturn have_no_length(GstPad *pad, GstPadProbeInfo *info, gpointer unused) {
  return GST_QUERY_TYPE(info->data) == GST_QUERY_DURATION ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

static void camera(GTypeInstance *instance, gpointer class) {
  const char *file = g_getenv("STAND_IN_CAMERA");
  char *chain = file ? g_strdup_printf("filesrc location=\"%s\" ! h264parse ! avdec_h264 max-threads=1 ! "
                                       "identity sleep-time=200 ! tonvmm name=end", file)
                     : "videotestsrc is-live=true ! video/x-raw,colorimetry=bt601 ! tonvmm name=end";
  gst_pad_add_probe(expose(instance, class, wrap(instance, chain), "src"), GST_PAD_PROBE_TYPE_QUERY_UPSTREAM, have_no_length, NULL, NULL);
  printf("GST_ARGUS: Creating output stream\nCONSUMER: Waiting until producer is connected...\n");
}

static void choose_sensor(GObject *object, guint id, const GValue *value, GParamSpec *property) {
  ((Transform *)gst_bin_get_by_name(GST_BIN(object), "end"))->sensor = g_value_get_int(value);
}

static void camera_class(gpointer class, gpointer unused) {
  describe(class, "Source/Video", NULL, NVMM);
  G_OBJECT_CLASS(class)->set_property = choose_sensor;
  g_object_class_install_property(class, 1, g_param_spec_int("sensor-id", "", "", 0, 255, 0, G_PARAM_WRITABLE));
}

static gboolean add(GstPlugin *plugin, const char *name, guint rank, GClassInitFunc class, GInstanceInitFunc init) {
  GType type = init ? g_type_register_static_simple(GST_TYPE_BIN, name, sizeof(GstBinClass), class, sizeof(Device), init, 0)
                    : g_type_register_static_simple(GST_TYPE_BASE_TRANSFORM, name, sizeof(GstBaseTransformClass), class, sizeof(Transform), NULL, 0);
  return gst_element_register(plugin, name, rank, type);
}

static gboolean load(GstPlugin *plugin) {
  return add(plugin, "tonvmm", GST_RANK_NONE, tonvmm_class, NULL) &&
         add(plugin, "nvvidconv", GST_RANK_PRIMARY, converter_class, NULL) &&
         add(plugin, "nvv4l2decoder", GST_RANK_PRIMARY + 11, decoder_class, decoder) &&
         add(plugin, "nvarguscamerasrc", GST_RANK_PRIMARY, camera_class, camera);
}

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, jetson, "Stand-ins", load, "1", "MIT/X11", PACKAGE, "-")
