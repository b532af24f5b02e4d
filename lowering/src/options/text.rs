//! How each type of value is read and written. The text is bytes, since a path may hold any.

use super::{Arch, Fallback, FloatMode, Memory, OptionError, Processor, Target, TileSize};
use polyacc_polyhedral::gpu::Strategy;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What a command line must know of an option's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `true` or `false`.
    Flag,
    /// Items separated by commas.
    List,
    /// A file or a folder.
    Path,
    /// Any other single value.
    Word,
}

pub(super) trait Text: Sized {
    const FORM: Form = Form::Word;

    /// All its values, if they have names.
    fn choices() -> Vec<&'static str> {
        Vec::new()
    }

    fn read(text: &[u8]) -> Result<Self, OptionError>;

    /// Nothing, if it is not set.
    fn write(&self) -> Vec<u8>;
}

/// For types with `FromStr` and `Display`.
macro_rules! as_displayed {
    ($($type:ty $(: $names:expr)?),*) => {$(
        impl Text for $type {
            $(fn choices() -> Vec<&'static str> {
                $names.into()
            })?

            fn read(text: &[u8]) -> Result<Self, OptionError> {
                String::read(text)?.parse()
            }

            fn write(&self) -> Vec<u8> {
                self.to_string().into()
            }
        }
    )*};
}

as_displayed!(Arch, TileSize, Target: Self::NAMES, Fallback: Self::NAMES, Processor: Self::NAMES, FloatMode: Self::NAMES, Memory: Self::NAMES);

/// Says that `text` is not `wanted`.
pub(super) fn refusal(text: &[u8], wanted: impl ToString) -> OptionError {
    OptionError::Range(String::from_utf8_lossy(text).into(), wanted.to_string())
}

impl Text for String {
    fn read(text: &[u8]) -> Result<Self, OptionError> {
        Self::from_utf8(text.into()).map_err(|_| refusal(text, "UTF-8 text"))
    }

    fn write(&self) -> Vec<u8> {
        self.as_bytes().into()
    }
}

impl Text for PathBuf {
    const FORM: Form = Form::Path;

    fn read(text: &[u8]) -> Result<Self, OptionError> {
        match text {
            [] => Err(refusal(text, "a path")),
            _ => Ok(OsStr::from_bytes(text).into()),
        }
    }

    fn write(&self) -> Vec<u8> {
        self.as_os_str().as_bytes().into()
    }
}

impl Text for bool {
    const FORM: Form = Form::Flag;

    fn read(text: &[u8]) -> Result<Self, OptionError> {
        match text {
            b"true" | b"1" => Ok(true),
            b"false" | b"0" => Ok(false),
            _ => Err(OptionError::Flag(String::read(text)?)),
        }
    }

    fn write(&self) -> Vec<u8> {
        self.to_string().into()
    }
}

impl Text for u64 {
    fn read(text: &[u8]) -> Result<Self, OptionError> {
        let digits = String::read(text)?;
        digits.parse().map_err(|_| OptionError::Number(digits))
    }

    fn write(&self) -> Vec<u8> {
        self.to_string().into()
    }
}

impl Text for u32 {
    fn read(text: &[u8]) -> Result<Self, OptionError> {
        Self::try_from(u64::read(text)?)
            .map_err(|_| refusal(text, super::Numbers::All(0, Self::MAX.into())))
    }

    fn write(&self) -> Vec<u8> {
        self.to_string().into()
    }
}

impl Text for Strategy {
    fn choices() -> Vec<&'static str> {
        Self::NAMES.iter().map(|&(_, name)| name).collect()
    }

    fn read(text: &[u8]) -> Result<Self, OptionError> {
        Self::named(&String::read(text)?)
            .ok_or_else(|| refusal(text, format!("one of {}", Self::choices().join(", "))))
    }

    fn write(&self) -> Vec<u8> {
        self.name().into()
    }
}

impl<T: Text> Text for Option<T> {
    const FORM: Form = T::FORM;

    fn choices() -> Vec<&'static str> {
        T::choices()
    }

    fn read(text: &[u8]) -> Result<Self, OptionError> {
        T::read(text).map(Some)
    }

    fn write(&self) -> Vec<u8> {
        self.as_ref().map_or_else(Vec::new, T::write)
    }
}

impl<T: Text + PartialEq> Text for Vec<T> {
    const FORM: Form = Form::List;

    fn choices() -> Vec<&'static str> {
        T::choices()
    }

    fn read(text: &[u8]) -> Result<Self, OptionError> {
        let mut items = Self::new();
        for item in text.split(|&byte| byte == b',').map(T::read) {
            let item = item?;
            // The last mention counts: products with one image take the last architecture.
            items.retain(|earlier| *earlier != item);
            items.push(item);
        }
        Ok(items)
    }

    fn write(&self) -> Vec<u8> {
        Vec::from_iter(self.iter().map(T::write)).join(&b',')
    }
}
