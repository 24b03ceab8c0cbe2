//! Where on the GPU a frame's pixels lie.

use super::layout::{Component, Layout};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;

/// Something that is held only to be dropped.
pub type Owner = Box<dyn Send + Sync>;

/// The last two are a Jetson's NV12 surfaces, as a luma and a chroma plane. Their frames have the
/// layout of [`nv12`], which is what a copy of them holds.
#[derive(Debug, Clone, Copy)]
pub enum Place {
    /// The address of the bytes that the layout describes.
    Linear(u64),
    /// Pitch-linear planes.
    Pitched { addresses: [u64; 2], pitches: [usize; 2] },
    /// Block-linear planes: each a `CUarray`, and the texture object that kernels read it through.
    Tiled { arrays: [usize; 2], textures: [u64; 2] },
}

impl From<u64> for Place {
    fn from(address: u64) -> Self {
        Self::Linear(address)
    }
}

impl Place {
    /// Refuses planes that kernels, with their one address and 32-bit offsets, cannot read.
    pub fn pitched(addresses: [u64; 2], pitches: [usize; 2], layout: &Layout) -> Result<Self> {
        let place = Self::Pitched { addresses, pitches };
        let is_wide_enough = pitches.iter().all(|&pitch| pitch >= layout.components[0].stride);
        if addresses.contains(&0) || !is_wide_enough || place.view(layout).1.check(!0).is_err() {
            return Err(Error::failure(format!("a {} frame cannot be {place:x?}", layout.size)));
        }
        Ok(place)
    }

    /// The address that kernels count from, and the layout from there.
    pub fn view(&self, layout: &Layout) -> (u64, Layout) {
        match *self {
            Self::Linear(address) => (address, *layout),
            Self::Tiled { .. } => (0, *layout),
            Self::Pitched { addresses, pitches } => {
                let base = addresses[0].min(addresses[1]);
                let offsets = addresses.map(|address| (address - base) as usize);
                (base, Layout { components: planes(offsets, pitches), ..*layout })
            }
        }
    }
}

/// NV12 with no padding but to an even width.
pub fn nv12(size: Size) -> [Component; 3] {
    let stride = size.width.next_multiple_of(2) as usize;
    planes([0, stride * size.height as usize], [stride; 2])
}

fn planes(offsets: [usize; 2], strides: [usize; 2]) -> [Component; 3] {
    [(0, 0), (1, 0), (1, 1)].map(|(plane, byte)| Component {
        offset: offsets[plane] + byte,
        stride: strides[plane],
        step: 1 + plane,
        shift_x: plane as u32,
        shift_y: plane as u32,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_of_pitched_planes_is_found_in_either_order_or_they_are_refused() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let size = Size::new(rng.u32(1..99), rng.u32(1..99));
            let layout = Layout { components: nv12(size), ..Layout::rgb(size) };
            let addresses = [(); 2].map(|()| (1 << 40) + rng.u64(..1 << 31));
            let pitches = [(); 2].map(|()| rng.usize(100..999));
            let (base, view) = Place::pitched(addresses, pitches, &layout).unwrap().view(&layout);
            let (v, row) = (view.components[2], rng.usize(..50));
            let found = base + (v.offset + row * v.stride + 3 * v.step) as u64;
            assert_eq!(found, addresses[1] + (row * pitches[1] + 7) as u64);
            assert!(Place::pitched([addresses[0], 1 << 41], pitches, &layout).is_err());
            assert!(Place::pitched(addresses, [0, pitches[1]], &layout).is_err());
        }
    }
}
