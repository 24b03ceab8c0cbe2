//! Makes snapshots small enough for the broker, which hangs up on a packet over its limit.

use image::codecs::jpeg::JpegEncoder;

/// Under the lowest limit of a common broker, AWS IoT's 128 KiB.
const MOST_BYTES: usize = 120_000;
const FEWEST_BYTES: usize = 2_000;
const LONGEST_SIDE: u32 = 1280;
const QUALITY: u8 = 75;

/// What the broker has shown of its limit.
#[derive(Default)]
pub struct SnapshotLimit {
    largest_taken: usize,
    smallest_refused: Option<usize>,
}

impl SnapshotLimit {
    /// The JPEG at `path`, scaled down if need be. `None` until it is there.
    pub fn read(&self, path: &str) -> Option<Vec<u8>> {
        let most = self.smallest_refused.map_or(MOST_BYTES, |bytes| bytes / 2);
        let (most, mut jpeg) =
            (most.max(self.largest_taken).max(FEWEST_BYTES), std::fs::read(path).ok()?);
        if jpeg.len() > most {
            let mut picture = image::load_from_memory(&jpeg).ok()?;
            let mut side = LONGEST_SIDE.min(picture.width().max(picture.height()));
            while jpeg.len() > most {
                picture = picture.thumbnail(side, side);
                jpeg.clear();
                picture
                    .write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, QUALITY))
                    .ok()?;
                side = side * 2 / 3;
            }
        }
        Some(jpeg)
    }

    pub fn taken(&mut self, bytes: usize) {
        self.largest_taken = self.largest_taken.max(bytes);
    }

    /// The connection broke with a snapshot on its way. Says whether its size may be the cause.
    pub fn broke(&mut self, bytes: usize) -> bool {
        let is_suspect = bytes > self.largest_taken;
        if is_suspect {
            self.smallest_refused = Some(self.smallest_refused.unwrap_or(bytes).min(bytes));
        }
        is_suspect
    }
}
