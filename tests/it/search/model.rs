//! A tiny model in SigLIP 2's layout. It sees only a picture's colour, and reads only the letters d, n
//! and u, by which it tells red, green and blue.

use std::collections::BTreeMap;

use prost::Message;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::support::Scratch;

const WIDTH: usize = 4;

#[derive(Message)]
struct Vocabulary {
    #[prost(message, repeated, tag = "1")]
    pieces: Vec<Piece>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = "1")]
    text: String,
}

#[derive(Default)]
struct Weights(BTreeMap<String, (Vec<usize>, Vec<f32>)>);

impl Weights {
    /// `value` is given the position along the first side, and that within the rest.
    fn add(&mut self, name: &str, shape: &[usize], value: impl Fn(usize, usize) -> f32) {
        let rest: usize = shape[1..].iter().product();
        let values = (0..shape[0] * rest).map(|at| value(at / rest, at % rest)).collect();
        self.0.insert(name.to_owned(), (shape.to_vec(), values));
    }

    /// A dense layer that multiplies by `gain`.
    fn linear(&mut self, name: &str, gain: f32) {
        self.add(&format!("{name}.weight"), &[WIDTH; 2], |a, b| gain * f32::from(a == b));
        self.add(&format!("{name}.bias"), &[WIDTH], |_, _| 0.0);
    }

    fn norm(&mut self, name: &str) {
        self.add(&format!("{name}.weight"), &[WIDTH], |_, _| 1.0);
        self.add(&format!("{name}.bias"), &[WIDTH], |_, _| 0.0);
    }

    /// One layer, which adds the mean of all rows to each.
    fn encoder(&mut self, tower: &str, rows: usize) {
        self.add(
            &format!("{tower}.embeddings.position_embedding.weight"),
            &[rows, WIDTH],
            |_, _| 0.0,
        );
        let layer = format!("{tower}.encoder.layers.0");
        for (part, gain) in [("q", 0.0), ("k", 0.0), ("v", 1.0), ("out", 1.0)] {
            self.linear(&format!("{layer}.self_attn.{part}_proj"), gain);
        }
        for number in [1, 2] {
            self.norm(&format!("{layer}.layer_norm{number}"));
            self.linear(&format!("{layer}.mlp.fc{number}"), 0.0);
        }
    }
}

/// Writes the folder `name`. Each `gain` gives another model.
pub fn write(scratch: &Scratch, name: &str, gain: f32) {
    let bytes = (0..=u8::MAX).map(|byte| format!("<0x{byte:02X}>"));
    let texts = ["<pad>", "<eos>", "d", "n", "u", "▁"].map(String::from).into_iter().chain(bytes);
    let pieces = Vec::from_iter(texts.map(|text| Piece { text }));
    let mut weights = Weights::default();
    weights.add("logit_scale", &[1], |_, _| 2.0);

    let table = "text_model.embeddings.token_embedding.weight";
    weights.add(table, &[pieces.len(), WIDTH], |token, at| f32::from(at < 3 && token == at + 2));
    weights.encoder("text_model", 32);
    weights.norm("text_model.final_layer_norm");
    weights.linear("text_model.head", 1.0);

    let (patching, head) = ("vision_model.embeddings.patch_embedding", "vision_model.head");
    weights.add(&format!("{patching}.weight"), &[WIDTH, 3, 2, 2], |a, b| f32::from(a == b / 4));
    weights.add(&format!("{patching}.bias"), &[WIDTH], |at, _| if at < 3 { 4.0 } else { 0.0 });
    weights.encoder("vision_model", 16);
    weights.norm("vision_model.post_layernorm");
    weights.add(&format!("{head}.probe"), &[1, 1, WIDTH], |_, _| 0.0);
    let values = |a, b| f32::from(a == b + 2 * WIDTH);
    weights.add(&format!("{head}.attention.in_proj_weight"), &[3 * WIDTH, WIDTH], values);
    weights.add(&format!("{head}.attention.in_proj_bias"), &[3 * WIDTH], |_, _| 0.0);
    weights.linear(&format!("{head}.attention.out_proj"), gain);
    weights.norm(&format!("{head}.layernorm"));
    weights.linear(&format!("{head}.mlp.fc1"), 0.0);
    weights.linear(&format!("{head}.mlp.fc2"), 0.0);

    let tensors = weights.0.iter().map(|(name, (shape, values))| {
        (name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap())
    });
    std::fs::create_dir(scratch.path(name)).unwrap();
    let write = |file, contents: &[u8]| scratch.write(&format!("{name}/{file}"), contents);
    write("model.safetensors", &safetensors::serialize(tensors, None).unwrap());
    write("tokenizer.model", &Vocabulary { pieces }.encode_to_vec());
    let heads = serde_json::json!({ "num_attention_heads": 2 });
    let config = serde_json::json!({ "text_config": heads, "vision_config": heads });
    write("config.json", config.to_string().as_bytes());
}
