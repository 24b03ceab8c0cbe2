//! Writes DETR ResNet-50 as an ONNX graph, straight from its makers' weights. The batch is 1, so
//! the transformer works on plain matrices, which keeps engine builds short.

use std::f64::consts::TAU;
use std::ops::Deref;
use std::path::Path;

use super::download::PinnedFile;
use crate::base::error::Result;
use crate::base::geometry::Size;
use crate::model::onnx::Attribute::{Int, Ints};
use crate::model::onnx::proto::FLOAT;
use crate::model::onnx::{GraphWriter, Layers, Value, Weights};

pub const NAME: &str = "detr-resnet-50";
pub const WEIGHTS: PinnedFile = PinnedFile {
    name: NAME,
    site: "https://huggingface.co",
    mirror_variable: "HF_ENDPOINT",
    path: "facebook/detr-resnet-50/resolve/1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b/model.safetensors",
    bytes: 166_587_896,
    sha256: "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
};
/// Part of the cached file's name. Raise it whenever the graph changes.
pub const GRAPH_VERSION: u32 = 1;
pub const DEFAULT_SIZE: Size = Size::new(640, 384);
/// Attention needs memory by the square of the area: half a gigabyte a layer at this size.
pub const MAX_SIDE: u32 = 2048;

const BACKBONE: &str = "model.backbone.conv_encoder.model";
const BACKBONE_STRIDE: u32 = 32;
const WIDTH: i64 = 256;
const HEADS: i64 = 8;
const LAYERS: usize = 6;
const QUERIES: i64 = 100;
const EPSILON: f32 = 1e-5;
/// Layer norm sums the squares of a row, which reach 15,000 on photos.
const NORM_SCALE: f32 = 0.25;

/// The ONNX file for inputs of `size`.
pub fn write(safetensors: &Path, size: Size) -> Result<Vec<u8>> {
    let weights = &Weights::open(safetensors)?;
    let graph = GraphWriter::default();
    let detr = Detr(Layers { weights, graph, epsilon: EPSILON, norm_scale: NORM_SCALE });
    let graph = &detr.graph;
    let pixels = graph.input("pixel_values", FLOAT, &[1, 3, size.height.into(), size.width.into()]);
    let cells =
        Size::new(size.width.div_ceil(BACKBONE_STRIDE), size.height.div_ceil(BACKBONE_STRIDE));
    let positions = graph.floats(&[cells.area() as i64, WIDTH], &positions(cells));
    let memory = detr.encoder(detr.backbone(pixels)?, positions)?;
    let objects = detr.decoder(memory, positions)?;

    let logits = detr.linear("class_labels_classifier", objects, 1.0)?;
    let mut boxes = objects;
    for (layer, activation) in ["Relu", "Relu", "Sigmoid"].into_iter().enumerate() {
        boxes = graph
            .op(activation, &[detr.linear(&format!("bbox_predictor.layers.{layer}"), boxes, 1.0)?]);
    }
    for (name, value, columns) in [("logits", logits, 92), ("pred_boxes", boxes, 4)] {
        let shape = [1, QUERIES, columns];
        graph.output(name, graph.reshape(value, &shape), FLOAT, &shape);
    }
    Ok(detr
        .0
        .graph
        .finish(&[("description", "DETR ResNet-50 by Facebook AI"), ("license", "Apache-2.0")]))
}

/// The sine encoding of each cell, row by row: 128 values for y, then 128 for x.
fn positions(cells: Size) -> Vec<f32> {
    let encode = |index: u32, count: u32| {
        (0..128).map(move |k| {
            let angle = TAU * f64::from(index + 1)
                / f64::from(count)
                / 10_000f64.powf(f64::from(k / 2) / 64.0);
            (if k % 2 == 0 { angle.sin() } else { angle.cos() }) as f32
        })
    };
    let row = |y| {
        (0..cells.width).flat_map(move |x| encode(y, cells.height).chain(encode(x, cells.width)))
    };
    (0..cells.height).flat_map(row).collect()
}

struct Detr<'a>(Layers<'a>);

impl<'a> Deref for Detr<'a> {
    type Target = Layers<'a>;

    fn deref(&self) -> &Layers<'a> {
        &self.0
    }
}

impl Detr<'_> {
    /// A row of `WIDTH` features for each cell.
    fn backbone(&self, pixels: Value) -> Result<Value> {
        let graph = &self.graph;
        let stem = self.relu(self.normed_conv(BACKBONE, "conv1", "bn1", pixels, 2)?);
        let pooling =
            [Ints("kernel_shape", &[3, 3]), Ints("strides", &[2, 2]), Ints("pads", &[1; 4])];
        let mut features = graph.op_with("MaxPool", &[stem], &pooling);
        for (stage, blocks) in [(1, 3), (2, 4), (3, 6), (4, 3)] {
            for block in 0..blocks {
                let stride = if stage > 1 && block == 0 { 2 } else { 1 };
                features = self.bottleneck(
                    &format!("{BACKBONE}.layer{stage}.{block}"),
                    features,
                    stride,
                    block == 0,
                )?;
            }
        }
        let projection = [
            features,
            self.constant("model.input_projection.weight")?,
            self.constant("model.input_projection.bias")?,
        ];
        let projected = graph.op_with("Conv", &projection, &[Ints("kernel_shape", &[1, 1])]);
        Ok(self.transpose(graph.reshape(projected, &[WIDTH, -1]), &[1, 0]))
    }

    fn bottleneck(&self, block: &str, input: Value, stride: i64, widens: bool) -> Result<Value> {
        let narrow = self.relu(self.normed_conv(block, "conv1", "bn1", input, 1)?);
        let narrow = self.relu(self.normed_conv(block, "conv2", "bn2", narrow, stride)?);
        let wide = self.normed_conv(block, "conv3", "bn3", narrow, 1)?;
        let shortcut = if widens {
            self.normed_conv(block, "downsample.0", "downsample.1", input, stride)?
        } else {
            input
        };
        Ok(self.relu(self.add(wide, shortcut)))
    }

    /// A convolution with its batch norm folded into the weights.
    fn normed_conv(
        &self,
        block: &str,
        conv: &str,
        norm: &str,
        input: Value,
        stride: i64,
    ) -> Result<Value> {
        let (shape, mut kernels) = self.weights.tensor(&format!("{block}.{conv}.weight"))?;
        let statistic =
            |name| self.weights.tensor(&format!("{block}.{norm}.{name}")).map(|(_, values)| values);
        let (gain, mean, variance) =
            (statistic("weight")?, statistic("running_mean")?, statistic("running_var")?);
        let mut bias = statistic("bias")?;
        let kernel_len = kernels.len() / bias.len();
        for (channel, kernel) in kernels.chunks_exact_mut(kernel_len).enumerate() {
            let scale = gain[channel] / (variance[channel] + EPSILON).sqrt();
            kernel.iter_mut().for_each(|weight| *weight *= scale);
            bias[channel] -= mean[channel] * scale;
        }
        let inputs =
            [input, self.graph.floats(&shape, &kernels), self.graph.floats(&shape[..1], &bias)];
        let window = [
            Ints("kernel_shape", &shape[2..]),
            Ints("strides", &[stride; 2]),
            Ints("pads", &[shape[2] / 2; 4]),
        ];
        Ok(self.graph.op_with("Conv", &inputs, &window))
    }

    fn encoder(&self, mut rows: Value, positions: Value) -> Result<Value> {
        for layer in 0..LAYERS {
            let layer = format!("model.encoder.layers.{layer}");
            let placed = self.add(rows, positions);
            rows = self.attention(&format!("{layer}.self_attn"), rows, [placed, placed, rows])?;
            rows = self.feed_forward(&layer, rows)?;
        }
        Ok(rows)
    }

    fn decoder(&self, memory: Value, positions: Value) -> Result<Value> {
        let queries = self.constant("model.query_position_embeddings.weight")?;
        let placed_memory = self.add(memory, positions);
        let mut rows = self.graph.floats(&[QUERIES, WIDTH], &vec![0.0; (QUERIES * WIDTH) as usize]);
        for layer in 0..LAYERS {
            let layer = format!("model.decoder.layers.{layer}");
            let placed = self.add(rows, queries);
            rows = self.attention(&format!("{layer}.self_attn"), rows, [placed, placed, rows])?;
            rows = self.attention(
                &format!("{layer}.encoder_attn"),
                rows,
                [self.add(rows, queries), placed_memory, memory],
            )?;
            rows = self.feed_forward(&layer, rows)?;
        }
        self.layer_norm("model.decoder.layernorm", rows)
    }

    /// Multi-head attention, added to `rows` and normalised.
    fn attention(
        &self,
        name: &str,
        rows: Value,
        [queries, keys, values]: [Value; 3],
    ) -> Result<Value> {
        let (graph, head_width) = (&self.graph, WIDTH / HEADS);
        let heads = |part: &str, input, scale, order: &[i64]| -> Result<Value> {
            let projected = self.linear(&format!("{name}.{part}_proj"), input, scale)?;
            Ok(self.transpose(graph.reshape(projected, &[-1, HEADS, head_width]), order))
        };
        let queries = heads("q", queries, (head_width as f32).sqrt().recip(), &[1, 0, 2])?;
        let affinity = graph.op("MatMul", &[queries, heads("k", keys, 1.0, &[1, 2, 0])?]);
        let shares = graph.op_with("Softmax", &[affinity], &[Int("axis", 2)]);
        let mixed = graph.op("MatMul", &[shares, heads("v", values, 1.0, &[1, 0, 2])?]);
        let joined = graph.reshape(self.transpose(mixed, &[1, 0, 2]), &[-1, WIDTH]);
        let update = self.linear(&format!("{name}.out_proj"), joined, 1.0)?;
        self.layer_norm(&format!("{name}_layer_norm"), self.add(rows, update))
    }

    fn feed_forward(&self, layer: &str, rows: Value) -> Result<Value> {
        let hidden = self.relu(self.linear(&format!("{layer}.fc1"), rows, 1.0)?);
        let update = self.linear(&format!("{layer}.fc2"), hidden, 1.0)?;
        self.layer_norm(&format!("{layer}.final_layer_norm"), self.add(rows, update))
    }

    fn relu(&self, value: Value) -> Value {
        self.graph.op("Relu", &[value])
    }
}
