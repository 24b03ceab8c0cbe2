//! Writes ONNX graphs at opset 13, the newest that TensorRT 8.2 reads.
//! The integration tests include this file too, so it imports nothing but `proto`.

use std::cell::RefCell;

use prost::Message;

use super::proto;

/// A tensor of the graph being written.
#[derive(Debug, Clone, Copy)]
pub struct Value(usize);

/// An operator's setting.
pub enum Attribute<'a> {
    Int(&'a str, i64),
    Ints(&'a str, &'a [i64]),
}

/// A graph in the making. Its methods take `&self` so that calls can nest as expressions do.
#[derive(Default)]
pub struct GraphWriter {
    graph: RefCell<proto::Graph>,
    names: RefCell<Vec<String>>,
    prefix: String,
}

impl GraphWriter {
    /// For nodes that will join another graph, from whose names `prefix` keeps theirs apart.
    pub fn with_prefix(prefix: &str) -> Self {
        Self { prefix: format!("{prefix}/"), ..Self::default() }
    }

    /// A tensor of the graph that these nodes will join.
    pub fn existing(&self, name: &str) -> Value {
        self.value(name.to_owned())
    }

    /// `element` is one of `proto`'s type numbers. A negative side is left open.
    pub fn input(&self, name: &str, element: i32, shape: &[i64]) -> Value {
        self.graph.borrow_mut().input.push(value_info(name, element, shape));
        self.value(name.to_owned())
    }

    pub fn output(&self, name: &str, value: Value, element: i32, shape: &[i64]) {
        self.node("Identity", &[value], &[], name.to_owned());
        self.graph.borrow_mut().output.push(value_info(name, element, shape));
    }

    pub fn floats(&self, shape: &[i64], values: &[f32]) -> Value {
        self.constant(proto::FLOAT, shape, bytemuck::cast_slice(values))
    }

    pub fn integers(&self, shape: &[i64], values: &[i64]) -> Value {
        self.constant(proto::INT64, shape, bytemuck::cast_slice(values))
    }

    pub fn reshape(&self, value: Value, shape: &[i64]) -> Value {
        self.op("Reshape", &[value, self.integers(&[shape.len() as i64], shape)])
    }

    pub fn op(&self, operator: &str, inputs: &[Value]) -> Value {
        self.op_with(operator, inputs, &[])
    }

    pub fn op_with(&self, operator: &str, inputs: &[Value], attributes: &[Attribute]) -> Value {
        self.node(operator, inputs, attributes, self.fresh_name(operator))
    }

    pub fn into_graph(self) -> proto::Graph {
        self.graph.into_inner()
    }

    /// The bytes of the `.onnx` file.
    pub fn finish(self, metadata: &[(&str, &str)]) -> Vec<u8> {
        let entry =
            |&(key, value): &(&str, &str)| proto::Entry { key: key.into(), value: value.into() };
        let model = proto::Model {
            ir_version: 7,
            producer_name: "framepipe".into(),
            graph: Some(proto::Graph { name: "main".into(), ..self.into_graph() }),
            opset_import: vec![proto::OperatorSet { version: 13 }],
            metadata_props: metadata.iter().map(entry).collect(),
        };
        model.encode_to_vec()
    }

    pub fn constant(&self, data_type: i32, shape: &[i64], bytes: &[u8]) -> Value {
        let name = self.fresh_name("constant");
        self.graph.borrow_mut().initializer.push(proto::Tensor {
            dims: shape.to_vec(),
            data_type,
            name: name.clone(),
            raw_data: bytes.to_vec().into(),
            ..Default::default()
        });
        self.value(name)
    }

    fn node(
        &self,
        operator: &str,
        inputs: &[Value],
        attributes: &[Attribute],
        name: String,
    ) -> Value {
        let node = proto::Node {
            input: inputs.iter().map(|input| self.names.borrow()[input.0].clone()).collect(),
            output: vec![name.clone()],
            name: name.clone(),
            op_type: operator.into(),
            attribute: attributes.iter().map(Attribute::to_proto).collect(),
        };
        self.graph.borrow_mut().node.push(node);
        self.value(name)
    }

    fn fresh_name(&self, stem: &str) -> String {
        format!("{}{stem}_{}", self.prefix, self.names.borrow().len())
    }

    fn value(&self, name: String) -> Value {
        let mut names = self.names.borrow_mut();
        names.push(name);
        Value(names.len() - 1)
    }
}

impl Attribute<'_> {
    fn to_proto(&self) -> proto::Attribute {
        // The kinds are values of `AttributeProto.AttributeType`.
        let (name, i, ints, kind) = match *self {
            Self::Int(name, value) => (name, Some(value), Vec::new(), 2),
            Self::Ints(name, values) => (name, None, values.to_vec(), 7),
        };
        proto::Attribute { name: name.into(), i, ints, kind }
    }
}

fn value_info(name: &str, elem_type: i32, shape: &[i64]) -> proto::ValueInfo {
    let dimension = |(axis, &side): (usize, &i64)| proto::Dimension {
        dim_value: (side >= 0).then_some(side),
        dim_param: (side < 0)
            .then(|| if axis == 0 { "batch".into() } else { format!("{name}_{axis}") }),
    };
    let shape = Some(proto::Shape { dim: shape.iter().enumerate().map(dimension).collect() });
    let tensor_type = Some(proto::TensorType { elem_type, shape });
    proto::ValueInfo { name: name.into(), kind: Some(proto::Type { tensor_type }) }
}
