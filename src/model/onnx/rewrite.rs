//! Changes one field of an encoded model, and keeps the rest as it is.

use prost::encoding::{self, DecodeContext, WireType};

use crate::base::error::{Context, Result};

/// The field numbers of `ModelProto.graph`, and of a graph's `initializer`, `input` and `output`.
pub const GRAPH: u32 = 7;
pub const INITIALIZER: u32 = 5;
pub const INPUT: u32 = 11;
pub const OUTPUT: u32 = 12;

/// Copies `message`, passing each field numbered `tag` through `change`. Working on the encoding
/// keeps the fields that `proto` does not declare.
pub fn rewrite(
    mut message: &[u8],
    tag: u32,
    change: impl Fn(&[u8]) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let mut copy = Vec::with_capacity(message.len());
    while !message.is_empty() {
        let start = message;
        let (found, wire_type) = encoding::decode_key(&mut message).context("damaged")?;
        let mut body = message;
        encoding::skip_field(wire_type, found, &mut message, DecodeContext::default())
            .context("damaged")?;
        if (found, wire_type) == (tag, WireType::LengthDelimited) {
            let length = encoding::decode_varint(&mut body).context("damaged")?;
            let changed = change(&body[..length as usize])?;
            encoding::encode_key(tag, wire_type, &mut copy);
            encoding::encode_varint(changed.len() as u64, &mut copy);
            copy.extend(changed);
        } else {
            copy.extend(&start[..start.len() - message.len()]);
        }
    }
    Ok(copy)
}
