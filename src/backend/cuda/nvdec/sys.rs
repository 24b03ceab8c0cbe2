//! FFI: the part of the driver's libnvcuvid that we use. Fields that stay zero are padding here.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::sync::LazyLock;

use cudarc::driver::sys::CUresult;

use crate::base::error::{Error, Result};

pub type Handle = *mut c_void;

pub const END_OF_STREAM: c_ulong = 1;
/// The packet holds a whole picture, so the parser need not wait for the next one's start.
pub const END_OF_PICTURE: c_ulong = 8;
pub const CHROMA_444: c_int = 3;
pub const ON_VIDEO_ENGINES: c_ulong = 4;

/// `CUVIDDECODECAPS`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Caps {
    pub codec: c_int,
    pub chroma: c_int,
    pub extra_bits: c_uint,
    pub _reserved: [c_uint; 3],
    pub is_supported: u8,
    pub engines: u8,
    pub _output_formats: u16,
    pub most: [c_uint; 2],
    pub most_blocks: c_uint,
    pub least: [u16; 2],
    pub _rest: [c_uint; 11],
}

/// `CUVIDDECODECREATEINFO`.
#[repr(C)]
#[derive(Default)]
pub struct DecoderInfo {
    pub size: [c_ulong; 2],
    pub references: c_ulong,
    pub codec: c_int,
    pub chroma: c_int,
    pub flags: c_ulong,
    pub extra_bits: c_ulong,
    pub _intra_only: c_ulong,
    pub largest_size: [c_ulong; 2],
    pub _reserved: c_ulong,
    pub _display_area: [i16; 4],
    pub output_format: c_int,
    pub _deinterlacing: c_int,
    pub output_size: [c_ulong; 2],
    pub outputs: c_ulong,
    pub _rest: [c_ulong; 7],
}

/// `CUVIDPROCPARAMS`.
#[repr(C)]
#[derive(Default)]
pub struct MapInfo {
    pub is_progressive: c_int,
    pub _second_field: c_int,
    pub is_top_first: c_int,
    pub is_unpaired: c_int,
    pub _raw: [u64; 5],
    pub stream: usize,
    pub _rest: [u64; 25],
}

/// `CUVIDEOFORMAT`.
#[repr(C)]
pub struct Sequence {
    pub codec: c_int,
    _rate: [c_uint; 2],
    _is_progressive: u8,
    pub extra_bits: u8,
    _extra_chroma_bits: u8,
    pub references: u8,
    pub size: [c_uint; 2],
    /// Left, top, right and bottom.
    pub shown: [c_int; 4],
    pub chroma: c_int,
    _rest: [c_uint; 5],
}

/// The start of `CUVIDPICPARAMS`.
#[repr(C)]
pub struct Coded {
    _blocks: [c_int; 2],
    pub index: c_int,
    pub is_field: c_int,
    _is_bottom_field: c_int,
    pub is_second_field: c_int,
}

/// `CUVIDPARSERDISPINFO`.
#[repr(C)]
pub struct Shown {
    pub index: c_int,
    pub is_progressive: c_int,
    pub is_top_first: c_int,
    pub extra_fields: c_int,
    _time: i64,
}

/// `CUVIDSOURCEDATAPACKET`.
#[repr(C)]
pub struct Packet {
    pub flags: c_ulong,
    pub len: c_ulong,
    pub bytes: *const u8,
    pub _time: i64,
}

type Callback<T> = Option<unsafe extern "C" fn(*mut c_void, *mut T) -> c_int>;

/// `CUVIDPARSERPARAMS`.
#[repr(C)]
#[derive(Default)]
pub struct ParserInfo {
    pub codec: c_int,
    pub references: c_uint,
    pub _clock_rate: c_uint,
    pub tolerated_damage_percent: c_uint,
    pub display_delay: c_uint,
    pub _reserved: [c_uint; 5],
    pub user: usize,
    pub on_sequence: Callback<Sequence>,
    pub on_coded: Callback<Coded>,
    pub on_shown: Callback<Shown>,
    pub _rest: [usize; 8],
}

// As in the Video Codec SDK's headers, from release 9 to 13.
const _: () = assert!(
    size_of::<Caps>() == 88
        && size_of::<DecoderInfo>() == 176
        && size_of::<MapInfo>() == 264
        && size_of::<Sequence>() == 64
        && size_of::<ParserInfo>() == 136
);

pub struct Api {
    pub caps: unsafe extern "C" fn(&mut Caps) -> CUresult,
    pub create: unsafe extern "C" fn(&mut Handle, &mut DecoderInfo) -> CUresult,
    pub destroy: unsafe extern "C" fn(Handle) -> CUresult,
    pub decode: unsafe extern "C" fn(Handle, *mut Coded) -> CUresult,
    pub map: unsafe extern "C" fn(Handle, c_int, &mut u64, &mut c_uint, &mut MapInfo) -> CUresult,
    pub unmap: unsafe extern "C" fn(Handle, u64) -> CUresult,
    pub create_parser: unsafe extern "C" fn(&mut Handle, &mut ParserInfo) -> CUresult,
    pub parse: unsafe extern "C" fn(Handle, &mut Packet) -> CUresult,
    pub destroy_parser: unsafe extern "C" fn(Handle) -> CUresult,
    _library: libloading::Library,
}

pub fn api() -> Result<&'static Api> {
    static API: LazyLock<Result<Api>> = LazyLock::new(|| {
        load().map_err(|_| {
            Error::failure(
                "the driver's libnvcuvid.so.1 is missing; install its decode package, or give a \
                 container the driver capability `video`",
            )
        })
    });
    API.as_ref().map_err(Error::clone)
}

fn load() -> Result<Api, libloading::Error> {
    // SAFETY: the types are those of the library's headers, and it stays loaded beside the pointers.
    unsafe {
        let library = libloading::Library::new("libnvcuvid.so.1")?;
        Ok(Api {
            caps: *library.get("cuvidGetDecoderCaps")?,
            create: *library.get("cuvidCreateDecoder")?,
            destroy: *library.get("cuvidDestroyDecoder")?,
            decode: *library.get("cuvidDecodePicture")?,
            map: *library.get("cuvidMapVideoFrame64")?,
            unmap: *library.get("cuvidUnmapVideoFrame64")?,
            create_parser: *library.get("cuvidCreateVideoParser")?,
            parse: *library.get("cuvidParseVideoData")?,
            destroy_parser: *library.get("cuvidDestroyVideoParser")?,
            _library: library,
        })
    }
}
