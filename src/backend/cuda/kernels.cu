// The work before and after the engine, and drawing. NVRTC compiles this at start-up, back to CUDA 10.2 and
// sm_53, so it includes nothing. `preprocess.rs`, `reduce.rs` and `render.rs` hold the CPU twins,
// and `kernels.rs` mirrors the structs.

typedef unsigned int u32;
typedef unsigned char u8;

enum DType { FLOAT32, FLOAT16, UINT8, INT8, INT32, INT64, BOOL };

__device__ __forceinline__ float load(const void* tensor, size_t index, u32 type) {
    switch (type) {
    case FLOAT32: return ((const float*)tensor)[index];
    case FLOAT16: {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(((const unsigned short*)tensor)[index]));
        return value;
    }
    case INT8: return ((const signed char*)tensor)[index];
    case INT32: return ((const int*)tensor)[index];
    case INT64: return ((const long long*)tensor)[index];
    default: return ((const u8*)tensor)[index];
    }
}

__device__ __forceinline__ void store(void* tensor, size_t index, u32 type, float value) {
    switch (type) {
    case FLOAT32: ((float*)tensor)[index] = value; break;
    case FLOAT16: {
        unsigned short half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
        ((unsigned short*)tensor)[index] = half;
        break;
    }
    case UINT8: ((u8*)tensor)[index] = min(max(__float2int_rn(value), 0), 255); break;
    case INT8: ((signed char*)tensor)[index] = min(max(__float2int_rn(value), -128), 127); break;
    case INT32: ((int*)tensor)[index] = __float2int_rn(value); break;
    case INT64: ((long long*)tensor)[index] = __float2ll_rn(value); break;
    default: ((u8*)tensor)[index] = value != 0.0f;
    }
}

// The two neighbours that bilinear scaling mixes along one axis.
struct Tap {
    u32 first, second;
    float weight;
};

__device__ __forceinline__ Tap tap_at(float position, u32 samples) {
    position = fminf(fmaxf(position - 0.5f, 0.0f), samples - 1);
    u32 first = position;
    Tap tap = {first, min(first + 1, samples - 1), position - first};
    return tap;
}

__device__ __forceinline__ float mix(float first, float second, float weight) {
    return first + (second - first) * weight;
}

struct Component {
    u32 offset, stride, step, shift_x, shift_y;
};

// A region of a frame, and where it goes in the input. Pairs are across, then down.
struct FrameView {
    const u8* pixels;
    unsigned long long textures[2];
    Component components[3];
    u32 wide, transpose, flip[2], stored[2], upright[2], origin[2], extent[2];
    int start[2], scaled[2];
    float step[2], colour[3][4];
    // Block-linear NV12, whose luma and chroma are read through `textures`.
    u32 tiled;
};

struct InputParameters {
    u32 width, height, channels, pixel_stride, channel_stride, type;
    float pad, mixer[3][4];
};

// Component c's value at a column and row of its own plane.
template <bool TILED>
__device__ __forceinline__ float value_at(const FrameView& frame, int c, u32 column, u32 row) {
    if (TILED) {
        u32 texel[4];
        asm("tex.2d.v4.u32.f32 {%0, %1, %2, %3}, [%4, {%5, %6}];"
            : "=r"(texel[0]), "=r"(texel[1]), "=r"(texel[2]), "=r"(texel[3])
            : "l"(frame.textures[c > 0]), "f"(column + 0.5f), "f"(row + 0.5f));
        return c == 2 ? texel[1] : texel[0];
    }
    const Component& of = frame.components[c];
    u32 at = of.offset + row * of.stride + column * of.step;
    return frame.wide ? frame.pixels[at] | frame.pixels[at + 1] << 8 : frame.pixels[at];
}

// The same as a division by that power of two, which costs ten times as much.
__device__ __forceinline__ float halved(float value, u32 times) {
    return value * __int_as_float((127 - times) << 23);
}

// The three stored values at a position, bilinearly.
template <bool TILED>
__device__ __forceinline__ void sample(const FrameView& frame, float x, float y, float* stored) {
#pragma unroll
    for (int c = 0; c < 3; ++c) {
        const Component& of = frame.components[c];
        Tap across = tap_at(halved(x, of.shift_x), (frame.stored[0] + (1 << of.shift_x) - 1) >> of.shift_x);
        Tap down = tap_at(halved(y, of.shift_y), (frame.stored[1] + (1 << of.shift_y) - 1) >> of.shift_y);
        float above = mix(value_at<TILED>(frame, c, across.first, down.first), value_at<TILED>(frame, c, across.second, down.first), across.weight);
        float below = mix(value_at<TILED>(frame, c, across.first, down.second), value_at<TILED>(frame, c, across.second, down.second), across.weight);
        stored[c] = mix(above, below, down.weight);
    }
}

__device__ __forceinline__ float weigh(const float* weights, const float* values) {
    return weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2] + weights[3];
}

// Where the centre of the scaled region's column (axis 0) or row (1) lies in the frame, mirrored.
__device__ __forceinline__ float position_of(const FrameView& frame, int axis, int index) {
    float position = frame.origin[axis] + fminf(fmaxf((index + 0.5f) * frame.step[axis], 0.5f), frame.extent[axis] - 0.5f);
    return frame.flip[axis] ? frame.upright[axis] - position : position;
}

// Sets `rgb` if the region covers pixel (x, y) of what it is scaled into.
__device__ __forceinline__ void scaled_rgb(const FrameView& frame, int x, int y, float* rgb) {
    int column = x - frame.start[0], row = y - frame.start[1];
    if (column < 0 || column >= frame.scaled[0] || row < 0 || row >= frame.scaled[1]) return;
    float across = position_of(frame, 0, column), down = position_of(frame, 1, row), stored[3];
    float stored_x = frame.transpose ? down : across, stored_y = frame.transpose ? across : down;
    if (frame.tiled) {
        sample<true>(frame, stored_x, stored_y, stored);
    } else {
        sample<false>(frame, stored_x, stored_y, stored);
    }
#pragma unroll
    for (int c = 0; c < 3; ++c) rgb[c] = fminf(fmaxf(weigh(frame.colour[c], stored), 0.0f), 255.0f);
}

// Input pixels of column x. A thread takes several, so that it reads the view and works out the column once.
__device__ __forceinline__ void preprocess_column(const FrameView& frame, const InputParameters& input, void* tensor, int x) {
    size_t start = (size_t)blockIdx.z * input.width * input.height * input.channels;
#pragma unroll 1
    for (int y = blockIdx.y * blockDim.y + threadIdx.y; y < input.height; y += gridDim.y * blockDim.y) {
        float rgb[3] = {input.pad, input.pad, input.pad};
        scaled_rgb(frame, x, y, rgb);
        size_t at = start + (y * input.width + x) * input.pixel_stride;
#pragma unroll
        for (int c = 0; c < 3; ++c) {
            if (c < input.channels) store(tensor, at + c * input.channel_stride, input.type, weigh(input.mixer[c], rgb));
        }
    }
}

// blockIdx.z is the crop. Cuts, turns, scales, converts and normalises.
extern "C" __global__ void preprocess(const FrameView* __restrict__ frames, InputParameters input, void* __restrict__ tensor) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (x >= input.width) return;
    FrameView frame = frames[blockIdx.z];
    if (frame.transpose || frame.tiled || frame.wide || input.type != FLOAT32) return preprocess_column(frame, input, tensor, x);
    // As constants, these give the usual frame a loop of its own with no choice left in it.
    frame.transpose = frame.tiled = frame.wide = 0;
    input.type = FLOAT32;
    preprocess_column(frame, input, tensor, x);
}

// What a reduction found in one frame. It starts as zeros.
struct ReductionCounters {
    u32 count, non_finite, non_zero;
};

struct CandidateFilter {
    u32 rows, columns, row_stride, column_stride, objectness, first_class, end_class, type;
    float threshold;
};

// A thread for each row; blockIdx.y is the frame. `records` is host memory with room for every
// row, so only survivors cross the bus and none is ever lost.
extern "C" __global__ void filter_candidates(const void* tensor, CandidateFilter filter, float* records, ReductionCounters* tallies) {
    u32 row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= filter.rows) return;
    size_t start = (size_t)blockIdx.y * filter.rows * filter.columns + (size_t)row * filter.row_stride;

    bool finite = true;
    float best = __int_as_float(0xff800000);
    u32 best_class = 0;
    for (u32 column = 0; column < filter.columns; ++column) {
        float value = load(tensor, start + (size_t)column * filter.column_stride, filter.type);
        finite &= isfinite(value);
        if (column >= filter.first_class && column < filter.end_class && value > best) {
            best = value;
            best_class = column - filter.first_class;
        }
    }
    float score = filter.objectness ? best * load(tensor, start + 4 * (size_t)filter.column_stride, filter.type) : best;

    ReductionCounters& tally = tallies[blockIdx.y];
    if (!finite) tally.non_finite = 1;
    if (score != 0.0f && !tally.non_zero) tally.non_zero = 1;
    if (!(score > filter.threshold)) return;

    size_t length = 7 + filter.columns - filter.end_class;
    float* record = records + ((size_t)blockIdx.y * filter.rows + atomicAdd(&tally.count, 1)) * length;
    *record++ = row;
    *record++ = best_class;
    *record++ = score;
    for (u32 place = 0; place < length - 3; ++place) {
        u32 column = place < 4 ? place : filter.end_class + place - 4;
        *record++ = load(tensor, start + (size_t)column * filter.column_stride, filter.type);
    }
}

struct ArgMax {
    u32 classes, from[2], to[2], type;
};

// A thread for each pixel of the class map; blockIdx.z is the frame.
extern "C" __global__ void arg_max(const void* logits, ArgMax shape, u8* classes, ReductionCounters* tallies) {
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= shape.to[0] || y >= shape.to[1]) return;
    Tap across = tap_at((x + 0.5f) * ((float)shape.from[0] / shape.to[0]), shape.from[0]);
    Tap down = tap_at((y + 0.5f) * ((float)shape.from[1] / shape.to[1]), shape.from[1]);

    bool finite = true, non_zero = false;
    float best = __int_as_float(0xff800000);
    u32 best_class = 0;
    for (u32 c = 0; c < shape.classes; ++c) {
        size_t plane = ((size_t)blockIdx.z * shape.classes + c) * shape.from[0] * shape.from[1];
        size_t above = plane + down.first * shape.from[0], below = plane + down.second * shape.from[0];
        float value = mix(
            mix(load(logits, above + across.first, shape.type), load(logits, above + across.second, shape.type), across.weight),
            mix(load(logits, below + across.first, shape.type), load(logits, below + across.second, shape.type), across.weight),
            down.weight);
        finite &= isfinite(value);
        non_zero |= value != 0.0f;
        if (value > best) {
            best = value;
            best_class = c;
        }
    }
    classes[((size_t)blockIdx.z * shape.to[1] + y) * shape.to[0] + x] = best_class;
    ReductionCounters& tally = tallies[blockIdx.z];
    if (!finite) tally.non_finite = 1;
    if (non_zero && !tally.non_zero) tally.non_zero = 1;
}

// A picture being made. `conversion` takes the frame's values, or red, green and blue if it is
// scaled, to the picture's.
struct Raster {
    Component components[3];
    u32 size[2], visible[2], is_scaled;
    float conversion[3][4];
};

// Pixel (x, y)'s value of a component, or null if it shares that with a pixel above or to its left.
__device__ __forceinline__ u8* own_value(u8* picture, const Component& of, u32 x, u32 y) {
    if (x & ((1 << of.shift_x) - 1) || y & ((1 << of.shift_y) - 1)) return 0;
    return picture + of.offset + (y >> of.shift_y) * of.stride + (x >> of.shift_x) * of.step;
}

// A thread for each pixel of the picture. Turns, scales and converts.
extern "C" __global__ void render(FrameView frame, Raster raster, u8* picture) {
    u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= raster.size[0] || y >= raster.size[1]) return;
    u32 across = min(x, raster.visible[0] - 1), down = min(y, raster.visible[1] - 1);
    float values[3] = {0.0f, 0.0f, 0.0f};
    if (raster.is_scaled) {
        scaled_rgb(frame, across, down, values);
#pragma unroll
        for (int c = 0; c < 3; ++c) values[c] = floorf(values[c] + 0.5f);
    } else {
        if (frame.flip[0]) across = frame.upright[0] - 1 - across;
        if (frame.flip[1]) down = frame.upright[1] - 1 - down;
        u32 column = frame.transpose ? down : across, row = frame.transpose ? across : down;
#pragma unroll
        for (int c = 0; c < 3; ++c) {
            u32 own_column = column >> frame.components[c].shift_x, own_row = row >> frame.components[c].shift_y;
            values[c] = frame.tiled ? value_at<true>(frame, c, own_column, own_row) : value_at<false>(frame, c, own_column, own_row);
        }
    }
#pragma unroll
    for (int c = 0; c < 3; ++c) {
        u8* value = own_value(picture, raster.components[c], x, y);
        if (value) *value = fminf(fmaxf(weigh(raster.conversion[c], values) + 0.5f, 0.0f), 255.0f);
    }
}

struct Span {
    unsigned short y, from, to;
    u8 ink[3], alpha;
};

// blockDim.x threads for each row, which lay that row's spans over it in order. A pixel always
// belongs to the same thread, so none waits for another. Row y has the spans from ends[y - 1] to ends[y].
extern "C" __global__ void blend(const u32* __restrict__ ends, const Span* __restrict__ spans, Raster raster, u8* picture) {
    u32 y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y >= raster.size[1]) return;
    for (u32 index = y ? ends[y - 1] : 0; index < ends[y]; ++index) {
        Span span = spans[index];
        for (u32 x = span.from + ((threadIdx.x - span.from) & (blockDim.x - 1)); x < span.to; x += blockDim.x) {
#pragma unroll
            for (int c = 0; c < 3; ++c) {
                u8* value = own_value(picture, raster.components[c], x, y);
                if (value) *value = (*value * (255 - span.alpha) + span.ink[c] * span.alpha) / 255;
            }
        }
    }
}
