//! What an entry of the table of options becomes.

use super::text::{Form, Text, refusal};
use super::{KEYS, OptionError, Options};
use std::fmt::{self, Write};

/// A field of [`Options`], as the passes, the command line and the docs know it.
pub struct Key {
    /// Its name there, without dashes in front.
    pub name: &'static str,
    /// What the help calls its value.
    pub value: &'static str,
    /// What happens if it has no value.
    pub unset: &'static str,
    /// The numbers that it takes, if not all of its type.
    pub numbers: Option<Numbers>,
    /// The passes that read it, without `polyacc-`. No other sees its value.
    pub passes: &'static [&'static str],
    /// Whether the `polyacc` command has it.
    pub command_line: bool,
    /// The page of `docs/reference/` that says more, if any.
    pub page: &'static str,
    /// The field's comment.
    pub(super) comment: &'static str,
    /// What kind of value it takes.
    pub form: Form,
    /// All its values, if they have names.
    pub choices: fn() -> Vec<&'static str>,
    pub(super) write: fn(&Options) -> Vec<u8>,
    pub(super) read: fn(&mut Options, &[u8]) -> Result<(), OptionError>,
}

/// The numbers from a first to a last.
#[derive(Clone, Copy, Debug)]
pub enum Numbers {
    /// Each of them.
    All(u64, u64),
    /// Those that are powers of two.
    PowersOfTwo(u64, u64),
}

impl Numbers {
    fn contains(self, number: u64) -> bool {
        let (Self::All(first, last) | Self::PowersOfTwo(first, last)) = self;
        (first..=last).contains(&number)
            && (matches!(self, Self::All(..)) || number.is_power_of_two())
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::All(first, last) => write!(f, "a number from {first} to {last}"),
            Self::PowersOfTwo(first, last) => write!(f, "a power of two from {first} to {last}"),
        }
    }
}

impl Key {
    /// What an entry need not say.
    pub(super) const PLAIN: Self = Self {
        name: "",
        value: "BOOL",
        unset: "",
        numbers: None,
        passes: &[],
        command_line: true,
        page: "",
        comment: "",
        form: Form::Word,
        choices: Vec::new,
        write: |_| Vec::new(),
        read: |_, _| Ok(()),
    };

    /// All that its comment says, on one line.
    pub fn meaning(&self) -> String {
        Vec::from_iter(self.comment.split_whitespace()).join(" ")
    }

    /// Its default value, or what happens without one.
    pub fn default(&self) -> String {
        self.text(&Options::default()) + self.unset
    }

    /// Whether its name alone turns it on, and there is no need to turn it off.
    pub fn is_switch(&self) -> bool {
        self.form == Form::Flag && self.default() == "false"
    }

    /// The first line of its comment, with its range and its default.
    pub fn help(&self) -> String {
        self.with_range_and_default(self.comment.lines().next().unwrap_or_default().trim())
    }

    /// The same for all of its meaning.
    pub fn long_help(&self) -> String {
        self.with_range_and_default(&self.meaning())
    }

    fn with_range_and_default(&self, text: &str) -> String {
        let mut text = text.trim_end_matches('.').to_owned();
        text.extend(self.numbers.map(|numbers| format!(" [{numbers}]")));
        text.extend((!self.is_switch()).then(|| format!(" [default: {}]", self.default())));
        text
    }

    /// Sets its field from text in which nothing is escaped.
    pub fn set(&self, options: &mut Options, text: &[u8]) -> Result<(), OptionError> {
        match self.numbers {
            Some(numbers) if !numbers.contains(u64::read(text)?) => Err(refusal(text, numbers)),
            _ => (self.read)(options, text),
        }
    }

    /// Its field as a pass option's value, which is empty if it is not set.
    pub(crate) fn text(&self, options: &Options) -> String {
        let value = (self.write)(options);
        let is_unset = !self.unset.is_empty() && value == (self.write)(&Options::default());
        if is_unset {
            String::new()
        } else {
            escape(&value)
        }
    }
}

impl Options {
    /// Sets one option from its text, by the name that the passes and the command line give it.
    /// As in a pass option, `%XX` stands for a byte.
    pub fn set(&mut self, name: &str, text: &str) -> Result<(), OptionError> {
        let key = KEYS.iter().find(|key| key.name == name);
        key.ok_or_else(|| OptionError::Unknown(name.to_owned()))?
            .set(self, &unescape(text))
    }

    /// The defaults, changed by the pass options that were set.
    pub(crate) fn from_settings(settings: &[(&str, String)]) -> Result<Self, String> {
        let mut options = Self::default();
        for (name, text) in settings {
            (options.set(name, text)).map_err(|error| format!("{name}: {error}"))?;
        }
        Ok(options)
    }
}

/// Percent-encodes a name or a path, since MLIR's pipeline syntax cannot quote every character.
fn escape(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, &byte| {
        if byte.is_ascii_alphanumeric() || b"_-./+$,".contains(&byte) {
            text.push(byte.into());
        } else {
            let _ = write!(text, "%{byte:02X}");
        }
        text
    })
}

/// Undoes [`escape`]. A `%` that no two hexadecimal digits follow stands for itself.
fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let code = (piece.get(..2)).filter(|code| code.bytes().all(|b| b.is_ascii_hexdigit()));
        let (byte, rest) = match code.and_then(|code| u8::from_str_radix(code, 16).ok()) {
            Some(byte) => (byte, &piece[2..]),
            None => (b'%', piece),
        };
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    bytes
}

/// Declares [`Options`] and [`KEYS`].
macro_rules! options {
    ($(
        $(#[doc = $comment:literal])*
        $field:ident: $type:ident $(<$item:ident>)? = $default:expr => { $($property:ident: $value:expr,)* }
    )*) => {
        /// What steers a compilation. Each pass reads the part that concerns it.
        ///
        /// Each field has a method of its name that sets it, as in
        /// `Options::default().fp(FloatMode::Strict).block_size(128)`. `None` leaves the choice to the
        /// compiler. A number outside the range that `polyacc compile --help` gives is an error when
        /// something is compiled.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Options {
            $($(#[doc = $comment])* pub $field: $type $(<$item>)?,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Options {
            $(key::options!(@method $(#[doc = $comment])* $field: $type $($item)?);)*
        }

        /// Every option, which is what the whole pipeline takes.
        pub static KEYS: &[Key] = &[$(Key {
            $($property: $value,)*
            comment: concat!($($comment, "\n"),*),
            form: <$type $(<$item>)? as text::Text>::FORM,
            choices: <$type $(<$item>)? as text::Text>::choices,
            write: |options| text::Text::write(&options.$field),
            read: |options, bytes| text::Text::read(bytes).map(|value| options.$field = value),
            ..Key::PLAIN
        }),*];
    };
    (@method $(#[$doc:meta])* $field:ident: Option String) => {
        key::options!(@method $(#[$doc])* $field(value: impl Into<String>) Some(value.into()));
    };
    (@method $(#[$doc:meta])* $field:ident: Option PathBuf) => {
        key::options!(@method $(#[$doc])* $field(value: impl Into<PathBuf>) Some(value.into()));
    };
    (@method $(#[$doc:meta])* $field:ident: Option $item:ident) => {
        key::options!(@method $(#[$doc])* $field(value: $item) Some(value));
    };
    (@method $(#[$doc:meta])* $field:ident: Vec $item:ident) => {
        key::options!(@method $(#[$doc])* $field(items: impl IntoIterator<Item = $item>) Vec::from_iter(items));
    };
    (@method $(#[$doc:meta])* $field:ident: $type:ident) => {
        key::options!(@method $(#[$doc])* $field(value: $type) value);
    };
    (@method $(#[$doc:meta])* $field:ident($argument:ident: $type:ty) $value:expr) => {
        $(#[$doc])*
        #[must_use]
        pub fn $field(self, $argument: $type) -> Self {
            Self { $field: $value, ..self }
        }
    };
}

pub(super) use options;
