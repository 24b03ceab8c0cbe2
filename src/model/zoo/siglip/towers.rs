//! Writes SigLIP's two towers as ONNX graphs. Each gives one vector for a picture or a text.

use crate::base::error::{Error, Result};
use crate::model::onnx::Attribute::{Int, Ints};
use crate::model::onnx::proto::FLOAT;
use crate::model::onnx::{GraphWriter, Layers, Value, Weights};

/// Part of the cached files' names. Raise it whenever a graph changes.
pub const GRAPH_VERSION: u32 = 1;
const EPSILON: f32 = 1e-6;
/// Values reach 710, whose square is beyond FP16.
const NORM_SCALE: f32 = 0.125;

/// Takes RGB from -1 to 1.
pub fn picture_tower(weights: &Weights, heads: i64) -> Result<Vec<u8>> {
    let places = "vision_model.embeddings.position_embedding.weight";
    let patching = "vision_model.embeddings.patch_embedding";
    let [width, _, patch, _] = weights.sides(&format!("{patching}.weight"))?;
    let [count, _] = weights.sides(places)?;
    let (tower, across) = (Tower::new(weights, count, width, heads)?, count.isqrt());
    let (layers, graph) = (&tower.layers, &tower.layers.graph);
    let pixels = graph.input("pixel_values", FLOAT, &[-1, 3, across * patch, across * patch]);
    // As a convolution, this takes TensorRT far longer to build.
    let grid = graph.reshape(pixels, &[-1, 3, across, patch, across, patch]);
    let patches = layers.transpose(grid, &[0, 2, 4, 1, 3, 5]);
    let patches = graph.reshape(patches, &[-1, count, 3 * patch * patch]);
    let rows = layers.add(layers.linear(patching, patches, 1.0)?, layers.constant(places)?);
    let rows = tower.encoder("vision_model", rows)?;
    let rows = layers.layer_norm("vision_model.post_layernorm", rows)?;
    let vector = graph.reshape(tower.pool("vision_model.head", rows)?, &[-1, width]);
    graph.output("embedding", vector, FLOAT, &[-1, width]);
    let about = [("description", "SigLIP by Google"), ("fixed_engine_batch", "true")];
    Ok(tower.layers.graph.finish(&about))
}

/// Takes its tokens' rows of the table, which is too large to load for the few that a text needs.
pub fn text_tower(weights: &Weights, heads: i64) -> Result<Vec<u8>> {
    let places = "text_model.embeddings.position_embedding.weight";
    let [count, width] = weights.sides(places)?;
    let [length] = weights.sides("text_model.head.bias")?;
    let tower = Tower::new(weights, count, width, heads)?;
    let (layers, graph) = (&tower.layers, &tower.layers.graph);
    let tokens = graph.input("tokens", FLOAT, &[1, count, width]);
    let rows = tower.encoder("text_model", layers.add(tokens, layers.constant(places)?))?;
    let last = [rows, graph.integers(&[], &[count - 1])];
    let last = graph.op_with("Gather", &last, &[Int("axis", 1)]);
    let last = layers.layer_norm("text_model.final_layer_norm", last)?;
    graph.output("embedding", layers.linear("text_model.head", last, 1.0)?, FLOAT, &[1, length]);
    Ok(tower.layers.graph.finish(&[]))
}

/// Its values have the shape `[batch, count, width]`.
struct Tower<'a> {
    layers: Layers<'a>,
    count: i64,
    width: i64,
    heads: i64,
}

impl<'a> Tower<'a> {
    fn new(weights: &'a Weights, count: i64, width: i64, heads: i64) -> Result<Self> {
        if heads < 1 || width % heads != 0 {
            return Err(Error::failure(format!(
                "{heads} heads do not divide a width of {width}; copy the model's config.json too"
            )));
        }
        let graph = GraphWriter::default();
        let layers = Layers { weights, graph, epsilon: EPSILON, norm_scale: NORM_SCALE };
        Ok(Self { layers, count, width, heads })
    }

    fn encoder(&self, tower: &str, mut rows: Value) -> Result<Value> {
        let layers = &self.layers;
        let names = (0..).map(|layer| format!("{tower}.encoder.layers.{layer}"));
        for layer in names.take_while(|it| layers.weights.has(&format!("{it}.layer_norm1.bias"))) {
            let normed = layers.layer_norm(&format!("{layer}.layer_norm1"), rows)?;
            let name = format!("{layer}.self_attn");
            let part = |part, scale| layers.linear(&format!("{name}.{part}_proj"), normed, scale);
            let parts = [part("q", self.query_scale())?, part("k", 1.0)?, part("v", 1.0)?];
            rows = layers.add(rows, self.attention(&name, self.count, parts)?);
            rows = self.feed_forward(&layer, "layer_norm2", rows)?;
        }
        Ok(rows)
    }

    /// One learnt query looks at all of `rows`.
    fn pool(&self, name: &str, rows: Value) -> Result<Value> {
        let (layers, graph) = (&self.layers, &self.layers.graph);
        let one_row = graph.op_with("ReduceMean", &[rows], &[Ints("axes", &[1])]);
        let probe = layers.constant(&format!("{name}.probe"))?;
        let probe = graph.op("Expand", &[probe, graph.op("Shape", &[one_row])]);
        let part = |third: usize, input, scale| -> Result<Value> {
            let values = |kind, length| {
                let tensor = format!("{name}.attention.in_proj_{kind}");
                layers.weights.values(&tensor, third * length..(third + 1) * length)
            };
            let width = self.width as usize;
            let (weights, bias) = (values("weight", width * width)?, values("bias", width)?);
            Ok(layers.dense(&weights, &bias, input, scale))
        };
        let parts = [part(0, probe, self.query_scale())?, part(1, rows, 1.0)?, part(2, rows, 1.0)?];
        let pooled = self.attention(&format!("{name}.attention"), 1, parts)?;
        self.feed_forward(name, "layernorm", pooled)
    }

    fn query_scale(&self) -> f32 {
        ((self.width / self.heads) as f32).sqrt().recip()
    }

    /// `asking` is the number of queries.
    fn attention(&self, name: &str, asking: i64, parts: [Value; 3]) -> Result<Value> {
        let (layers, graph, [queries, keys, values]) = (&self.layers, &self.layers.graph, parts);
        let heads = |value, count, order: &[i64]| {
            let shape = [-1, count, self.heads, self.width / self.heads];
            layers.transpose(graph.reshape(value, &shape), order)
        };
        let pair = [heads(queries, asking, &[0, 2, 1, 3]), heads(keys, self.count, &[0, 2, 3, 1])];
        let shares = graph.op_with("Softmax", &[graph.op("MatMul", &pair)], &[Int("axis", 3)]);
        let mixed = graph.op("MatMul", &[shares, heads(values, self.count, &[0, 2, 1, 3])]);
        let joined = layers.transpose(mixed, &[0, 2, 1, 3]);
        let joined = graph.reshape(joined, &[-1, asking, self.width]);
        layers.linear(&format!("{name}.out_proj"), joined, 1.0)
    }

    fn feed_forward(&self, layer: &str, norm: &str, rows: Value) -> Result<Value> {
        let layers = &self.layers;
        let normed = layers.layer_norm(&format!("{layer}.{norm}"), rows)?;
        let hidden = self.gelu(layers.linear(&format!("{layer}.mlp.fc1"), normed, 1.0)?);
        Ok(layers.add(rows, layers.linear(&format!("{layer}.mlp.fc2"), hidden, 1.0)?))
    }

    /// The approximation by tanh, with which the model was trained.
    fn gelu(&self, x: Value) -> Value {
        let layers = &self.layers;
        let times = |factor, value| layers.multiply(layers.scalar(factor), value);
        let cube = layers.multiply(x, layers.multiply(x, x));
        let inner = times(std::f32::consts::FRAC_2_PI.sqrt(), layers.add(x, times(0.044715, cube)));
        let gate = layers.add(layers.scalar(1.0), layers.graph.op("Tanh", &[inner]));
        times(0.5, layers.multiply(x, gate))
    }
}
