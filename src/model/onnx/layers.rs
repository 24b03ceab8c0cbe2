//! The layers that transformers have in common, written as ONNX from their weights.

use super::weights::Weights;
use super::writer::Attribute::Ints;
use super::writer::{GraphWriter, Value};
use crate::base::error::Result;

pub struct Layers<'a> {
    pub weights: &'a Weights,
    pub graph: GraphWriter,
    /// Layer norm's.
    pub epsilon: f32,
    /// Layer norm squares its input, and FP16 ends at 65,504. Multiplying the input by this first
    /// gives room, and leaves the result as it is.
    pub norm_scale: f32,
}

impl Layers<'_> {
    /// Spelled out, because the operator came only with opset 17.
    pub fn layer_norm(&self, name: &str, rows: Value) -> Result<Value> {
        let Self { graph, epsilon, norm_scale, .. } = self;
        let mean = |value| graph.op_with("ReduceMean", &[value], &[Ints("axes", &[-1])]);
        let rows = self.multiply(rows, self.scalar(*norm_scale));
        let centred = graph.op("Sub", &[rows, mean(rows)]);
        let variance = mean(graph.op("Pow", &[centred, self.scalar(2.0)]));
        let spread =
            graph.op("Sqrt", &[self.add(variance, self.scalar(epsilon * norm_scale * norm_scale))]);
        let standard = graph.op("Div", &[centred, spread]);
        let scaled = self.multiply(standard, self.constant(&format!("{name}.weight"))?);
        Ok(self.add(scaled, self.constant(&format!("{name}.bias"))?))
    }

    /// The dense layer `name`, whose result is multiplied by `scale`.
    pub fn linear(&self, name: &str, rows: Value, scale: f32) -> Result<Value> {
        let values = |part| self.weights.tensor(&format!("{name}.{part}")).map(|it| it.1);
        Ok(self.dense(&values("weight")?, &values("bias")?, rows, scale))
    }

    /// The same for `weights` that have a row for each value of `bias`.
    pub fn dense(&self, weights: &[f32], bias: &[f32], rows: Value, scale: f32) -> Value {
        let (outputs, inputs) = (bias.len(), weights.len() / bias.len().max(1));
        let turn = |at: usize| weights[at % outputs * inputs + at / outputs] * scale;
        let turned = Vec::from_iter((0..inputs * outputs).map(turn));
        let bias = Vec::from_iter(bias.iter().map(|bias| bias * scale));
        let shape = [inputs as i64, outputs as i64];
        let product = self.graph.op("MatMul", &[rows, self.graph.floats(&shape, &turned)]);
        self.add(product, self.graph.floats(&shape[1..], &bias))
    }

    pub fn add(&self, a: Value, b: Value) -> Value {
        self.graph.op("Add", &[a, b])
    }

    pub fn multiply(&self, a: Value, b: Value) -> Value {
        self.graph.op("Mul", &[a, b])
    }

    pub fn transpose(&self, value: Value, order: &[i64]) -> Value {
        self.graph.op_with("Transpose", &[value], &[Ints("perm", order)])
    }

    pub fn scalar(&self, value: f32) -> Value {
        self.graph.floats(&[], &[value])
    }

    pub fn constant(&self, name: &str) -> Result<Value> {
        let (shape, values) = self.weights.tensor(name)?;
        Ok(self.graph.floats(&shape, &values))
    }
}
