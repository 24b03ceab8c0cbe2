// A C interface to TensorRT 8.2 to 11. The libraries are opened at run time.
//
// A call that fails returns false or null after giving its reasons to the log callback. No
// exception leaves this file, and none of TensorRT's flag numbers, which move between versions.

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <NvInfer.h>
#include <NvOnnxParser.h>
#pragma GCC diagnostic pop

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#ifdef TRT_MAJOR_RTX
#error "TensorRT-RTX is not supported; use TensorRT 8.2 or later"
#endif
#define FP_TENSORRT (NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR)
#if FP_TENSORRT < 802
#error "TensorRT 8.2 or later is needed (JetPack 4.6.1)"
#endif

using namespace nvinfer1;

extern "C" {

// Severities are 0 and 1 for errors, 2 for a warning, 3 for information, 4 for detail.
typedef void (*FpLog)(int32_t severity, char const* message);
typedef void (*FpBytes)(void* receiver, void const* bytes, size_t size);

struct FpShape {
    int64_t rank;
    int64_t dims[8];
};

struct FpTensor {
    char const* name;
    int32_t is_input;
    int32_t data_type;
    FpShape shape;  // -1 where open
    FpShape least;  // the limits of an input with open dimensions
    FpShape most;
};

// The step that a build has reached.
enum FpStep : int32_t { FP_START, FP_IMPORT, FP_CHOOSE_DLA, FP_CONFIGURE, FP_COMPILE };

struct FpProgress {
    FpStep step;
    int32_t layers;      // counted only for a DLA
    int32_t dla_layers;  // those of them that it can run
};

struct FpRange {
    char const* tensor;
    float largest;  // the magnitude that INT8's 127 stands for
};

struct FpBuild {
    void const* onnx;
    size_t onnx_size;
    char const* onnx_path;  // for weights in files beside it
    FpTensor const* inputs;
    size_t input_count;
    void const* timing_cache;
    size_t timing_cache_size;
    uint64_t workspace_bytes;
    int32_t fp16;
    int32_t int8;
    int32_t dla_core;  // -1 for none
    int32_t library_tactics;  // before version 10, allows cuBLAS and cuDNN
    int32_t fixed_shapes;  // each input has only its largest shape
    FpRange const* ranges;  // of the tensors that may be INT8, unless the graph has its own scales
    size_t range_count;
    FpProgress* progress;
    FpBytes deliver;
    void* plan_receiver;
    void* timing_cache_receiver;  // gets nothing if the given cache does not suit this TensorRT
};

struct FpEngine {
    std::unique_ptr<IRuntime> runtime;  // declared first, as it must outlive the engine
    std::unique_ptr<ICudaEngine> engine;
    std::vector<FpTensor> tensors;
    bool bindings;  // binding indices and enqueueV2, not tensor names and enqueueV3
};

struct FpContext {
    FpEngine const* engine;
    std::unique_ptr<IExecutionContext> context;
};

}  // extern "C"

namespace {

struct Logger : ILogger {
    FpLog callback = nullptr;

    void log(Severity severity, char const* message) noexcept override {
        if (callback) {
            callback(static_cast<int32_t>(severity), message);
        } else if (severity <= Severity::kERROR) {
            std::fprintf(stderr, "%s\n", message);
        }
    }
};

Logger logger;
void* nvinfer = nullptr;

void require(bool holds, char const* otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
}

template <typename Body>
auto guarded(Body body) noexcept -> decltype(body()) {
    try {
        return body();
    } catch (std::exception const& error) {
        logger.log(ILogger::Severity::kERROR, error.what());
    } catch (...) {
        logger.log(ILogger::Severity::kERROR, "an unknown C++ exception");
    }
    return {};
}

void* try_library(char const* name) {
    std::string const file = std::string("lib") + name + ".so." + std::to_string(NV_TENSORRT_MAJOR);
    return dlopen(file.c_str(), RTLD_LAZY | RTLD_GLOBAL);
}

void* library(char const* name) {
    void* handle = try_library(name);
    if (!handle) throw std::runtime_error(dlerror());
    return handle;
}

template <typename Function>
Function* symbol(void* library, char const* name) {
    void* address = dlsym(library, name);
    if (!address) throw std::runtime_error(std::string("TensorRT lacks ") + name);
    return reinterpret_cast<Function*>(address);
}

template <typename T>
std::unique_ptr<T> own(void* object, char const* otherwise) {
    require(object != nullptr, otherwise);
    return std::unique_ptr<T>(static_cast<T*>(object));
}

template <typename T>
std::unique_ptr<T> create(char const* factory) {
    void* object = symbol<void*(void*, int32_t)>(nvinfer, factory)(static_cast<ILogger*>(&logger), NV_TENSORRT_VERSION);
    return own<T>(object, "TensorRT could not start");
}

FpShape to_shape(Dims const& dims) {
    require(dims.nbDims >= 0 && dims.nbDims <= 8, "a tensor has no valid shape");
    FpShape shape{dims.nbDims, {}};
    std::copy(dims.d, dims.d + dims.nbDims, shape.dims);
    return shape;
}

Dims to_dims(FpShape const& shape) {
    Dims dims{};
    dims.nbDims = static_cast<int32_t>(shape.rank);
    std::copy(shape.dims, shape.dims + shape.rank, dims.d);
    return dims;
}

bool is_open(FpShape const& shape) {
    return std::any_of(shape.dims, shape.dims + shape.rank, [](int64_t side) { return side < 0; });
}

// Each of these runs its statement where TensorRT has that interface and the engine uses it.
#if FP_TENSORRT < 1000
#define WITH_BINDINGS(engine, ...) if ((engine).bindings) { __VA_ARGS__; }
#else
#define WITH_BINDINGS(engine, ...)
#endif
#if FP_TENSORRT >= 805
#define WITH_NAMES(engine, ...) if (!(engine).bindings) { __VA_ARGS__; }
#else
#define WITH_NAMES(engine, ...)
#endif

FpTensor describe(FpEngine const& loaded, int32_t index) {
    ICudaEngine const& engine = *loaded.engine;
    FpTensor tensor{};
    bool plain = false;
    WITH_BINDINGS(loaded,
        tensor.name = engine.getBindingName(index);
        tensor.is_input = engine.bindingIsInput(index);
        tensor.data_type = static_cast<int32_t>(engine.getBindingDataType(index));
        tensor.shape = to_shape(engine.getBindingDimensions(index));
        plain = engine.getBindingFormat(index) == TensorFormat::kLINEAR
            && engine.getLocation(index) == TensorLocation::kDEVICE)
    WITH_NAMES(loaded,
        tensor.name = engine.getIOTensorName(index);
        tensor.is_input = engine.getTensorIOMode(tensor.name) == TensorIOMode::kINPUT;
        tensor.data_type = static_cast<int32_t>(engine.getTensorDataType(tensor.name));
        tensor.shape = to_shape(engine.getTensorShape(tensor.name));
        plain = engine.getTensorFormat(tensor.name) == TensorFormat::kLINEAR
            && engine.getTensorLocation(tensor.name) == TensorLocation::kDEVICE)
    if (!plain) {
        throw std::runtime_error(std::string("tensor ") + tensor.name + " is not in linear format on the GPU");
    }
    auto limit = [&](OptProfileSelector which) {
        if (tensor.is_input && is_open(tensor.shape)) {
            WITH_BINDINGS(loaded, return to_shape(engine.getProfileDimensions(index, 0, which)))
            WITH_NAMES(loaded, return to_shape(engine.getProfileShape(tensor.name, 0, which)))
        }
        return tensor.shape;
    };
    tensor.least = limit(OptProfileSelector::kMIN);
    tensor.most = limit(OptProfileSelector::kMAX);
    return tensor;
}

#include "shim.build.h"

}  // namespace

extern "C" {

// Opens TensorRT and returns its version number, or 0. Call it once, before anything else.
int32_t fp_open(FpLog log) {
    logger.callback = log;
    return guarded([] {
        nvinfer = library("nvinfer");
        int32_t const version = symbol<int32_t()>(nvinfer, "getInferLibVersion")();
        // Only engines that use NVIDIA's plugins need them, and those fail by name without.
        if (void* plugins = try_library("nvinfer_plugin")) {
            symbol<bool(void*, char const*)>(plugins, "initLibNvInferPlugins")(static_cast<ILogger*>(&logger), "");
        }
        return version;
    });
}

int32_t fp_header_version() { return NV_TENSORRT_VERSION; }

// The library loads on any driver, but starts only on one that has its CUDA.
bool fp_starts() {
    return guarded([] { return create<IRuntime>("createInferRuntime_INTERNAL") != nullptr; });
}

bool fp_build(FpBuild const* build) {
    return guarded([&] {
        auto builder = create<IBuilder>("createInferBuilder_INTERNAL");
        uint32_t flags = 0;
#if FP_TENSORRT < 1000
        flags = 1U << static_cast<uint32_t>(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);
#endif
        auto network = own<INetworkDefinition>(builder->createNetworkV2(flags), "cannot create a network");
        auto parser = parse(*network, *build);  // owns the weights until the build is over
        std::unique_ptr<ITimingCache> timings;  // must outlive the config
        auto config = own<IBuilderConfig>(builder->createBuilderConfig(), "cannot create a builder config");
        configure(*builder, *config, *build);
        IOptimizationProfile* profile = make_profile(*builder, *network, *build);
        require(!profile || config->addOptimizationProfile(profile) >= 0, "cannot set the input shapes");
        if (build->range_count) set_ranges(*network, *build);
        if (build->dla_core >= 0) count_dla_layers(*network, *config, *build->progress);
        timings.reset(config->createTimingCache(build->timing_cache, build->timing_cache_size));
        bool const timings_suit = timings && config->setTimingCache(*timings, false);

        build->progress->step = FP_COMPILE;
        auto plan = own<IHostMemory>(builder->buildSerializedNetwork(*network, *config), "the build failed");
        build->deliver(build->plan_receiver, plan->data(), plan->size());
        if (timings_suit) {
            std::unique_ptr<IHostMemory> saved(timings->serialize());
            if (saved) build->deliver(build->timing_cache_receiver, saved->data(), saved->size());
        }
        return true;
    });
}

// `prefer_bindings` picks enqueueV2 on the versions that have both interfaces.
FpEngine* fp_engine_load(void const* plan, size_t size, int32_t dla_core, bool prefer_bindings) {
    return guarded([&] {
        auto loaded = std::make_unique<FpEngine>();
        loaded->bindings = FP_TENSORRT < 805 || (FP_TENSORRT < 1000 && prefer_bindings);
        loaded->runtime = create<IRuntime>("createInferRuntime_INTERNAL");
        if (dla_core >= 0) loaded->runtime->setDLACore(dla_core);
        loaded->engine = own<ICudaEngine>(loaded->runtime->deserializeCudaEngine(plan, size), "cannot read the plan");
        ICudaEngine const& engine = *loaded->engine;
        int32_t count = 0;
        WITH_BINDINGS(*loaded,
            require(!engine.hasImplicitBatchDimension(), "the engine has an implicit batch");
            count = engine.getNbBindings() / engine.getNbOptimizationProfiles())
        WITH_NAMES(*loaded, count = engine.getNbIOTensors())
        for (int32_t index = 0; index < count; ++index) loaded->tensors.push_back(describe(*loaded, index));
        return loaded.release();
    });
}

void fp_engine_free(FpEngine* engine) { delete engine; }

bool fp_engine_uses_bindings(FpEngine const* engine) { return engine->bindings; }

// The inputs and outputs, valid as long as the engine. Other calls take indices into this list.
FpTensor const* fp_engine_tensors(FpEngine const* engine, size_t* count) {
    *count = engine->tensors.size();
    return engine->tensors.data();
}

FpContext* fp_context_new(FpEngine const* engine) {
    return guarded([&] {
        auto context = own<IExecutionContext>(engine->engine->createExecutionContext(), "cannot create a context");
        return new FpContext{engine, std::move(context)};
    });
}

void fp_context_free(FpContext* context) { delete context; }

bool fp_context_set_shape(FpContext* own, int32_t index, FpShape const* shape) {
    FpEngine const& engine = *own->engine;
    WITH_BINDINGS(engine, return own->context->setBindingDimensions(index, to_dims(*shape)))
    WITH_NAMES(engine, return own->context->setInputShape(engine.tensors[index].name, to_dims(*shape)))
    return false;
}

bool fp_context_shape(FpContext const* own, int32_t index, FpShape* shape) {
    return guarded([&] {
        FpEngine const& engine = *own->engine;
        WITH_BINDINGS(engine, *shape = to_shape(own->context->getBindingDimensions(index)))
        WITH_NAMES(engine, *shape = to_shape(own->context->getTensorShape(engine.tensors[index].name)))
        return true;
    });
}

// Queues one inference. `addresses` has a device address for each tensor.
bool fp_context_enqueue(FpContext* own, void* const* addresses, cudaStream_t stream) {
    return guarded([&] {
        FpEngine const& engine = *own->engine;
        WITH_BINDINGS(engine,
            std::vector<void*> bindings(addresses, addresses + engine.tensors.size());
            bindings.resize(engine.engine->getNbBindings());  // the other profiles' stay null
            return own->context->enqueueV2(bindings.data(), stream, nullptr))
        WITH_NAMES(engine,
            for (size_t index = 0; index < engine.tensors.size(); ++index) {
                if (!own->context->setTensorAddress(engine.tensors[index].name, addresses[index])) return false;
            }
            return own->context->enqueueV3(stream))
        return false;
    });
}

}  // extern "C"
