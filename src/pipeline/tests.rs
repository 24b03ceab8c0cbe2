//! Order, loss, shutdown and failure.
