//! `CUresult`.

use super::abi::Out;
use crate::fault::Check;
use std::ffi::c_char;

pub type Status<T = ()> = Result<T, Error>;

macro_rules! errors {
    ($($variant:ident = $code:literal, $name:literal, $text:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Error {
            $($variant = $code,)*
        }

        impl Error {
            pub fn with_code(code: u32) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|&error| error as u32 == code)
            }
        }

        /// The name and the description of a code, each ending in a zero byte.
        fn describe(code: u32) -> Option<[&'static str; 2]> {
            match code {
                0 => Some(["CUDA_SUCCESS\0", "no error\0"]),
                $(_ if code == Error::$variant as u32 => {
                    Some([concat!("CUDA_ERROR_", $name, "\0"), concat!($text, "\0")])
                })*
                _ => None,
            }
        }
    };
}

errors! {
    InvalidValue = 1, "INVALID_VALUE", "invalid argument";
    OutOfMemory = 2, "OUT_OF_MEMORY", "out of memory";
    NotInitialized = 3, "NOT_INITIALIZED", "initialization error";
    DeviceUnavailable = 46, "DEVICE_UNAVAILABLE", "the device is in use by another process";
    NoDevice = 100, "NO_DEVICE", "no CUDA-capable device is detected";
    InvalidDevice = 101, "INVALID_DEVICE", "invalid device ordinal";
    InvalidImage = 200, "INVALID_IMAGE", "device kernel image is invalid";
    InvalidContext = 201, "INVALID_CONTEXT", "invalid device context";
    NoBinaryForGpu = 209, "NO_BINARY_FOR_GPU",
        "no kernel image is available for execution on the device";
    UnsupportedLimit = 215, "UNSUPPORTED_LIMIT", "limit is not supported on this architecture";
    InvalidPtx = 218, "INVALID_PTX", "a PTX JIT compilation failed";
    UnsupportedPtxVersion = 222, "UNSUPPORTED_PTX_VERSION",
        "the provided PTX was compiled with an unsupported toolchain";
    FileNotFound = 301, "FILE_NOT_FOUND", "file not found";
    InvalidHandle = 400, "INVALID_HANDLE", "invalid resource handle";
    IllegalState = 401, "ILLEGAL_STATE", "the resource is in the wrong state";
    NotFound = 500, "NOT_FOUND", "named symbol not found";
    NotReady = 600, "NOT_READY", "device not ready";
    IllegalAddress = 700, "ILLEGAL_ADDRESS", "an illegal memory access was encountered";
    ContextIsDestroyed = 709, "CONTEXT_IS_DESTROYED", "context is destroyed";
    HostMemoryAlreadyRegistered = 712, "HOST_MEMORY_ALREADY_REGISTERED",
        "part or all of the requested memory range is already mapped";
    HostMemoryNotRegistered = 713, "HOST_MEMORY_NOT_REGISTERED",
        "pointer does not correspond to a registered memory region";
    MisalignedAddress = 716, "MISALIGNED_ADDRESS", "misaligned address";
    LaunchFailed = 719, "LAUNCH_FAILED", "unspecified launch failure";
    NotSupported = 801, "NOT_SUPPORTED", "operation not supported";
    CaptureUnsupported = 900, "STREAM_CAPTURE_UNSUPPORTED", "not permitted during a stream capture";
    CaptureInvalidated = 901, "STREAM_CAPTURE_INVALIDATED", "an earlier error has ended the capture";
    CaptureMerge = 902, "STREAM_CAPTURE_MERGE", "two captures would merge";
    CaptureUnmatched = 903, "STREAM_CAPTURE_UNMATCHED", "the capture began in another stream";
    CaptureUnjoined = 904, "STREAM_CAPTURE_UNJOINED", "the capture has a fork that is not joined";
    CaptureIsolation = 905, "STREAM_CAPTURE_ISOLATION", "a capture would depend on work outside it";
    CaptureImplicit = 906, "STREAM_CAPTURE_IMPLICIT", "the legacy stream would depend on a capture";
    CapturedEvent = 907, "CAPTURED_EVENT", "the event was last recorded in a capture";
    CaptureWrongThread = 908, "STREAM_CAPTURE_WRONG_THREAD", "the capture began in another thread";
    Unknown = 999, "UNKNOWN", "unknown error";
}

impl Error {
    /// Whether it is a kernel's failure, after which its context is of no more use.
    pub fn is_sticky(self) -> bool {
        matches!(
            self,
            Self::IllegalAddress | Self::MisalignedAddress | Self::LaunchFailed
        )
    }
}

impl From<Check> for Error {
    fn from(check: Check) -> Self {
        match check {
            Check::OutOfBounds | Check::ReadOnly => Self::IllegalAddress,
            Check::Misaligned => Self::MisalignedAddress,
            Check::Race
            | Check::Barrier
            | Check::Deadlock
            | Check::Undefined
            | Check::Unsupported
            | Check::DivisionByZero
            | Check::Trap => Self::LaunchFailed,
        }
    }
}

fn give_text(out: Out<*const c_char>, text: Option<&'static str>) -> Status {
    out.set(text.map_or(std::ptr::null(), |text| text.as_ptr().cast()))?;
    text.map(drop).ok_or(Error::InvalidValue)
}

pub fn name(code: u32, out: Out<*const c_char>) -> Status {
    give_text(out, describe(code).map(|[name, _]| name))
}

pub fn description(code: u32, out: Out<*const c_char>) -> Status {
    give_text(out, describe(code).map(|[_, text]| text))
}

pub fn code(status: Status) -> u32 {
    status.map_or_else(|error| error as u32, |()| 0)
}
