//! Tiny ONNX models, written by the tests.
