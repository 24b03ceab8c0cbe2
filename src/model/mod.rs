//! Models: finding and reading their files, working out what they expect, and turning their
//! outputs into results. Running them is the back ends' job.

mod chain;
mod decode;
mod families;
mod file;
mod inputs;
mod interpreter;
mod label_file;
mod labels;
mod metadata;
pub mod onnx;
mod prompts;
pub mod reduce;
mod resolve;
mod sample;
mod set;
mod spec;
mod wiring;
mod zoo;

pub use chain::{Chain, Groups, Question};
pub use decode::Yields;
pub use families::family_names;
pub use file::{Format, ModelFile};
pub use interpreter::{Interpreter, NON_FINITE_LIMIT};
pub use prompts::{PromptVectors, Prompts};
pub use resolve::files_read;
pub use set::{FixInputs, ModelSet};
pub use spec::{InputSource, ModelSpec, check_classes};
pub use zoo::{Siglip, Tokenizer, chosen, file_sha256, lighter_choice, sha256_hex};
