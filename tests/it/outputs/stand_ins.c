/* Stand-ins for a Jetson's nvvidconv and nvv4l2h264enc, as a GStreamer plugin. They have the real
 * names and caps and none of the properties. The encoder takes NVMM only and gives the baseline
 * profile, and prints how it is asked for keyframes.
 * With STAND_IN_NO_DEVICE set it is listed but does not open. With STAND_IN_NVENC set there
 * is a desktop's nvh264enc instead, which takes NV12 only and gives the main profile. */

#include <gst/base/gstbasetransform.h>

#define PACKAGE "stand-ins"
#define NVMM "video/x-raw(memory:NVMM),format=NV12"
#define SYSTEM "video/x-raw,format=NV12"

static void describe(gpointer class, const char *input, const char *output) {
  gst_element_class_set_static_metadata(class, "Stand-in", "Video", "-", "-");
  gst_element_class_add_pad_template(
      class, gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, gst_caps_from_string(input)));
  gst_element_class_add_pad_template(
      class, gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, gst_caps_from_string(output)));
}

/* Passes buffers on, calling ordinary memory NVMM and the other way round. */
static GstCaps *relabel(GstBaseTransform *self, GstPadDirection side, GstCaps *caps, GstCaps *filter) {
  GstCaps *other = gst_caps_copy(caps);
  for (guint i = 0; i < gst_caps_get_size(other); i++) {
    gboolean is_nvmm = gst_caps_features_contains(gst_caps_get_features(other, i), "memory:NVMM");
    gst_caps_set_features(other, i, is_nvmm ? NULL : gst_caps_features_new("memory:NVMM", NULL));
  }
  return filter ? gst_caps_intersect(other, filter) : other;
}

static void relabel_class(gpointer class, gpointer unused) {
  describe(class, NVMM ";" SYSTEM, NVMM ";" SYSTEM);
  GST_BASE_TRANSFORM_CLASS(class)->transform_caps = relabel;
}

static void wrap(GTypeInstance *self, const char *chain) {
  GstElement *inner = gst_parse_bin_from_description(chain, TRUE, NULL);
  gst_bin_add(GST_BIN(self), inner);
  gst_element_add_pad(GST_ELEMENT(self), gst_ghost_pad_new("sink", gst_element_get_static_pad(inner, "sink")));
  gst_element_add_pad(GST_ELEMENT(self), gst_ghost_pad_new("src", gst_element_get_static_pad(inner, "src")));
}

static void converter_class(gpointer class, gpointer unused) { describe(class, "video/x-raw", NVMM); }

static void converter(GTypeInstance *self, gpointer class) {
  wrap(self, "videoconvert ! " SYSTEM " ! relabel");
}

static GstStateChangeReturn no_device(GstElement *self, GstStateChange change) {
  GST_ELEMENT_ERROR(self, RESOURCE, NOT_FOUND, ("Cannot identify device."), (NULL));
  return GST_STATE_CHANGE_FAILURE;
}

static void force_idr(GstElement *self) { g_printerr("stand-in: force-IDR\n"); }

static GstPadProbeReturn tell_of_request(GstPad *pad, GstPadProbeInfo *info, gpointer unused) {
  if (gst_event_has_name(info->data, "GstForceKeyUnit")) g_printerr("stand-in: a request piles up\n");
  return GST_PAD_PROBE_OK;
}

static void encoder_class(gpointer class, gpointer unused) {
  g_signal_new_class_handler("force-IDR", G_TYPE_FROM_CLASS(class), G_SIGNAL_RUN_LAST | G_SIGNAL_ACTION,
                             G_CALLBACK(force_idr), NULL, NULL, NULL, G_TYPE_NONE, 0);
  describe(class, NVMM, "video/x-h264");
  if (g_getenv("STAND_IN_NO_DEVICE")) GST_ELEMENT_CLASS(class)->change_state = no_device;
}

static void encoder(GTypeInstance *self, gpointer class) {
  wrap(self, "relabel ! x264enc tune=zerolatency ! "
             "capsfilter caps=video/x-h264,stream-format=byte-stream,profile=constrained-baseline");
  gst_pad_add_probe(GST_ELEMENT(self)->sinkpads->data, GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, tell_of_request, NULL, NULL);
}

static void nvenc_class(gpointer class, gpointer unused) { describe(class, SYSTEM, "video/x-h264"); }

static void nvenc(GTypeInstance *self, gpointer class) {
  wrap(self, "capsfilter caps=" SYSTEM " ! x264enc tune=zerolatency ! "
             "capsfilter caps=video/x-h264,stream-format=byte-stream,profile=main");
}

static gboolean add(GstPlugin *plugin, const char *name, GType parent, GClassInitFunc class, GInstanceInitFunc init) {
  GTypeQuery size;
  g_type_class_ref(parent);
  g_type_query(parent, &size);
  GType type = g_type_register_static_simple(parent, name, size.class_size, class, size.instance_size, init, 0);
  return gst_element_register(plugin, name, GST_RANK_NONE, type);
}

static gboolean load(GstPlugin *plugin) {
  if (g_getenv("STAND_IN_NVENC")) return add(plugin, "nvh264enc", GST_TYPE_BIN, nvenc_class, nvenc);
  return add(plugin, "relabel", GST_TYPE_BASE_TRANSFORM, relabel_class, NULL) &&
         add(plugin, "nvvidconv", GST_TYPE_BIN, converter_class, converter) &&
         add(plugin, "nvv4l2h264enc", GST_TYPE_BIN, encoder_class, encoder);
}

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, standins, "Stand-ins", load, "1", "MIT/X11", PACKAGE, "-")
