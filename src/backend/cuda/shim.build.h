// The steps of `fp_build`. This is a part of `shim.cpp`, whose types and helpers it uses.

std::unique_ptr<nvonnxparser::IParser> parse(INetworkDefinition& network, FpBuild const& build) {
    auto factory = symbol<void*(void*, void*, int)>(library("nvonnxparser"), "createNvOnnxParser_INTERNAL");
    auto parser = own<nvonnxparser::IParser>(
        factory(&network, static_cast<ILogger*>(&logger), NV_ONNX_PARSER_VERSION), "the ONNX parser could not start");
    build.progress->step = FP_IMPORT;
    if (!parser->parse(build.onnx, build.onnx_size, build.onnx_path)) {
        std::string reasons = "cannot import the graph";
        std::set<std::string> given;
        for (int32_t index = 0; index < parser->getNbErrors(); ++index) {
            auto const& error = *parser->getError(index);
            auto text = [](char const* words) { return std::string(words ? words : ""); };
            std::string reason = text(error.desc()), node;
#if FP_TENSORRT >= 1000
            // Of many operators that it lacks, the description is only the word "false".
            std::string const op = text(error.nodeOperator());
            if (!op.empty()) {
                reason = "operator " + op + (reason == "false" ? " is not supported" : ": " + reason);
                node = " (node " + text(error.nodeName()) + ")";
            }
#endif
            if (given.insert(reason).second) reasons += ": " + reason + node;
        }
        throw std::runtime_error(reasons);
    }
    build.progress->step = FP_CONFIGURE;
    return parser;
}

// Null if no shape is open.
IOptimizationProfile* make_profile(IBuilder& builder, INetworkDefinition& network, FpBuild const& build) {
    IOptimizationProfile* profile = nullptr;
    for (int32_t index = 0; index < network.getNbInputs(); ++index) {
        ITensor& input = *network.getInput(index);
        if (!is_open(to_shape(input.getDimensions()))) continue;
        std::string const name = input.getName();
        auto is_it = [&](FpTensor const& given) { return name == given.name; };
        FpTensor const* range = std::find_if(build.inputs, build.inputs + build.input_count, is_it);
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
// Once INT8 is on, TensorRT 8.5 gives most convolutions with a SiLU an INT8 kernel, whatever precision is
// asked for, and fails where a range is missing. So those that stay in floats get a ReLU after their
// sigmoid, which changes no value.
void disguise_silus(INetworkDefinition& network) {
    std::set<ITensor const*> int8, sigmoids;
    for (int32_t index = 0, count = network.getNbLayers(); index < count; ++index) {
        ILayer& layer = *network.getLayer(index);
        if (layer.getType() == LayerType::kCONVOLUTION) {
            if (layer.getInput(0)->dynamicRangeIsSet() && layer.getOutput(0)->dynamicRangeIsSet()) int8.insert(layer.getOutput(0));
        } else if (layer.getType() == LayerType::kACTIVATION) {
            bool const is_sigmoid = static_cast<IActivationLayer&>(layer).getActivationType() == ActivationType::kSIGMOID;
            if (is_sigmoid && !int8.count(layer.getInput(0))) sigmoids.insert(layer.getOutput(0));
        } else if (layer.getType() == LayerType::kELEMENTWISE) {
            for (int32_t side : {0, 1}) {
                if (!sigmoids.count(layer.getInput(side))) continue;
                ILayer const* relu = network.addActivation(*layer.getInput(side), ActivationType::kRELU);
                require(relu, "cannot add a layer");
                layer.setInput(side, *relu->getOutput(0));
            }
        }
    }
}

// A tensor without a range cannot be INT8.
void set_ranges(INetworkDefinition& network, FpBuild const& build) {
    std::map<std::string, float> ranges;
    for (size_t index = 0; index < build.range_count; ++index) ranges[build.ranges[index].tensor] = build.ranges[index].largest;
    for (int32_t index = 0; index < network.getNbLayers(); ++index) {
        ILayer const& layer = *network.getLayer(index);
        for (int32_t output = 0; output < layer.getNbOutputs(); ++output) {
            ITensor& tensor = *layer.getOutput(output);
            auto const range = ranges.find(tensor.getName());
            if (range == ranges.end()) continue;
            if (tensor.getType() != DataType::kFLOAT && tensor.getType() != DataType::kHALF) continue;
            require(tensor.setDynamicRange(-range->second, range->second), "cannot set a tensor's range");
        }
    }
    disguise_silus(network);
}
#else
void set_ranges(INetworkDefinition&, FpBuild const&) {
    throw std::runtime_error("this TensorRT takes no calibration");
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
