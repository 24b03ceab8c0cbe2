//! Gives a fixed shape to an output of `[N, 7]`, with a row for each object in the batch.
//! The back ends set memory aside before a frame comes, so they cannot leave `N` open.

use prost::Message;

use super::proto;
use super::rewrite::{GRAPH, OUTPUT, rewrite};
use super::writer::Attribute::Int;
use super::writer::GraphWriter;
use crate::base::error::Result;
use crate::base::tensor::{DType, DYNAMIC, Signature, TensorInfo};
use crate::config::MAX_BATCH;

/// The frame's place in the batch, the box's corners, and the class and the score.
pub const COLUMNS: usize = 7;
/// How many rows a padded output has.
pub const ROWS: usize = 4096;
/// Ends a padded output's name, by which an engine built from it is known too.
pub const SUFFIX: &str = "_padded";

/// Whether the first side of the graph's output counts objects, and not frames as a classifier's.
pub fn are_open(graph: &proto::Graph, signature: &Signature, last_operator: Option<&str>) -> bool {
    let is_open =
        |tensors: &[TensorInfo]| tensors.iter().any(|t| t.shape.first() == Some(&DYNAMIC));
    let picks_rows =
        matches!(last_operator, Some("Concat" | "Gather" | "GatherND" | "Slice" | "Compress"));
    graph.node.iter().any(|node| node.op_type == "NonMaxSuppression")
        || (picks_rows && is_open(&signature.outputs) && !is_open(&signature.inputs))
}

/// The edit that turns `[N, 7]` into `[batch, ROWS, 7]`, where the rows of no object are zeros.
#[derive(Debug, Clone)]
pub struct Padding {
    rows: TensorInfo,
    batch: i64,
}

impl Padding {
    /// `None` unless the only output has the shape and type of such rows.
    pub fn of(signature: &Signature) -> Option<Self> {
        let [rows] = &signature.outputs[..] else { return None };
        // A batch that is open becomes 1.
        let batch = *signature.inputs.first()?.shape.first()?.max(&1);
        let fits = matches!(rows.shape[..], [_, columns] if columns == COLUMNS as i64)
            && matches!(rows.dtype, DType::Float32 | DType::Float16)
            && batch <= MAX_BATCH as i64;
        fits.then(|| Self { rows: rows.clone(), batch })
    }

    /// The output of the edited model.
    pub fn output(&self) -> TensorInfo {
        TensorInfo {
            name: format!("{}{SUFFIX}", self.rows.name),
            dtype: DType::Float32,
            shape: vec![self.batch, ROWS as i64, COLUMNS as i64],
        }
    }

    /// The encoded `model` with the edit made.
    pub fn apply(&self, model: &[u8]) -> Result<Vec<u8>> {
        let mut tail = self.tail();
        let output = tail.output.remove(0).encode_to_vec();
        rewrite(model, GRAPH, |graph| {
            // Encoded messages merge when joined, so this appends the nodes and their constants.
            Ok([rewrite(graph, OUTPUT, |_| Ok(output.clone()))?, tail.encode_to_vec()].concat())
        })
    }

    /// Its operators mean the same in every opset from 11.
    fn tail(&self) -> proto::Graph {
        let (output, count) = (self.output(), ROWS as i64);
        let graph = GraphWriter::with_prefix(&output.name);
        let to_float = |value| graph.op_with("Cast", &[value], &[Int("to", proto::FLOAT.into())]);
        let rows = to_float(graph.existing(&self.rows.name));
        let zeros = graph.floats(&[count, COLUMNS as i64], &vec![0.0; ROWS * COLUMNS]);
        let longer = graph.op_with("Concat", &[rows, zeros], &[Int("axis", 0)]);
        // TensorRT 8.5 builds a `Slice` of rows whose number is open, but no kind of `Gather`.
        let [start, end, axis] = [0, count, 0].map(|value| graph.integers(&[1], &[value]));
        let first = graph.op("Slice", &[longer, start, end, axis]);
        let mut padded = graph.reshape(first, &[1, count, COLUMNS as i64]);
        if self.batch > 1 {
            // Each frame gets all the rows, with the other frames' turned to zeros.
            let column = graph.integers(&[1], &[0]);
            let owners = graph.op_with("Gather", &[padded, column], &[Int("axis", 2)]);
            let frames = Vec::from_iter((0..self.batch).map(|frame| frame as f32));
            let is_own = graph.op("Equal", &[owners, graph.floats(&[self.batch, 1, 1], &frames)]);
            padded = graph.op("Mul", &[padded, to_float(is_own)]);
        }
        graph.output(&output.name, padded, proto::FLOAT, &output.shape);
        graph.into_graph()
    }
}
