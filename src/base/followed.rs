//! What a frame's report tells a store of its objects, beyond what results say.

/// The inferred frames of which a picture of the empty scene is made, counted from its round's start.
pub const SCENE_FRAMES: [u64; 6] = [0, 24, 72, 168, 360, 744];
/// A round starts after this many: 44 minutes at 25 frames/s.
const SCENE_ROUND: u64 = 1 << 16;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Followed {
    /// All of the tracker's, confirmed or not, by their serial numbers. One that is gone has ended.
    pub tracks: Vec<FollowedTrack>,
    /// The frame has nothing to do with others, so each detection is an object.
    pub is_photo: bool,
    /// The detections that are the best views of their objects so far. The frame comes with them.
    pub views: Vec<BestView>,
    /// The frame comes with it, for the picture of the empty scene.
    pub is_of_scene: bool,
    /// Now and then, the state in which it has left the tracker.
    pub checkpoint: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct FollowedTrack {
    pub serial: u64,
    /// The tracker's id, once it is confirmed.
    pub id: Option<u64>,
    /// Its `track` in this report, which `reid` may have changed.
    pub shown_as: Option<u64>,
    /// Its box in fractions of the frame and its score, unless it was missed.
    pub found: Option<([f32; 4], f32)>,
    /// The box touches the edge of what the model sees.
    pub is_cut: bool,
    pub certainty: Certainty,
}

/// What the tracker makes of an object.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// It may be a second box on another object.
    #[default]
    Confirmed,
    /// It counts if it crosses a line or a zone's boundary.
    MayCross,
    /// It counts even if it never moves.
    Proven,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct BestView {
    /// Its track's; 0 in a photo.
    pub serial: u64,
    /// Its position in `detections`.
    pub detection: usize,
    pub quality: f32,
}

/// Whether a source's frame that so many `inferred` ones came before is one of [`SCENE_FRAMES`].
pub fn is_of_scene(inferred: u64) -> bool {
    SCENE_FRAMES.contains(&(inferred % SCENE_ROUND))
}
