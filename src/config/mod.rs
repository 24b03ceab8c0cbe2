//! What to run: the TOML file's keys, which are also the flags' names.

pub(crate) mod address;
mod alert;
mod changes;
mod check;
mod check_alerts;
mod choices;
mod declare;
pub(crate) mod edit;
mod flag_value;
mod flags;
mod keys;
mod load;
pub(crate) mod login;
mod lookup;
mod model;
mod nearest;
mod outputs;
mod parse;
mod path;
mod rules;
mod service;
mod source;
mod values;

pub use address::save_path;
pub use alert::{AlertConfig, ClipConfig};
pub use choices::{BackendChoice, DecoderChoice, MemoryMode, Precision, Transport};
pub(crate) use declare::Group;
pub(crate) use flag_value::FlagValue;
pub(crate) use keys::SourceSettings;
pub use keys::{Config, MAX_BATCH, MAX_SOURCES, SourceConfig};
pub use model::{ClassName, ModelConfig, PreprocessConfig};
pub(crate) use path::is_like_address;
pub use path::local_path;
pub use rules::{Anchor, GroundConfig, IgnoreConfig, LineConfig, ZoneConfig};
pub use service::{MqttConfig, ServeConfig};
pub use values::device_number;
