// The steps of `fp_build`. This is a part of `shim.cpp`, whose types and helpers it uses.

std::unique_ptr<nvonnxparser::IParser> parse(INetworkDefinition& network, FpBuild const& build) {
    auto factory = symbol<void*(void*, void*, int)>(library("nvonnxparser"), "createNvOnnxParser_INTERNAL");
    auto parser = own<nvonnxparser::IParser>(
        factory(&network, static_cast<ILogger*>(&logger), NV_ONNX_PARSER_VERSION), "the ONNX parser could not start");
    build.progress->step = FP_IMPORT;
    if (!parser->parse(build.onnx, build.onnx_size, build.onnx_path)) {
        std::string reasons = "cannot import the graph";
        for (int32_t index = 0; index < parser->getNbErrors(); ++index) {
            reasons += std::string(": ") + parser->getError(index)->desc();
        }
        throw std::runtime_error(reasons);
    }
    build.progress->step = FP_CONFIGURE;
    return parser;
}

// The position in `build.inputs`, or their count.
size_t input_named(FpBuild const& build, std::string const& name) {
    auto is_it = [&](FpTensor const& given) { return name == given.name; };
    return std::find_if(build.inputs, build.inputs + build.input_count, is_it) - build.inputs;
}

// Null if no shape is open.
IOptimizationProfile* make_profile(IBuilder& builder, INetworkDefinition& network, FpBuild const& build) {
    IOptimizationProfile* profile = nullptr;
    for (int32_t index = 0; index < network.getNbInputs(); ++index) {
        ITensor& input = *network.getInput(index);
        if (!is_open(to_shape(input.getDimensions()))) continue;
        std::string const name = input.getName();
        FpTensor const* range = build.inputs + input_named(build, name);
        require(range != build.inputs + build.input_count, "cannot set the input shapes");
        if (build.fixed_shapes) {
            input.setDimensions(to_dims(range->most));
            continue;
        }
        if (!profile) profile = builder.createOptimizationProfile();
        require(profile
                && profile->setDimensions(name.c_str(), OptProfileSelector::kMIN, to_dims(range->least))
                && profile->setDimensions(name.c_str(), OptProfileSelector::kOPT, to_dims(range->most))
                && profile->setDimensions(name.c_str(), OptProfileSelector::kMAX, to_dims(range->most)),
            "cannot set the input shapes");
    }
    return profile;
}

#if FP_TENSORRT < 1100
template <typename Algorithm>
struct Calibrator : Algorithm {
    FpBuild const& build;
    size_t used = 0;

    explicit Calibrator(FpBuild const& build) : build(build) {}

    int32_t getBatchSize() const noexcept override { return 1; }  // the shapes hold the real one

    bool getBatch(void* bindings[], char const* names[], int32_t count) noexcept override {
        if (used + build.input_count > build.calibration->tensor_count) return false;
        for (int32_t index = 0; index < count; ++index) {
            size_t const input = input_named(build, names[index]);
            if (input == build.input_count) return false;
            bindings[index] = build.calibration->tensors[used + input];
        }
        used += build.input_count;
        return true;
    }

    void const* readCalibrationCache(size_t& size) noexcept override {
        size = build.calibration->table_size;
        return size ? build.calibration->table : nullptr;
    }

    void writeCalibrationCache(void const* table, size_t size) noexcept override {
        build.deliver(build.calibration->table_receiver, table, size);
    }
};

void keep_in_fp16(INetworkDefinition& network, FpCalibration const& calibration) {
    std::set<std::string> const names(calibration.float_tensors, calibration.float_tensors + calibration.float_tensor_count);
    // Those that have INT8 kernels, and give the type that they take.
    std::set<LayerType> const types{LayerType::kCONVOLUTION, LayerType::kDECONVOLUTION, LayerType::kACTIVATION,
        LayerType::kELEMENTWISE, LayerType::kSCALE, LayerType::kPOOLING, LayerType::kRESIZE,
        LayerType::kCONCATENATION, LayerType::kSHUFFLE, LayerType::kSLICE, LayerType::kMATRIX_MULTIPLY};
    for (int32_t index = 0; index < network.getNbLayers(); ++index) {
        ILayer& layer = *network.getLayer(index);
        if (!types.count(layer.getType())) continue;
        ITensor const& output = *layer.getOutput(0);
        bool const is_float = output.getType() == DataType::kFLOAT || output.getType() == DataType::kHALF;
        if (is_float && names.count(output.getName())) layer.setPrecision(DataType::kHALF);
    }
}

// The result must outlive the build. Entropy calibration clips the rare large values that a detector's
// scores come from, so it is used only for a DLA, which takes no other.
std::shared_ptr<void> calibrate(IBuilder& builder, INetworkDefinition& network, IBuilderConfig& config, FpBuild const& build) {
    std::shared_ptr<IInt8Calibrator> calibrator = std::make_shared<Calibrator<IInt8MinMaxCalibrator>>(build);
    if (build.dla_core >= 0) calibrator = std::make_shared<Calibrator<IInt8EntropyCalibrator2>>(build);
    config.setInt8Calibrator(calibrator.get());
    IOptimizationProfile* profile = make_profile(builder, network, build);
    require(!profile || config.setCalibrationProfile(profile), "cannot set the shapes for calibration");
    config.setFlag(BuilderFlag::kPREFER_PRECISION_CONSTRAINTS);
    keep_in_fp16(network, *build.calibration);
    return calibrator;
}
#else
std::shared_ptr<void> calibrate(IBuilder&, INetworkDefinition&, IBuilderConfig&, FpBuild const&) {
    throw std::runtime_error("this TensorRT has no calibrator");
}
#endif

void configure(IBuilder& builder, IBuilderConfig& config, FpBuild const& build) {
#if FP_TENSORRT >= 804
    config.setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, build.workspace_bytes);
#else
    config.setMaxWorkspaceSize(build.workspace_bytes);
#endif
#if FP_TENSORRT < 1000
    // cuBLAS and cuDNN cost hundreds of megabytes, and are off by default from version 10.
    TacticSources sources = config.getTacticSources();
    for (TacticSource source : {TacticSource::kCUBLAS, TacticSource::kCUBLAS_LT, TacticSource::kCUDNN}) {
        sources &= ~(1U << static_cast<uint32_t>(source));
    }
    if (!build.library_tactics) config.setTacticSources(sources);
#endif
#if FP_TENSORRT < 1100
    if (build.fp16) config.setFlag(BuilderFlag::kFP16);
    if (build.int8) config.setFlag(BuilderFlag::kINT8);
#endif
    if (build.dla_core >= 0) {
        if (build.dla_core >= builder.getNbDLACores()) {
            build.progress->step = FP_CHOOSE_DLA;
            throw std::runtime_error("this device has " + std::to_string(builder.getNbDLACores()) + " DLA cores");
        }
        config.setDefaultDeviceType(DeviceType::kDLA);
        config.setDLACore(build.dla_core);
        config.setFlag(BuilderFlag::kGPU_FALLBACK);
    }
}

void count_dla_layers(INetworkDefinition const& network, IBuilderConfig const& config, FpProgress& progress) {
    for (int32_t index = 0; index < network.getNbLayers(); ++index) {
        ILayer const* layer = network.getLayer(index);
        if (layer->getType() == LayerType::kCONSTANT) continue;
        ++progress.layers;
        progress.dla_layers += config.canRunOnDLA(layer);
    }
}
