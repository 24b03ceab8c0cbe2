//! Makes the most of a growing MP4 whose writing has failed.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memmem;

use crate::base::files;
use crate::frame::boxes::{HEADER, all_boxes};

/// More than the first half second of any video.
const FIRST_FRAGMENT_BYTES: u64 = 32 << 20;

/// Cuts the file to what plays, and removes it if that is nothing.
pub fn salvage(path: &Path) -> io::Result<()> {
    if files::is_own_file(path) {
        let file = File::options().read(true).write(true).open(path)?;
        undo_finishing(&file)?;
        match playable_bytes(path) {
            Some(bytes) => file.set_len(bytes)?,
            None => files::discard(path),
        }
    }
    Ok(())
}

/// To finish, the muxer renames the first index `hoov`, makes the first `mdat` span all fragments,
/// and only then writes the whole index, for which there may be no room.
fn undo_finishing(file: &File) -> io::Result<()> {
    let mut head = Vec::new();
    file.take(FIRST_FRAGMENT_BYTES).read_to_end(&mut head)?;
    let is_index = |at: &usize| head.get(at + 8..at + 12) == Some(b"mvhd");
    let (Some(name), Some(ftyp)) =
        (memmem::find_iter(&head, "hoov").find(is_index), head.first_chunk())
    else {
        return Ok(());
    };
    // The `mdat` follows the `ftyp`, with a `free` that leaves room for a length of 64 bits.
    let start = u32::from_be_bytes(*ftyp);
    let length = (name as u32).saturating_sub(start + 12);
    let header = [&8_u32.to_be_bytes(), b"free", &length.to_be_bytes(), b"mdat"].map(|it| *it);
    file.write_all_at(header.as_flattened(), start.into())?;
    file.write_all_at(b"moov", name as u64)
}

/// How much of an unfinished MP4 is whole fragments with their index. Players refuse all of a file
/// that ends within a fragment's index.
pub fn playable_bytes(path: &Path) -> Option<u64> {
    let file = files::is_own_file(path).then(|| File::open(path))?.ok()?;
    let length = file.metadata().ok()?.len();
    let read = |at, into: &mut [u8]| file.read_exact_at(into, at).is_ok();
    let (mut at, mut has_index, mut has_frames, mut playable) = (0, false, false, None);
    // With no end given, a box whose size is yet to be written reaches past the file's.
    for (name, body) in all_boxes(&read, 0..u64::MAX) {
        if body.end > length || at + HEADER as u64 > length {
            break;
        }
        at = body.end;
        match &name {
            b"moov" => has_index = true,
            b"mdat" => has_frames = true,
            _ => continue,
        }
        playable = (has_index && has_frames).then_some(at);
    }
    playable
}
